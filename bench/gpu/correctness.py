"""Tests that need a real GPU."""

import json
import os
import random
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness import MPIRUN, OPS, Bench, as_nodes, mps, p50, start

ALL_OPS = ",".join(OPS)
GENERAL_ALGOS = "packet,pull,direct,staged"
AWKWARD = "--sizes 4,44,1000,70004,5000004 --samples 2 --batch 3"


def verified(bench: Bench, args: str) -> None:
    run = bench.run(args)
    rows = run.document["results"]
    holds = run.code == 0 and bool(rows) and all(row["verified"] for row in rows)
    bench.expect(args, holds, f"{run.document['summary']} in {run.seconds:.1f} s")


def leftovers() -> list[Path]:
    return list(Path("/dev/shm").glob("p2pbench-*"))


def protocols(bench: Bench) -> None:
    """Without MPS, where ranks on one GPU are threads."""
    verified(bench, "latency --order relaxed,acq-rel --samples 2000")
    verified(bench, "latency --sizes 16,1K,40016,64K --packet ll8,ll16,none --samples 200")
    verified(bench, "signal --window 1,64 --channels 1,40 --order relaxed,acq-rel --samples 20")
    verified(bench, f"sweep --ranks 3 --op {ALL_OPS} --algo {GENERAL_ALGOS} --dtype bf16 {AWKWARD}")
    verified(bench, f"sweep --ranks 5 --op allreduce,reduce-scatter --algo sentinel,ring --dtype f32,f16 {AWKWARD}")
    verified(bench, f"sweep --ranks 4 --route host --op allreduce,allgather,broadcast --algo staged,ring {AWKWARD}")
    verified(bench, f"sweep --ranks 8 --dtype f32,f16,i32 --reduce sum,min,max --in-place {AWKWARD}")
    verified(bench, f"sweep --ranks 16 --op {ALL_OPS} --in-place --launch stream {AWKWARD}")
    verified(bench, f"sweep --devices cuda:0,cpu:2,cpu:3 --op allreduce,alltoall {AWKWARD}")
    verified(bench, f"sweep --memory host {AWKWARD}")
    verified(bench, "sweep --op allreduce,allgather --dtype f16 --sizes 9G --samples 1")
    verified(bench, "latency --under-load --samples 5000")
    verified(bench, "latency --access read --under-load --samples 5000")
    verified(bench, "bandwidth --route host --ranks 3 --engine copy,kernel --sizes 1004,64M")
    verified(bench, "bandwidth --pattern host --both-ways --engine copy,kernel --sizes 1004,64M")
    for args in ["check", "check --route local", "topo", ""]:
        run = bench.run(args)
        bench.expect(f"p2pbench {args}", run.code == 0, run.document["summary"])
    huge = bench.run("sweep --sizes 1K,1T")
    bench.expect("a size that does not fit is skipped", huge.code == 3, huge.document["summary"])


def ipc(bench: Bench) -> None:
    """Under MPS, where ranks are processes that open each other's handles."""
    with mps():
        verified(bench, f"sweep --ranks 4 --op {ALL_OPS} --algo {GENERAL_ALGOS} {AWKWARD}")
        verified(bench, f"sweep --ranks 7 --algo sentinel,ring --in-place {AWKWARD}")
        verified(bench, "bandwidth --route local --ranks 3 --engine copy,kernel --access write,read --sizes 1004,64M")
        plain, delayed = (bench.ping_pong(args).rows[0] for args in ("", "--delay 20us"))
        bench.expect("pong shares the GPU under MPS", plain["route"] == "local", plain["devices"])
        rise = p50(delayed) - p50(plain)
        bench.expect("--delay 20us adds 10 us", abs(rise - 10_000) < 200, f"{rise:.0f} ns")


def library(bench: Bench) -> None:
    """Real NCCL, under a real launcher, and as two nodes that talk over loopback."""
    with mps(), tempfile.TemporaryDirectory() as folder:
        verified(bench, f"sweep --ranks 3 --algo ccl --op {ALL_OPS} --dtype bf16 {AWKWARD}")
        for ranks in [2, 4]:
            contract = start([*MPIRUN, "-np", str(ranks), *bench.command(f"check --ccl --join {folder}")]).finish()
            for row in contract.document["results"]:
                seen = row["details"].get("note", row["reason"])
                bench.expect(f"{ranks} ranks, {row['settings']['contract']}", row["status"] == "ok", seen)
        sweep = bench.command(f"sweep --join {folder} --algo auto,ccl --sizes 1K,16M --samples 5")
        for name, words in [
            ("2 ranks", ["-np", "2", *sweep]),
            ("4 ranks", ["-np", "4", *sweep]),
            ("2 nodes", as_nodes(sweep, "ab")),
        ]:
            run = start(MPIRUN + words).finish()
            seen = [(row["details"].get("algorithm"), p50(row)) for row in run.rows]
            bench.expect(f"mpirun, {name}", all(row["verified"] for row in run.rows), seen)


def library_types(bench: Bench) -> None:
    with mps():
        verified(bench, f"sweep --ranks 3 --algo ccl --op reduce,gather,scatter --root 0,2 --dtype bf16 {AWKWARD}")
        with bench.all_reduce_perf() as link:
            flags = "-b 70008 -e 70008 -n 1 -d all -o all"
            ended = start([*MPIRUN, "-np", "3", str(link), *flags.split()], NCCL_TESTS_DEVICE="0").finish()
        bench.expect("every type and reduction", ended.code == 0, ended.stdout[-200:] + ended.stderr[-300:])


def nodes(bench: Bench) -> None:
    """Real NCCL as three nodes that meet over TCP on loopback, with no folder in common."""
    for args in ["sweep --sizes 1K,16M --samples 3", "cluster --size 16M --samples 3 --tolerance 50%"]:
        task = bench.command(f"{args} --join 127.0.0.1:20917")
        with mps():
            run = start(MPIRUN + as_nodes(task, "abc")).finish()
        seen = f"{run.document['summary']} in {run.seconds:.1f} s"
        bench.expect(args, all(row["verified"] for row in run.rows), seen)


def faults(bench: Bench) -> None:
    """Without MPS, where killing a client harms no other."""
    both = bench.ping_pong("--device cuda:0", "--device cuda:0")
    bench.expect("time-sliced ping-pong is refused", both.code == 3 and "MPS" in both.stderr, both.stderr.strip())
    for victim, how in [(1, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGSTOP), (0, signal.SIGINT)]:
        sides = [start(bench.command(f"{role} --timeout 1s")) for role in ("ping --samples 100000000", "pong")]
        time.sleep(2)
        sides[victim].process.send_signal(how)
        began = time.monotonic()
        survivor = sides[1 - victim].finish()
        took = time.monotonic() - began
        sides[victim].process.send_signal(signal.SIGCONT)
        sides[victim].finish()
        seen = f"{survivor.document['summary']} after {took:.1f} s"
        bench.expect(f"{how.name} to {('ping', 'pong')[victim]}", survivor.code == 1 and took < 6, seen)
    bench.expect("no file is left", not leftovers(), leftovers())


def children(pid: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rsplit(") ", 1)[1].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def chaos(bench: Bench) -> None:
    """A supervisor or a worker is killed, stopped or interrupted at a random moment. Without MPS."""
    dice, longest, troubles = random.Random(1), 0.0, []
    for number in range(20):
        args = dice.choice(["latency", "signal", "sweep --sizes 1K..64Mx4", "bandwidth", "check"])
        how = dice.choice([signal.SIGKILL, signal.SIGSTOP, signal.SIGINT, signal.SIGTERM])
        with tempfile.TemporaryDirectory() as folder:
            run = start(bench.command(f"{args} --timeout 500ms --output {folder}/run.json"))
            time.sleep(dice.uniform(0.1, 1.2))
            workers = children(run.process.pid)
            victim = dice.choice(workers if how == signal.SIGSTOP and workers else [run.process.pid, *workers])
            with suppress(ProcessLookupError):
                os.kill(victim, how)
            began = time.monotonic()
            run.process.send_signal(signal.SIGCONT)
            # This ends only when the workers have closed their copies of its stderr, so no orphan lives.
            ended = run.finish()
            longest = max(longest, time.monotonic() - began)
            saved = [json.loads(path.read_text()) for path in Path(folder).iterdir()]
        whole = all(row["verified"] for document in saved for row in document["results"])
        if ended.code not in (0, 1, 3, 130, 143, -how) or "panicked" in ended.stderr or (ended.code == 0 and not whole):
            troubles.append((number, args, how.name, ended.code, ended.stderr))
    bench.expect("20 disturbed runs end cleanly", not troubles, troubles or f"the longest after {longest:.1f} s")
    verified(bench, "latency --samples 100")
    bench.expect("the next run leaves no file", not leftovers(), leftovers())


def plans(bench: Bench) -> None:
    """Every plan in the folder `plans` of the tools that `show` accepts."""
    for path in sorted((bench.tools / "plans").glob("*.json")):
        if start([str(bench.binary), "show", str(path)]).finish().code == 0:
            verified(bench, f"sweep --plan {path} --sizes 16K,4M --samples 3 --batch 3")


def profiles(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for args in ["latency-deep", f"burn-in --duration 5s --output {folder}/burn.json"]:
            run = bench.run(f"run {args}")
            bench.expect(f"run {args}", run.code in (0, 3), f"exit {run.code}: {run.document['summary']}")


def sanitizer(bench: Bench) -> None:
    """The sanitizer runs one kernel of a process at a time, so the peer is a CPU core."""
    sizes = "--sizes 4,1000,70004 --samples 1 --batch 2 --launch stream"
    for args in [
        "latency --route host --samples 20 --sizes 16,4K --packet ll8,ll16,none",
        "latency --route host --samples 20 --order relaxed,acq-rel",
        "signal --route host --samples 2 --channels 40",
        f"sweep --devices cuda:0,cpu:2 --op allreduce,alltoall --algo packet,staged {sizes}",
        f"sweep --devices cuda:0,cpu:2,cpu:3 --algo sentinel,ring {sizes}",
    ]:
        for tool in ["memcheck", "synccheck"]:
            command = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no", "--error-exitcode", "9"]
            run = start(command + bench.command(args)).finish()
            clean = run.code == 0 and "ERROR SUMMARY: 0 errors" in run.stdout
            bench.expect(f"{tool} {args}", clean, "" if clean else run.stdout[-600:] + run.stderr[-300:])
