"""Each collective, type and route beside the limit of the memory or of PCIe, at sizes that no kernel was tuned to."""

import itertools

from harness import OPS, Bench, mps, p50
from speed import print_times, times_us

SIZES = "1504,70000,3000000"


def bytes_in_memory(op: str, ranks: int) -> float:
    """Over the size: what ranks on one GPU must read and write, with each input read once."""
    return ranks + 1 if op in ("allgather", "reduce-scatter", "broadcast") else 2 * ranks


def bytes_over_pcie(op: str, ranks: int) -> tuple[int, int]:
    """Over the size: what must go to host memory, and what must come back."""
    others = ranks - 1
    return {
        "allreduce": (ranks, 2 * others),
        "allgather": (1, others),
        "reduce-scatter": (others, others),
        "alltoall": (others, others),
        "broadcast": (1, others),
        "sendrecv": (ranks, ranks),
    }[op]


def times_by_op(bench: Bench, flags: str) -> dict[str, dict[int, float]]:
    with mps():
        rows = bench.run(f"sweep --op {','.join(OPS)} --samples 7 {flags}").rows
    return {op: times_us([row for row in rows if row["test"] == op], "auto") for op in OPS}


def expect_share(bench: Bench, name: str, times: dict[int, float], ns_per_byte: float, least: float) -> None:
    largest = max(times)
    shown = ", ".join(f"{time:.2f}" for time in times.values())
    bench.at_least(f"{name} ({shown} us): share of the limit", largest * ns_per_byte / 1000 / times[largest], least)


def device_memory_gb_per_s(bench: Bench) -> float:
    """Bytes read and bytes written, by a plain copy."""
    return 2 * float(bench.run("bandwidth --pattern within --engine kernel --sizes 1G").rows[0]["gb_per_s"])


def collectives(bench: Bench) -> None:
    rate = device_memory_gb_per_s(bench)
    print(f"a copy reads and writes {rate:.0f} GB/s")
    for ranks in [2, 3, 8]:
        for op, times in times_by_op(bench, f"--ranks {ranks} --sizes {SIZES},100000000").items():
            expect_share(bench, f"{ranks} ranks, {op}", times, bytes_in_memory(op, ranks) / rate, 0.75)


def types(bench: Bench) -> None:
    ns_per_byte = bytes_in_memory("allreduce", 4) / device_memory_gb_per_s(bench)
    dtypes, reductions = ["f32", "f16", "bf16", "i32"], ["sum", "min", "max"]
    lists = f"--dtype {','.join(dtypes)} --reduce {','.join(reductions)}"
    with mps():
        rows = bench.run(f"sweep --ranks 4 --sizes {SIZES},100000000 --samples 7 {lists}").rows
    for dtype, reduction in itertools.product(dtypes, reductions):
        own = [row for row in rows if (row["settings"]["dtype"], row["settings"]["reduce"]) == (dtype, reduction)]
        expect_share(bench, f"{dtype} {reduction}", times_us(own, "auto"), ns_per_byte, 0.85)


def host_route(bench: Bench) -> None:
    """The limit is what copy kernels move over PCIe: one way, and both ways at once."""
    rows = bench.run("bandwidth --pattern host --engine kernel --both-ways=false,true").rows
    one_way = max(row["gb_per_s"] for row in rows if not row["settings"]["both_ways"])
    both_ways = next(row["gb_per_s"] for row in rows if row["settings"].get("summed"))
    print(f"kernels copy {one_way:.1f} GB/s one way, and {both_ways:.1f} both ways")
    for ranks in [2, 4]:
        for op, times in times_by_op(bench, f"--ranks {ranks} --route host --sizes {SIZES},40000000").items():
            ways = bytes_over_pcie(op, ranks)
            expect_share(bench, f"{ranks} ranks, {op}", times, max(max(ways) / one_way, sum(ways) / both_ways), 0.75)


def payloads(bench: Bench) -> None:
    """A longer payload must take no longer for each byte."""
    rows = bench.run("latency --sizes 16,4K,48K,256K,1M --packet ll8,ll16,none --samples 300").rows
    for route, packet in itertools.product(["local", "host"], ["ll8", "ll16", "none"]):
        own = [row for row in rows if (row["route"], row["settings"]["packet"]) == (route, packet)]
        per_byte = [p50(row) / row["size_bytes"] for row in own]
        shown = ", ".join(f"{p50(row) / 1000:.2f}" for row in own)
        growth = max(later / earlier for earlier, later in itertools.pairwise(per_byte))
        bench.at_most(f"{route}, {packet} ({shown} us): time for each byte over the size before", growth, 1.25)


def port_channels(bench: Bench) -> None:
    """Needs MSCCL++'s send_recv plan for two ranks. The limit is the copy engine, which both ranks share."""
    sizes = "--sizes 16K,1M,64M"
    copies = {row["size_bytes"]: p50(row) / 1000 for row in bench.run(f"bandwidth --pattern within {sizes}").rows}
    with mps():
        plan = times_us(bench.run(f"sweep --plan {bench.tools}/plans/send_recv_2.json {sizes}").rows, "plan")
    print_times({"plan": plan, "one copy": copies})
    largest = max(plan)
    bench.at_least("two copies over the plan, at the largest size", 2 * copies[largest] / plan[largest], 0.5)
