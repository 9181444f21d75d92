"""Costs paid on the host: launching a kernel, and the first call of one."""

import time
from collections.abc import Callable

import torch

import kernels_memory as memory
from problem import F32, Candidate, Device, Problem
from timing import relative_error
from workloads import WORKLOADS

LAUNCHES = 10_000

# id: (workload, peer, the configuration called)
COLD_STARTS = {
    "cold_start_add_relu": ("add_relu_f32_100000000", "triton_masked", "BLOCK=1024"),
    "cold_start_softmax": ("softmax_f32_4096x4096", "triton_resident", "num_warps=8"),
    "cold_start_matmul": ("matmul_bf16_4096", "triton_persistent", "BM=128 BN=256"),
}


def tiny_add(dev: Device) -> Problem:
    """An add of 1024 elements, called with as little Python round it as each peer allows."""
    n = 1024
    x, y, out = dev.normal(n, dtype=F32), dev.normal(n, dtype=F32), dev.empty(n, dtype=F32)
    kernel = memory.add
    handle = kernel[(1,)](x, y, out, n, BLOCK=n)[(1, 1, 1)]

    def jit() -> torch.Tensor:
        kernel[(1,)](x, y, out, n, BLOCK=n)
        return out

    def precompiled() -> torch.Tensor:
        handle(x, y, out, n, n)
        return out

    return Problem(
        out,
        lambda: x.double() + y,
        3 * x.nbytes,
        candidates=[
            Candidate("torch", "", lambda: torch.add(x, y, out=out)),
            Candidate("triton", "", jit),
            Candidate("triton_precompiled", "", precompiled),
        ],
    )


def launch_us(launch: Callable[[], object]) -> float:
    """Wall-clock microseconds per launch over LAUNCHES launches and one synchronisation."""
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1e6 / LAUNCHES


def first_call(name: str, dev: Device) -> tuple[float, float, str]:
    """(microseconds, error, configuration) of a process's first Triton call, to its result.

    Imports, the CUDA context and the inputs are ready before the clock starts.
    """
    workload, peer, config = COLD_STARTS[name]
    problem = WORKLOADS[workload](dev)
    candidate = next(c for c in problem.candidates if c.peer == peer and config in c.config)
    torch.cuda.synchronize()
    began = time.perf_counter()
    out = candidate.run()
    torch.cuda.synchronize()
    elapsed = (time.perf_counter() - began) * 1e6
    return elapsed, relative_error(out, problem.reference()), candidate.config
