"""Runs the GPU tests and the benchmark on a machine with one NVIDIA GPU. docs/performance.md says how."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import allreduce
import correctness
import limits
import peers
import speed
from harness import Bench

SECTIONS: dict[str, Callable[[Bench], None]] = {
    f"{section.__module__}.{section.__name__}": section
    for section in [
        correctness.protocols,
        correctness.ipc,
        correctness.library,
        correctness.library_types,
        correctness.nodes,
        correctness.faults,
        correctness.chaos,
        correctness.plans,
        correctness.profiles,
        correctness.sanitizer,
        speed.start_up,
        speed.commands,
        speed.latency,
        speed.repeatability,
        speed.false_alarms,
        speed.allreduce,
        allreduce.best_known,
        allreduce.half_types,
        allreduce.curves,
        allreduce.sharing,
        allreduce.host_route,
        limits.collectives,
        limits.types,
        limits.host_route,
        limits.payloads,
        limits.port_channels,
        peers.best_of_nccl,
        peers.other_operations,
        peers.nccl_tests,
        peers.nvbandwidth,
        peers.pcie_kernels,
        peers.plans,
    ]
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder with p2pbench, floor and the other prebuilt programs")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    tools = options.tools.resolve()
    bench = Bench(tools / "p2pbench", tools)
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    if (tools / "libnccl.so.2").exists():
        os.environ["P2PBENCH_CCL_LIBRARY"] = str(tools / "libnccl.so.2")
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    for name in options.sections or SECTIONS:
        print(f"== {name}", flush=True)
        began = time.monotonic()
        try:
            SECTIONS[name](bench)
        except (RuntimeError, OSError, subprocess.SubprocessError) as error:
            bench.expect(f"{name} ran to its end", False, error)
        print(f"   ({time.monotonic() - began:.0f} s)")
    print(f"{len(bench.misses)} missed")
    return int(bool(bench.misses))


sys.exit(main())
