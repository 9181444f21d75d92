#!/usr/bin/env python3
"""Checks and times Triton and the vendor libraries on the workloads tile-kernel is judged by.

This process never opens the GPU. Forked children do, so that a kernel that faults or hangs costs
one candidate and not the run.
"""

import argparse
import datetime
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any

import torch
import triton

import host_costs
from precompile import precompile
from problem import TOLERANCE, Candidate, Device, Problem
from timing import Timer, relative_error
from workloads import WORKLOADS

SILENCE_LIMIT_S = 40
TINY = ["timer_floor", "launch"]
IDS = [*host_costs.COLD_STARTS, *TINY, *WORKLOADS]

Row = dict[str, Any]


class ChildFailed(Exception):
    """A child process raised, died or fell silent."""


def summary(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[0][:200]}"


def isolated(produce: Callable[..., Iterator[Any]], *args: Any) -> Iterator[Any]:
    """Yields what `produce(*args)` yields, running it in a forked child."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child() -> None:
        try:
            for item in produce(*args):
                sender.send(item)
            sender.send(None)
        except Exception as error:
            sender.send(ChildFailed(summary(error)))

    process = context.Process(target=child)
    process.start()
    sender.close()
    try:
        while receiver.poll(SILENCE_LIMIT_S):
            item = receiver.recv()
            if item is None:
                return
            if isinstance(item, ChildFailed):
                raise item
            yield item
        raise ChildFailed(f"no progress for {SILENCE_LIMIT_S} s")
    except EOFError:
        raise ChildFailed("the process died") from None
    finally:
        process.kill()
        process.join()


def describe() -> Iterator[Row]:
    card = torch.cuda.get_device_properties(0)
    packages = {p.name: p.version for p in metadata.distributions()}
    yield {
        "date": datetime.date.today().isoformat(),
        "card": card.name,
        "capability": card.major * 10 + card.minor,
        "multiprocessors": card.multi_processor_count,
        "torch": str(torch.__version__),
        "triton": triton.__version__,
        "cuda": torch.version.cuda,
        "cublas": packages.get("nvidia-cublas"),
        "cudnn": torch.backends.cudnn.version(),
    }


def make_row(name: str, peer: str, runs: list[list[float]], error: float, config: str) -> Row:
    return {
        "id": name,
        "peer": peer,
        "median_us": round(median(t for run in runs for t in run), 2),
        "runs_us": [round(median(run), 2) for run in runs],
        "error": float(f"{error:.2e}"),
        "config": config,
    }


def checked(problem: Problem, candidate: Candidate, reference: torch.Tensor) -> float:
    """Runs a candidate over a poisoned output and returns its error, which must be tolerable."""
    problem.reset()
    out = candidate.run()
    error = relative_error(out, reference)
    if not error <= (problem.tolerance or TOLERANCE[out.dtype]):
        raise ArithmeticError(f"wrong result, relative error {error:.2e}")
    if not problem.is_rest_right():
        raise ArithmeticError("wrong second output")
    return error


def measure_tiny(name: str, dev: Device, timer: Timer) -> Iterator[Row]:
    problem = host_costs.tiny_add(dev)
    for candidate in problem.candidates:
        error = checked(problem, candidate, problem.reference())
        if name == "launch":
            runs = [[host_costs.launch_us(candidate.run)] for _ in range(6)][1:]
        else:
            runs = [timer.measure(candidate.run)]
        yield make_row(name, candidate.peer, runs, error, "")


def measure_workload(name: str, dev: Device, timer: Timer, failed: set[str]) -> Iterator[Row]:
    """Tunes each peer, then measures its best candidate twice.

    Vendor peers are measured before and after all the Triton work, which exposes any drift.
    """
    problem = WORKLOADS[name](dev)
    reference = problem.reference()
    peers = sorted({c.peer for c in problem.candidates}, key=lambda p: (p.startswith("triton"), p))
    best: dict[str, Candidate] = {}
    tried: dict[str, dict[str, float]] = {}
    runs: dict[str, list[list[float]]] = {}
    for peer in peers:
        times: dict[Candidate, float] = {}
        for candidate in (c for c in problem.candidates if c.peer == peer):
            attempt = {"id": name, "peer": peer, "config": candidate.config}
            if repr(attempt) in failed:
                continue
            yield {"attempt": attempt}
            try:
                checked(problem, candidate, reference)
                times[candidate] = median(timer.measure(candidate.run, 7, 1, rest_s=0.03))
            except Exception as failure:
                torch.cuda.synchronize()  # raises, and so ends this child, if the context is lost
                yield {**attempt, "failure": summary(failure)}
        yield {"attempt": None}
        if times:
            best[peer] = min(times, key=times.__getitem__)
            tried[peer] = {c.config: round(us, 1) for c, us in times.items()}
            runs[peer] = [timer.measure(best[peer].run)]
    for peer in reversed(best):
        runs[peer].append(timer.measure(best[peer].run))
    for peer, candidate in best.items():
        error = checked(problem, candidate, reference)
        row = make_row(name, peer, runs[peer], error, candidate.config)
        rate = problem.work / row["median_us"] / (1e3 if problem.unit == "GB/s" else 1e6)
        yield {**row, "rate": round(rate, 1), "unit": problem.unit, "tried_us": tried[peer]}


def measure_all(names: list[str], dev: Device, failed: set[str]) -> Iterator[Row]:
    torch.backends.cuda.matmul.allow_tf32 = True
    triton.set_allocator(lambda size, _align, _stream: dev.empty(size, dtype=torch.int8))
    timer = Timer()
    for name in names:
        torch.manual_seed(0)
        if name in TINY:
            yield from measure_tiny(name, dev, timer)
        else:
            yield from measure_workload(name, dev, timer, failed)
        yield {"finished": name}


def supervise(names: list[str], dev: Device) -> Iterator[Row]:
    """Measures `names`, starting a new child past any candidate or workload that ends one."""
    pending = list(names)
    failed: set[str] = set()
    while pending:
        attempt = None
        try:
            for item in isolated(measure_all, list(pending), dev, failed):
                if "attempt" in item:
                    attempt = item["attempt"]
                elif "finished" in item:
                    pending.remove(item["finished"])
                else:
                    if "failure" in item:
                        failed.add(repr(attempt))
                    yield item
        except ChildFailed as error:
            failed.add(repr(attempt))
            yield {**(attempt or {"id": pending.pop(0), "peer": "all"}), "failure": str(error)}


def cold_start(name: str, dev: Device) -> Iterator[Row]:
    """Three new processes with an empty cache each, then one that finds the last cache filled."""

    def first_call(cache: str) -> Iterator[tuple[float, float, str]]:
        os.environ["TRITON_CACHE_DIR"] = cache
        yield host_costs.first_call(name, dev)

    try:
        with tempfile.TemporaryDirectory() as root:
            calls = [call for n in "0122" for call in isolated(first_call, f"{root}/{n}")]
    except ChildFailed as error:
        yield {"id": name, "peer": "triton", "failure": str(error)}
        return
    for peer, group in [("triton", calls[:3]), ("triton_disk_cached", calls[3:])]:
        yield make_row(name, peer, [[us] for us, _, _ in group], *group[-1][1:])


def show(row: Row) -> str:
    head = f"{row['id']:<33} {row['peer']:<28}"
    if "failure" in row:
        return f"{head} FAILED {row.get('config', '')}: {row['failure']}"
    rate = f"{row['rate']:7.1f} {row['unit']:<7}" if "rate" in row else " " * 15
    spread = max(row["runs_us"]) / min(row["runs_us"]) - 1
    return f"{head} {row['median_us']:10.1f} us {rate} spread {spread:5.1%} err {row['error']:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only",
        metavar="NAME",
        action="append",
        help="run the ids that contain NAME; may be repeated",
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the rows here")
    args = parser.parse_args()
    names = [name for name in IDS if any(part in name for part in args.only or [""])]
    if not names:
        parser.error("no id matches; the ids are " + ", ".join(IDS))

    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the other check is unsafe before a fork
    torch.set_num_threads(1)  # a child would hang on the thread pool of its parent
    began = time.monotonic()
    try:
        (machine,) = isolated(describe)
    except ChildFailed as error:
        sys.exit(f"no usable CUDA device: {error}")
    print(machine, flush=True)
    dev = Device("cuda", machine["multiprocessors"])
    rows: list[Row] = []

    def report(new_rows: Iterator[Row]) -> None:
        for row in new_rows:
            rows.append(row)
            print(show(row), flush=True)
            if args.json:
                text = json.dumps({"machine": machine, "rows": rows}, indent=1)
                args.json.write_text(text + "\n")

    for name in names:
        if name in host_costs.COLD_STARTS:
            report(cold_start(name, dev))
    print(f"compiling, at {time.monotonic() - began:.0f} s", flush=True)
    compiled, attempted = precompile(
        [name for name in names if name in WORKLOADS], machine["capability"], dev.multiprocessors
    )
    print(f"compiled {compiled} of {attempted}, at {time.monotonic() - began:.0f} s", flush=True)
    report(supervise([name for name in names if name not in host_costs.COLD_STARTS], dev))
    failures = sum("failure" in row for row in rows)
    print(f"{failures} failures, {time.monotonic() - began:.0f} s in all")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
