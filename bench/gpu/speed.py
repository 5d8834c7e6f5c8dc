"""The speed targets, each a ratio within one run."""

import itertools
import re
import statistics
import tempfile

from harness import Bench, Row, mean, mps, p50

MIB = 1 << 20


def floor_figures(bench: Bench, section: str, label: str) -> list[float]:
    output = bench.tool("floor", section).stdout
    return [float(figure) for figure in re.findall(rf"^{re.escape(label)} +([\d.]+)", output, re.MULTILINE)]


def latency(bench: Bench) -> None:
    """floor.cu has one place for its flags, which moves its figure by 15% from run to run, so it runs many times."""
    stamped, unstamped, floor = [], [], []
    for _ in range(8):
        stamped.append(bench.run("latency --samples 102400").rows)
        unstamped.append(bench.run("latency --samples 1024 --batch 100").rows)
        for _ in range(3):
            floor.append(statistics.mean(floor_figures(bench, "host", "GPU and CPU, both flags in host memory")))
    for index, route in enumerate(["local", "host"]):
        each, bare = ([mean(rows[index]) for rows in runs] for runs in (stamped, unstamped))
        print(f"{route}: {stamped[0][index]['time_ns']}\n  means {each}\n  unstamped {bare}")
        bench.at_most(f"{route}: stamped over unstamped", statistics.mean(each) / statistics.mean(bare), 1.02)
    print(f"floor.cu, GPU and CPU: {[round(figure) for figure in floor]}")
    bench.at_most("GPU to CPU over floor.cu", statistics.mean(each) / statistics.mean(floor), 1.02)


def start_up(bench: Bench) -> None:
    for args, target in [("check", 2), ("", 5)]:
        seconds = [bench.run(args).seconds for _ in range(3)]
        cold = bench.run(args, CUDA_CACHE_DISABLE="1").seconds
        bench.at_most(
            f"seconds for `p2pbench {args}` ({cold:.1f} with no cached kernels)", statistics.median(seconds), target
        )


def commands(bench: Bench) -> None:
    """The wall time of the other commands, with their defaults."""
    for args in ["topo", "latency", "signal", "bandwidth", "run latency-deep", "run llm-inference"]:
        run = bench.run(args)
        bench.at_most(f"seconds for `p2pbench {args}`, exit {run.code}", run.seconds, 30)
    with mps():
        bench.at_most("seconds for ping and pong", bench.ping_pong().seconds, 5)
        bench.at_most("seconds for `check --ccl`", bench.run("check --ccl").seconds, 30)


def repeatability(bench: Bench) -> None:
    with mps():
        runs = [bench.ping_pong().rows for _ in range(10)]
    medians = [p50(rows[0]) for rows in runs]
    print(f"p50 of ten runs: {medians}; signals a second: {runs[0][1]['signals_per_s']:.3g}")
    bench.at_most("highest over lowest p50", max(medians) / min(medians), 1.03)


def false_alarms(bench: Bench) -> None:
    """How often `compare` calls one of two runs on an unchanged machine a regression."""
    for args in ["", "sweep --sizes 1K..1G"]:
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/{number}.json" for number in range(8)]
            cases = [len(bench.run(f"{args} --output {file}").rows) for file in files]
            codes = [bench.run(f"compare {one} {other}").code for one, other in itertools.permutations(files, 2)]
        seen = f"{sum(map(bool, codes))} of {len(codes)} comparisons of {cases[0]} cases"
        bench.expect(f"no false alarm for `p2pbench {args}`", not any(codes), seen)


def times_us(rows: list[Row], algo: str) -> dict[int, float]:
    return {row["size_bytes"]: p50(row) / 1000 for row in rows if row["settings"]["algo"] == algo}


def print_times(columns: dict[str, dict[int, float]]) -> None:
    print(f"{'KiB':>8}", *(f"{name:>10}" for name in columns))
    for size in next(iter(columns.values())):
        print(f"{size >> 10:8}", *(f"{times.get(size, float('nan')):10.2f}" for times in columns.values()))


def allreduce(bench: Bench) -> None:
    copy_gb_per_s = floor_figures(bench, "copy", "1 GiB device to device, kernel")[0]
    with mps():
        bench.run("sweep --sizes 1K")
        own = bench.run("sweep --sizes 1K..1G")
        host_gib = bench.peak_memory_bytes("sweep --sizes 1K..1G") / (1024 * MIB)
        library = bench.run("sweep --sizes 1K..1G --algo ccl").rows
    ours, nccl = times_us(own.rows, "auto"), times_us(library, "ccl")
    print_times({"p2pbench": ours, library[0]["details"]["algorithm"]: nccl})
    ratios = {size: nccl[size] / ours[size] for size in ours}
    bench.at_least("NCCL over ours, up to 64 MiB", min(r for size, r in ratios.items() if size <= 64 * MIB), 2.0)
    bench.at_least("NCCL over ours, above", min(r for size, r in ratios.items() if size > 64 * MIB), 1.0)
    limit_us = 2 * 1024 * MIB / copy_gb_per_s / 1000
    bench.at_least(f"share of the memory limit ({limit_us:.0f} us)", limit_us / ours[1024 * MIB], 0.92)
    bench.at_most("seconds for the whole sweep", own.seconds, 5)
    bench.at_most("GiB of host memory in a process", host_gib, 1)
