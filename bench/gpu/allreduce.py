"""Allreduce at 2 to 8 ranks: beside the fastest peers, at unusual sizes, and over the host route."""

import csv
import itertools
import statistics
from dataclasses import replace
from pathlib import Path

from harness import Bench, mps, p50
from speed import MIB, print_times, times_us

RANK_COUNTS = [2, 4, 8]
BEST_KNOWN = Path(__file__).parent.parent / "best-known.tsv"


def sweep(bench: Bench, ranks: int, flags: str) -> dict[int, float]:
    return times_us(bench.run(f"sweep --ranks {ranks} {flags}").rows, "auto")


def best_known(bench: Bench) -> None:
    """The peers' figures are an H200's. On another card, scale them by what allreduce.cu takes there."""
    lines = [line for line in BEST_KNOWN.read_text().splitlines() if not line.startswith("#")]
    for ranks in RANK_COUNTS:
        rows = [row for row in csv.DictReader(lines, delimiter="\t") if int(row["ranks"]) == ranks]
        peer = {int(row["bytes"]): float(row["best_peer"]) for row in rows}
        in_place = ",".join(row["bytes"] for row in rows if row["in_place"] == "yes")
        out_of_place = ",".join(row["bytes"] for row in rows if row["in_place"] == "no")
        with mps():
            ours = sweep(bench, ranks, f"--sizes {out_of_place}")
            ours |= sweep(bench, ranks, f"--sizes {in_place} --in-place")
        print_times({"best peer": peer, "p2pbench": ours})
        ratios = {size: peer[size] / ours[size] for size in peer}
        small = statistics.geometric_mean(ratio for size, ratio in ratios.items() if size <= MIB)
        bench.at_least(f"{ranks} ranks: the best peer over ours, geometric mean to 1 MiB", small, 1.1)
        bench.at_least(f"{ranks} ranks: the same, at the worst size", min(ratios.values()), 0.98)


def half_types(bench: Bench) -> None:
    for ranks in RANK_COUNTS:
        with mps():
            times = {
                dtype: sweep(bench, ranks, f"--sizes 2K..128Mx4 --samples 9 --dtype {dtype}")
                for dtype in ["f32", "bf16", "f16"]
            }
        print_times(times)
        worst = max(time / times["f32"][size] for dtype in ["bf16", "f16"] for size, time in times[dtype].items())
        bench.at_most(f"{ranks} ranks: a half type over float32, at the worst size", worst, 1.05)


def curves(bench: Bench) -> None:
    """A size that takes longer than a larger one has been given a poor algorithm or grid."""
    sizes = "--sizes 3K,8K,14K,16K,100K,128K,700K,1M,3M,4M,7M,8M --samples 9"
    for ranks, flags in [(3, ""), (6, ""), (4, "--in-place"), (8, "")]:
        with mps():
            times = sweep(bench, ranks, f"{sizes} {flags}")
        print_times({f"{ranks} ranks": times})
        worst = max(smaller / larger for smaller, larger in itertools.combinations(times.values(), 2))
        bench.at_most(f"{ranks} ranks {flags}: a size's time over a larger one's", worst, 1.05)


def sharing(bench: Bench) -> None:
    """Runs taken in turn, and each side's best of two."""
    for ranks in [2, 8]:
        with mps():
            runs = [sweep(bench, ranks, f"--sizes 1K..1G --sharing {sharing}") for sharing in ["ipc", "vmm"] * 2]
        ipc, vmm = ({size: min(run[size] for run in runs[first::2]) for size in runs[0]} for first in [0, 1])
        print_times({"IPC": ipc, "VMM": vmm})
        worst = max(vmm[size] / ipc[size] for size in ipc)
        bench.at_most(f"{ranks} ranks: VMM over IPC, at the worst size", worst, 1.03)
    with mps():
        ipc_ns, vmm_ns = (p50(bench.ping_pong(f"--sharing {sharing}").rows[0]) for sharing in ["ipc", "vmm"])
    bench.at_most(f"ping and pong: VMM's {vmm_ns:.0f} ns over IPC's {ipc_ns:.0f}", vmm_ns / ipc_ns, 1.03)


def host_route(bench: Bench) -> None:
    """Needs an earlier release as `p2pbench-before` in the tools. PCIe is the one real link that one GPU has."""
    before = replace(bench, binary=bench.tools / "p2pbench-before")
    flags = "--route host --sizes 64K..64Mx4 --samples 7"
    ratios: list[float] = []
    for ranks in RANK_COUNTS:
        with mps():
            earlier = sweep(before, ranks, flags)
            ours = sweep(bench, ranks, flags)
        print_times({"before": earlier, "p2pbench": ours})
        ratios += (earlier[size] / ours[size] for size in ours)
    bench.at_least("the earlier release over this one, geometric mean", statistics.geometric_mean(ratios), 0.98)
