"""A causal depthwise convolution of width 4 with SiLU: 4 sequences of 4,096, channels last."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import conv1d, pad, silu

from problem import Problem, randn

WIDTH = 4


@triton.jit
def causal_conv1d(
    X, Weight, Bias, Out, T, C, WIDTH: tl.constexpr, BT: tl.constexpr, BC: tl.constexpr
):
    """Out[t] = silu(Bias + Σ Weight[tap] X[t + tap - (WIDTH - 1)])"""
    channels = (tl.program_id(0) * BC + tl.arange(0, BC))[None, :]
    times = (tl.program_id(1) * BT + tl.arange(0, BT))[:, None]
    base, inside = tl.program_id(2) * T * C, channels < C
    acc = tl.load(Bias + channels, inside).to(tl.float32).broadcast_to(BT, BC)
    for tap in tl.static_range(WIDTH):
        w = tl.load(Weight + channels * WIDTH + tap, inside).to(tl.float32)
        at = times + tap - (WIDTH - 1)
        x = tl.load(X + base + at * C + channels, inside & (at >= 0) & (at < T), 0.0)
        acc += w * x.to(tl.float32)
    result = (acc * tl.sigmoid(acc)).to(tl.bfloat16)
    tl.store(Out + base + times * C + channels, result, inside & (times < T))


def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    padded, length = pad(x.float(), (0, 0, WIDTH - 1, 0)), x.shape[1]
    terms = (weight[:, tap] * padded[:, tap : tap + length] for tap in range(WIDTH))
    return silu(sum(terms, bias.float()))


def problem(small: bool) -> Problem:
    batch, length, channels = (2, 70, 264) if small else (4, 4096, 4096)
    x, weight = randn(batch, length, channels), randn(channels, WIDTH, scale=0.5)
    bias, out = randn(channels), torch.empty_like(x)

    def with_triton(bt: int, bc: int, warps: int) -> None:
        grid = triton.cdiv(channels, bc), triton.cdiv(length, bt), batch
        causal_conv1d[grid](x, weight, bias, out, length, channels, WIDTH, bt, bc, num_warps=warps)

    def with_torch() -> dict[str, Tensor]:
        """As Mamba's own fallback has it."""
        padded = conv1d(x.mT, weight[:, None], bias, padding=WIDTH - 1, groups=channels)
        return {"out": silu(padded[..., :length]).mT}

    configs = [(16, 256, 4), (32, 128, 4), (64, 64, 4), (64, 128, 8)]
    return Problem(
        inputs={"x": x, "weight": weight, "bias": bias},
        outputs={"out": out},
        expected={"out": reference(x, weight, bias)},
        peers={
            "triton": [partial(with_triton, *config) for config in configs],
            "torch": with_torch,
        },
        repeats=10,
    )


PROBLEMS = {"causal_conv1d": problem}
