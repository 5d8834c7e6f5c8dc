"""Running p2pbench on a GPU host, and keeping score."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, Any]
LONGEST_RUN_S = 60
OPS = ["allreduce", "allgather", "reduce-scatter", "alltoall", "broadcast", "sendrecv"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    seconds: float

    @property
    def document(self) -> dict[str, Any]:
        if not self.stdout:
            raise RuntimeError(f"exit {self.code} with no result: {self.stderr}")
        document: dict[str, Any] = json.loads(self.stdout)
        return document

    @property
    def rows(self) -> list[Row]:
        """The results of a run that must have passed."""
        if self.code != 0:
            raise RuntimeError(f"exit {self.code}: {self.document['summary']} {self.stderr}")
        return list(self.document["results"])


@dataclass
class Started:
    process: "subprocess.Popen[str]"
    began: float

    def finish(self) -> Run:
        try:
            stdout, stderr = self.process.communicate(timeout=LONGEST_RUN_S)
        except subprocess.TimeoutExpired:
            self.process.terminate()
            raise
        return Run(self.process.returncode, stdout, stderr, time.monotonic() - self.began)


def start(command: list[str], **variables: str) -> Started:
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=os.environ | variables)
    return Started(process, time.monotonic())


def as_nodes(command: list[str], names: str) -> list[str]:
    """mpirun's arguments for a task on each node, of one letter each. NCCL takes them for separate hosts."""
    return [word for node in names for word in ["-np", "1", "-x", f"NCCL_HOSTID={node}", *command, ":"]][:-1]


@dataclass
class Bench:
    binary: Path
    tools: Path
    misses: list[str] = field(default_factory=list)

    def command(self, args: str) -> list[str]:
        return [str(self.binary), *args.split(), "--format", "json"]

    def run(self, args: str, **variables: str) -> Run:
        return start(self.command(args), **variables).finish()

    def ping_pong(self, ping: str = "", pong: str = "") -> Run:
        responder = start(self.command(f"pong --wait 20s {pong}"))
        run = self.run(f"ping --wait 20s {ping}")
        if responder.finish().code != run.code:
            raise RuntimeError("ping and pong disagree on the exit code")
        return run

    def peak_memory_bytes(self, args: str) -> int:
        """Of the largest process in the run."""
        process = subprocess.Popen(self.command(args), stdout=subprocess.DEVNULL)
        return os.wait4(process.pid, 0)[2].ru_maxrss * 1024

    @contextmanager
    def all_reduce_perf(self) -> Iterator[Path]:
        """A link to p2pbench by that name."""
        with tempfile.TemporaryDirectory() as folder:
            link = Path(folder) / "all_reduce_perf"
            link.symlink_to(self.binary)
            yield link

    def tool(self, name: str, args: str, **variables: str) -> Run:
        return start([str(self.tools / name), *args.split()], **variables).finish()

    def expect(self, claim: str, holds: bool, seen: object = "") -> None:
        print(f"{'ok  ' if holds else 'MISS'} {claim}: {seen}", flush=True)
        if not holds:
            self.misses.append(claim)

    def at_least(self, claim: str, figure: float, target: float) -> None:
        self.expect(claim, figure >= target, f"{figure:.3f} (at least {target})")

    def at_most(self, claim: str, figure: float, target: float) -> None:
        self.expect(claim, figure <= target, f"{figure:.3f} (at most {target})")


def p50(row: Row) -> float:
    return float(row["time_ns"]["p50"])


def mean(row: Row) -> float:
    return float(row["time_ns"]["mean"])


@contextmanager
def mps() -> Iterator[None]:
    """A private MPS daemon, which changes no setting of the card."""
    names = ["CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(dict.fromkeys(names, folder))
        subprocess.run(["nvidia-cuda-mps-control", "-d"], check=True)
        try:
            yield
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input="quit\n", text=True, check=False, timeout=60)
            for name in names:
                del os.environ[name]
