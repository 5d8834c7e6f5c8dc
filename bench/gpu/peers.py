"""Beside NCCL's other modes and operations, nccl-tests and nvbandwidth."""

import re
import statistics
from pathlib import Path

from harness import MPIRUN, OPS, Bench, Row, Run, mps, p50, start
from speed import MIB, floor_figures, print_times, times_us

SWEEP = "sweep --sizes 1K..1G --samples 10"
OTHER_OPS = OPS[1:]


def best_of_nccl(bench: Bench) -> None:
    for ranks, blocks in [(2, 32), (4, 16)]:
        sweep = f"{SWEEP} --ranks {ranks}"
        with mps():
            ours = times_us(bench.run(sweep).rows, "auto")
            modes = {
                name: times_us(bench.run(f"{sweep} --algo ccl {flags}").rows, "ccl")
                for name, flags in [
                    ("default", ""),
                    ("registered", "--register"),
                    ("symmetric", "--register symmetric"),
                ]
            }
            few = times_us(bench.run(f"{sweep} --blocks {blocks}").rows, "auto")
            limit = {"NCCL_MIN_CTAS": str(blocks), "NCCL_MAX_CTAS": str(blocks)}
            as_few = times_us(bench.run(f"{sweep} --algo ccl", **limit).rows, "ccl")
        print_times({"p2pbench": ours, **modes, f"ours, {blocks}": few, f"NCCL, {blocks}": as_few})
        ratios = [min(times[size] for times in modes.values()) / ours[size] for size in ours]
        bench.at_least(f"{ranks} ranks: NCCL's best over ours, geometric mean", statistics.geometric_mean(ratios), 2.2)
        bench.at_least(f"{ranks} ranks: the same, at the worst size", min(ratios), 1.2)
        equal = [as_few[size] / few[size] for size in few]
        print(f"at {blocks} blocks each: geometric mean {statistics.geometric_mean(equal):.2f}, worst {min(equal):.2f}")


def other_operations(bench: Bench) -> None:
    for ranks in [2, 4]:
        with mps():
            rows = bench.run(f"{SWEEP} --ranks {ranks} --op {','.join(OTHER_OPS)} --algo auto,ccl").rows
        for op in OTHER_OPS:
            ours, nccl = (times_us([row for row in rows if row["test"] == op], algo) for algo in ["auto", "ccl"])
            ratios = {size: nccl[size] / ours[size] for size in ours}
            worst = min(ratios, key=lambda size: ratios[size])
            spread = f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, worst at {worst >> 10} KiB"
            bench.at_least(f"{ranks} ranks, {op}: NCCL over ours ({spread})", ratios[worst], 0.97)


def all_reduce_perf(bench: Bench, program: Path, flags: str) -> dict[int, float]:
    """The out-of-place times of two tasks on the one GPU."""
    variables = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_TESTS_DEVICE": "0", "LD_LIBRARY_PATH": str(bench.tools)}
    output = start([*MPIRUN, "-np", "2", str(program), *flags.split()], **variables).finish()
    found = re.findall(r"^ +(\d+) +\d+ +float +sum +-1 +([\d.]+)", output.stdout, re.MULTILINE)
    if output.code != 0 or not found:
        raise RuntimeError(f"{program}: {output.stdout[-500:]} {output.stderr[-500:]}")
    return {int(size): float(time) for size, time in found}


def nccl_tests(bench: Bench) -> None:
    """It rotates through as much memory as its largest size takes, so that sets the footprint."""
    sizes = "-b 1M -e 1G -f 4"
    with mps(), bench.all_reduce_perf() as link:
        for flags in [sizes, f"{sizes} -n 20 -G 20 -w 2 -c 0"]:
            programs = {"nccl-tests": bench.tools / link.name, "the link": link}
            runs = [{name: all_reduce_perf(bench, path, flags) for name, path in programs.items()} for _ in range(3)]
            if "-G" in flags:
                for run in runs:
                    rows = bench.run("sweep --algo ccl --sizes 1M..1Gx4 --batch 20 --samples 5").rows
                    run["--algo ccl"] = times_us(rows, "ccl")
            times = {
                name: {size: statistics.median(run[name][size] for run in runs) for size in first}
                for name, first in runs[0].items()
            }
            print_times(times)
            theirs = times.pop("nccl-tests")
            for name, ours in times.items():
                difference = max(abs(ours[size] / theirs[size] - 1) for size in theirs)
                bench.at_most(f"{name} beside {flags}: largest difference", difference, 0.05)


def pcie_kernels(bench: Bench) -> None:
    run = bench.tool("pcie_copy", "")
    bench.expect("every shape of kernel copied right", run.code == 0 and "WRONG" not in run.stdout, "\n" + run.stdout)


def plans(bench: Bench) -> None:
    """Needs MSCCL++'s plans in the folder `plans` of the tools."""
    folder = bench.tools / "plans"
    with mps():
        for name, size in [("allreduce_packet", "1K"), ("allreduce", "1M")]:
            rows = bench.run(f"sweep --plan {folder / name}.json --algo ccl --sizes {size}").rows
            (plan,), (nccl,) = (times_us(rows, algo).values() for algo in ["plan", "ccl"])
            bench.at_least(f"{name}.json at {size}: NCCL's {nccl:.2f} us over {plan:.2f}", nccl / plan, 1.0)


def nvbandwidth_name(row: Row) -> str:
    settings = row["settings"]
    if settings["pattern"] == "within":
        return "device_local_copy"
    direction = "host_to_device" if row["devices"][0] == "host" else "device_to_host"
    ways, engine = "_bidirectional" * settings["both_ways"], {"copy": "ce", "kernel": "sm"}[settings["engine"]]
    return f"{direction}{ways}_memcpy_{engine}"


def nvbandwidth_figures(run: Run) -> dict[str, float]:
    return {name: float(figure) for name, figure in re.findall(r"^SUM (\w+) ([\d.]+)", run.stdout, re.MULTILINE)}


def nvbandwidth_copies(bench: Bench, names: set[str]) -> dict[str, float]:
    """By default its two-way kernel copies each word 16 times in a row, which the CPU's cache then serves."""
    two_way_kernels = {name for name in names if name.endswith("bidirectional_memcpy_sm")}
    figures: dict[str, float] = {}
    for some, flags in [(names - two_way_kernels, ""), (two_way_kernels, "--loopCount 1 --bufferSize 1024")]:
        tests = " ".join(f"-t {name}" for name in sorted(some))
        figures |= nvbandwidth_figures(bench.tool("nvbandwidth", f"-i 1 {flags} {tests}"))
    return figures


def nvbandwidth(bench: Bench) -> None:
    axes = "bandwidth --sizes 512M --engine copy,kernel --both-ways=false,true --pattern host,within"
    whole, copies, reads = (
        bench.tool("nvbandwidth", ""),
        bench.run(f"{axes},host-all"),
        bench.run("latency --access read --route host"),
    )
    seconds, their_read = copies.seconds + reads.seconds, nvbandwidth_figures(whole)["host_device_latency_sm"]
    bench.at_most(f"wall time: {seconds:.1f} s over {whole.seconds:.1f} s", seconds / whole.seconds, 0.25)
    print(f"`run nvbandwidth`, which leaves out host-all on one GPU: {bench.run('run nvbandwidth').seconds:.1f} s")
    print(f"read round trip to host memory: {p50(reads.rows[0]):.0f} ns, nvbandwidth {their_read}")

    # Other tenants of a host move these by a third from one second to the next, so each side gets its best of five.
    runs, their_runs = [], []
    for _ in range(5):
        runs.append([row for row in bench.run(axes).rows if not row["settings"].get("summed")])
        their_runs.append(nvbandwidth_copies(bench, {nvbandwidth_name(row) for row in runs[0]}))
    for rows in zip(*runs, strict=True):
        name, best = nvbandwidth_name(rows[0]), max(row["gb_per_s"] for row in rows)
        theirs = max(figures[name] for figures in their_runs)
        bench.at_least(f"{name} by {rows[0]['settings']['engine']}: {best:.1f} over {theirs}", best / theirs, 0.99)

    ours, floor = [], []
    for _ in range(3):
        ours.append(bench.run(f"bandwidth --pattern within --engine kernel --sizes {1024 * MIB}").rows[0]["gb_per_s"])
        floor += floor_figures(bench, "copy", "1 GiB device to device, kernel")
    kernel, plain = statistics.median(ours), statistics.median(floor)
    bench.at_least(f"copy kernel within the device: {kernel:.0f} over floor.cu's {plain:.0f}", kernel / plain, 1.0)
