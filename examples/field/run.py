"""Checks and times a packed suite: our kernels and their peers, by one method.

Each problem has a process of its own. First they all compile and check at once: our kernels in
every config at the small size, and the peers in every config at the full size. Then, one at a
time, each side picks its config and is timed; ours is checked again, as the tuner chose it.
With no GPU, only the small size is checked, on the CPU device.
"""

import argparse
import contextlib
import importlib
import json
import math
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import triton
from torch import Tensor
from triton.backends.compiler import GPUTarget

from problem import Launch, Problem

HERE = Path(__file__).resolve().parent
OURS = "tile_kernel"
REST_S = 0.2
PAUSE_S = 0.02
SAMPLES = 11
TRIAL_SAMPLES = 3
ERROR_BLOCK = 4096
RUST_TYPES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8e4m3",
    torch.float8_e5m2: "f8e5m2",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint64: "u64",
    torch.uint32: "u32",
    torch.uint16: "u16",
    torch.uint8: "u8",
}


class Failure(Exception):
    """A failure whose message says it all."""


@dataclass
class Outcome:
    """What is known of one problem so far."""

    card: str | None = None
    times_us: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    report: str = ""

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Records an exception as a failure of `name`, and carries on."""
        try:
            yield
        except Failure as failure:
            self.failures[name] = str(failure)
        except Exception:
            self.failures[name] = traceback.format_exc(limit=-3).strip()

    def note_error(self, name: str, error: float) -> None:
        self.errors[name] = max(error, self.errors.get(name, 0.0))


def relative_error(result: Tensor, expected: Tensor) -> float:
    """The worst relative L2 error of any block, so that one wrong tile cannot hide among many.

    A block of less than average size is measured against the average. Any NaN gives NaN.
    """

    def block_norms(values: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(values, (0, -len(values) % ERROR_BLOCK))
        return padded.view(-1, ERROR_BLOCK).norm(dim=1)

    wide = torch.float32 if expected.is_floating_point() else torch.float64
    result, expected = result.to(wide).flatten(), expected.to(wide).flatten()
    sizes = block_norms(expected)
    floor = sizes.mean().clamp(min=torch.finfo(wide).tiny)
    return float((block_norms(result - expected) / sizes.maximum(floor)).max())


def capture(launch: Launch, repeats: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(repeats):
            launch()
    return graph


def median_us(
    graph: torch.cuda.CUDAGraph, repeats: int, samples: int = SAMPLES, rest_s: float = REST_S
) -> float:
    """The time of one of a graph's `repeats`; `median_us` in `harness.rs` takes the same steps.

    Each timed replay is queued behind an untimed one, which hides the host's latency. The rest
    and the pauses keep the card away from its power limit.
    """
    time.sleep(rest_s)
    times: list[float] = []
    for _ in range(samples):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3 / repeats)
        time.sleep(PAUSE_S)
    return statistics.median(times)


class Bench:
    """A problem at one size, written to a folder for our binary."""

    def __init__(self, job: "Job", small: bool) -> None:
        torch.manual_seed(0)
        self.job = job
        self.problem = problems_of(job.family)[job.id](small)
        self.folder = job.folder / ("small" if small else "full")
        self.initial = {
            name: output.clone()
            for name, output in self.problem.outputs.items()
            if name in self.problem.inputs
        }
        self.reset_outputs()
        self.write()

    def reset_outputs(self) -> None:
        for name, output in self.problem.outputs.items():
            if name in self.initial:
                output.copy_(self.initial[name])
            else:
                output.view(torch.uint8).fill_(0xFF)  # A NaN in every float type.

    def write(self) -> None:
        self.folder.mkdir(parents=True)
        manifest = self.problem.scalars | {
            "problem.id": self.job.id,
            "timing.repeats": self.problem.repeats,
            "timing.samples": SAMPLES,
            "timing.rest_s": REST_S,
            "timing.pause_s": PAUSE_S,
        }
        for name, tensor in (self.problem.inputs | self.problem.outputs).items():
            manifest[name] = " ".join([RUST_TYPES[tensor.dtype], *map(str, tensor.shape)])
            data = tensor.detach().contiguous().flatten().view(torch.uint8)
            data.cpu().numpy().tofile(self.folder / f"{name}.bin")
        lines = (f"{name} {value}\n" for name, value in manifest.items())
        (self.folder / "manifest").write_text("".join(lines))

    def judge(self, results: dict[str, Tensor], what: str) -> float:
        """The worst output's error, or a failure if that is too large."""
        worst = 0.0
        for name, expected in self.problem.expected.items():
            error = relative_error(results[name], expected)
            if not error <= self.problem.tolerance:
                where = f"{what} at the {self.folder.name} size"
                raise Failure(f"WRONG: `{name}` of {where} has an error of {error:.1e}")
            worst = max(worst, error)
        return worst

    def run_ours(self, *arguments: str) -> str:
        command = [str(HERE / "bin" / self.job.family), str(self.folder), *arguments]
        timeout_s = self.job.options.timeout / 2  # The peers still get their turn.
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s)
        except subprocess.TimeoutExpired:
            raise Failure(f"`{arguments[0]}` took more than {timeout_s:g} s") from None
        if done.returncode != 0:
            raise Failure(f"`{arguments[0]}` exited with {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def judge_ours(self) -> float:
        """Checks each set of results that our binary has left."""
        errors = []
        for folder in sorted((self.folder / "results").iterdir()):
            results = {}
            for name, output in self.problem.outputs.items():
                data = bytearray((folder / f"{name}.bin").read_bytes())
                results[name] = torch.frombuffer(data, dtype=output.dtype).to(output.device)
            errors.append(self.judge(results, f"run {folder.name}"))
        return max(errors)

    def judge_peer(self, configs: Sequence[Launch]) -> float:
        errors = []
        for number, launch in enumerate(configs):
            self.reset_outputs()
            returned = launch()
            results = returned if isinstance(returned, dict) else self.problem.outputs
            errors.append(self.judge(results, f"config {number}"))
        return max(errors)

    def time_peer(self, configs: Sequence[Launch]) -> float:
        """Times the config that wins a short trial, as ours is timed after its tuner."""
        repeats = self.problem.repeats
        graphs = [capture(launch, repeats) for launch in configs]
        if len(graphs) > 1:
            graphs.sort(key=lambda graph: median_us(graph, repeats, TRIAL_SAMPLES, rest_s=0))
        return median_us(graphs[0], repeats)

    def peers(self) -> dict[str, Sequence[Launch]]:
        peers = {}.items() if self.job.options.no_peers else self.problem.peers.items()
        return {name: [peer] if callable(peer) else peer for name, peer in peers}


class CompileOnlyDriver:
    """Stands in for Triton's driver where there is no GPU."""

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", 90, 32)


def compile_triton_peers(bench: Bench, outcome: Outcome) -> None:
    """Makes every Triton launch of this process compile for an H100 and run nothing."""

    def compile_only(kernel: triton.JITFunction, grid: Any) -> Callable[..., object]:
        return lambda *args, **kwargs: kernel.run(*args, grid=grid, warmup=True, **kwargs)

    triton.runtime.driver.set_active(CompileOnlyDriver())
    triton.JITFunction.__getitem__ = compile_only
    for name, configs in bench.peers().items():
        if name.startswith("triton"):
            with outcome.attempt(name):
                for launch in configs:
                    launch()


@dataclass
class Job:
    """The work on one problem, which has a process of its own."""

    id: str
    family: str
    folder: Path
    options: argparse.Namespace

    def work(self, parent: Connection) -> None:
        """Sends the outcome of the checks, waits for its turn, and sends it again with times."""
        os.setpgrp()  # So that our binary ends with this process.
        outcome = Outcome()
        bench = None
        with outcome.attempt("problem"):
            bench = self.check(outcome)
        parent.send(outcome)
        parent.recv()
        if bench:
            self.time(bench, outcome)
        parent.send(outcome)

    def check(self, outcome: Outcome) -> Bench | None:
        """Gives the bench to time, if there is a GPU."""
        if torch.cuda.is_available():
            outcome.card = torch.cuda.get_device_name()
            torch.set_default_device("cuda")
            torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
            torch.autograd.set_multithreading_enabled(False)  # Its threads have no CUDA context.
            torch.backends.cudnn.allow_tf32 = False  # References are in full f32.

        small = Bench(self, small=True)
        with outcome.attempt(OURS):
            small.run_ours("check")
            outcome.note_error(OURS, small.judge_ours())
        if not outcome.card:
            if self.options.compile_peers:
                compile_triton_peers(small, outcome)
            return None

        full = Bench(self, small=False)
        if OURS not in outcome.failures:
            with outcome.attempt(OURS):
                full.run_ours("compile")
        for name, configs in full.peers().items():
            with outcome.attempt(name):
                outcome.note_error(name, full.judge_peer(configs))
        torch.cuda.empty_cache()
        return full

    def time(self, bench: Bench, outcome: Outcome) -> None:
        if OURS not in outcome.failures:
            with outcome.attempt(OURS):
                flags = ["--report"] if self.options.report else []
                outcome.report = bench.run_ours("time", *flags)
                outcome.note_error(OURS, bench.judge_ours())
                outcome.times_us[OURS] = float((bench.folder / "median_us").read_text())
        for name, configs in bench.peers().items():
            if name not in outcome.failures:
                with outcome.attempt(name):
                    outcome.times_us[name] = bench.time_peer(configs)


class Worker:
    """The parent's handle on a job's process."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.outcome = Outcome()
        self.pipe, self.far_end = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=job.work, args=(self.far_end,))

    def check(self) -> None:
        self.process.start()
        self.far_end.close()
        self.receive()
        if not self.outcome.card:
            self.stop()

    def time(self) -> None:
        if self.process.is_alive():
            self.pipe.send("your turn")
            self.receive()
            self.stop()

    def receive(self) -> None:
        timeout_s = self.job.options.timeout
        try:
            if self.pipe.poll(timeout_s):
                self.outcome = self.pipe.recv()
                return
            self.outcome.failures["problem"] = f"took more than {timeout_s:g} s"
        except EOFError:
            self.outcome.failures["problem"] = "its process died"
        self.stop()

    def stop(self) -> None:
        if self.process.pid and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()


def problems_of(family: str) -> dict[str, Callable[[bool], Problem]]:
    return dict(importlib.import_module(f"peers.{family}").PROBLEMS)


def table_row(problem_id: str, outcome: Outcome) -> str:
    """Ratios are our time over the peer's: below 1, ours is faster."""
    peers = {name: us for name, us in outcome.times_us.items() if name != OURS}
    ours = outcome.times_us.get(OURS, math.nan)
    triton_us = min(
        (us for name, us in peers.items() if name.startswith("triton")), default=math.nan
    )
    best_us = min(peers.values(), default=math.nan)
    error = outcome.errors.get(OURS, math.nan)
    cells = [f"{error:.0e}", f"{ours:.1f}", f"{ours / triton_us:.2f}", f"{ours / best_us:.2f}"]
    notes = [f"{name} {us:.1f}" for name, us in peers.items()]
    notes += [f"{name} FAILED" for name in outcome.failures]
    return table_line(problem_id, [cell.replace("nan", "-") for cell in cells], ", ".join(notes))


def table_line(first: str, cells: Sequence[str], last: str) -> str:
    return f"{first:<28}{''.join(f'{cell:>10}' for cell in cells)}  {last}".rstrip()


def write_json(path: Path, card: str | None, workers: Sequence[Worker]) -> None:
    rows = [
        {"id": worker.job.id, "peer": peer, "median_us": round(us, 2)}
        for worker in workers
        for peer, us in worker.outcome.times_us.items()
    ]
    path.write_text(json.dumps({"card": card, "rows": rows}, indent=1) + "\n")


def run(workers: Sequence[Worker], pool: ThreadPoolExecutor, json_path: Path | None) -> None:
    started = time.monotonic()
    list(pool.map(Worker.check, workers))
    card = next((worker.outcome.card for worker in workers if worker.outcome.card), None)
    print(f"{card or 'No GPU'}: checked in {time.monotonic() - started:.0f} s")
    print(table_line("id", ["error", "ours µs", "÷ triton", "÷ best"], "peers µs"))
    for worker in workers:
        worker.time()
        print(table_row(worker.job.id, worker.outcome), flush=True)
        if json_path:
            write_json(json_path, card, workers)  # Each time, in case the run is cut short.
    print(f"Done in {time.monotonic() - started:.0f} s")


def print_details(workers: Sequence[Worker]) -> None:
    for worker in workers:
        if worker.outcome.report:
            print(f"\n== {worker.job.id}\n{worker.outcome.report.rstrip()}")
    for worker in workers:
        for name, message in worker.outcome.failures.items():
            print(f"\n{worker.job.id}: {name} FAILED\n{message}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", metavar="TEXT", action="append", help="ids that contain this; may be repeated")
    add("--json", metavar="FILE", type=Path, help="write the times here")
    add("--report", action="store_true", help="print the report and the tuning of our kernels")
    add("--no-peers", action="store_true", help="check and time only our kernels")
    add("--compile-peers", action="store_true", help="with no GPU, compile the Triton peers")
    add(
        "--jobs",
        type=int,
        default=2 * multiprocessing.cpu_count(),
        help="problems to check at once",
    )
    add("--timeout", type=float, default=180, help="seconds to check a problem, and to time it")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["torch", "triton"])
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        workers = [
            Worker(Job(problem_id, family, Path(folder, problem_id), options))
            for family in (HERE / "families").read_text().split()
            for problem_id in problems_of(family)
            if any(text in problem_id for text in options.only or [""])
        ]
        if not workers:
            sys.exit(f"no id contains any of {options.only}")
        try:
            run(workers, pool, options.json)
        finally:
            for worker in workers:
                worker.stop()
            print_details(workers)
    sys.exit(any(worker.outcome.failures for worker in workers))


if __name__ == "__main__":
    main()
