"""RMSNorm over 16,384 rows of 5,120."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from problem import Problem, randn


@triton.jit
def rms_norm(X, Weight, Out, N, BLOCK: tl.constexpr):
    """One program holds one row, padded to a power of two."""
    cols = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * N + cols, cols < N
    row = tl.load(X + at, inside, 0.0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(row * row) / N + 1e-6)
    w = tl.load(Weight + cols, inside, 0.0).to(tl.float32)
    tl.store(Out + at, (row * rstd * w).to(tl.bfloat16), inside)


def problem(width: int, small: bool) -> Problem:
    m, n = (11, width - 24) if small else (16384, width)
    x, weight = randn(m, n), randn(n)
    out = torch.empty_like(x)

    def with_triton(warps: int) -> None:
        rms_norm[(m,)](x, weight, out, n, triton.next_power_of_2(n), num_warps=warps)

    def with_torch(x: Tensor, weight: Tensor) -> dict[str, Tensor]:
        return {"out": torch.nn.functional.rms_norm(x, (n,), weight, 1e-6)}

    return Problem(
        inputs={"x": x, "weight": weight},
        outputs={"out": out},
        expected=with_torch(x.float(), weight.float()),
        peers={
            "triton": [partial(with_triton, warps) for warps in (4, 8, 16, 32)],
            "torch": partial(with_torch, x, weight),
        },
        repeats=10,
    )


PROBLEMS = {"rms_norm_5120": partial(problem, 5120)}
