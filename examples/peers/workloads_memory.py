"""Workloads bound by memory bandwidth."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

import kernels_memory as memory
from problem import F32, Device, Launch, Problem

EPS = 1e-5
STREAMING = [(512, 4), (1024, 4), (1024, 8), (2048, 4), (2048, 8), (4096, 8), (8192, 16)]


def copy(dev: Device, n: int) -> Problem:
    x, out = dev.normal(n, dtype=F32), dev.empty(n, dtype=F32)
    p = Problem(out, x.double, 2 * x.nbytes)
    p.vendor("memcpy", lambda: out.copy_(x))
    for block, warps in STREAMING:
        p.triton("triton", Launch(memory.copy, (n // block,), x, out, BLOCK=block, num_warps=warps))
    return p


def add_relu(dev: Device, n: int) -> Problem:
    x, y, out = dev.normal(n, dtype=F32), dev.normal(n, dtype=F32), dev.empty(n, dtype=F32)
    p = Problem(out, lambda: (x.double() + y).relu(), 3 * x.nbytes)
    p.vendor("torch_unfused", lambda: torch.add(x, y, out=out).relu_())
    for peer, peel in [("triton_masked", False), ("triton_peeled", True)]:
        for block, warps in STREAMING:
            grid = (triton.cdiv(n, block),)
            p.triton(
                peer,
                Launch(
                    memory.add_relu, grid, x, y, out, n, BLOCK=block, PEEL=peel, num_warps=warps
                ),
            )
    return p


def silu_mul(dev: Device, rows: int, cols: int, dtype: torch.dtype) -> Problem:
    gate, up = dev.normal(rows, cols, dtype=dtype), dev.normal(rows, cols, dtype=dtype)
    out, n = dev.empty(rows, cols, dtype=dtype), rows * cols
    p = Problem(out, lambda: F.silu(gate.double()) * up, 3 * out.nbytes)
    p.vendor("torch_unfused", lambda: F.silu(gate).mul_(up))
    for block, warps in STREAMING:
        grid = (triton.cdiv(n, block),)
        p.triton(
            "triton", Launch(memory.silu_mul, grid, gate, up, out, n, BLOCK=block, num_warps=warps)
        )
    return p


def softmax(dev: Device, rows: int, cols: int, dtype: torch.dtype) -> Problem:
    x, out = dev.normal(rows, cols, dtype=dtype), dev.empty(rows, cols, dtype=dtype)
    p = Problem(out, lambda: x.double().softmax(1), 2 * x.nbytes)
    p.vendor("torch", lambda: x.softmax(1))
    whole = triton.next_power_of_2(cols)

    def resident(peer: str, width: Any, shapes: list[tuple[int, int]]) -> None:
        for per, warps in shapes:
            p.triton(
                peer,
                Launch(
                    memory.softmax_resident,
                    (rows // per,),
                    x,
                    out,
                    width,
                    ROWS=per,
                    BLOCK=whole,
                    num_warps=warps,
                ),
            )

    if whole <= 1024:
        shapes = [(1, 1), (1, 2), (1, 4), (2, 2), (2, 4), (4, 4), (8, 8)]
        resident("triton_resident", tl.constexpr(cols), shapes)
        resident("triton_runtime_width", cols, shapes[:5])
        return p
    if whole <= 16384:
        resident("triton_resident", tl.constexpr(cols), [(1, 4), (1, 8), (1, 16), (1, 32), (2, 8)])
        return p
    if whole <= 65536:
        resident("triton_runtime_width", cols, [(1, 32)])
    for block, warps in [
        (8192, 32),
        (16384, 16),
        (16384, 32),
        (32768, 16),
        (32768, 32),
        (65536, 16),
        (65536, 32),
    ]:
        p.triton(
            "triton_two_pass",
            Launch(memory.softmax_two_pass, (rows,), x, out, cols, BLOCK=block, num_warps=warps),
        )
    for block, warps in [(4096, 2), (4096, 4), (8192, 4), (16384, 8), (32768, 16)]:
        pieces = triton.cdiv(cols, block)
        slots = triton.next_power_of_2(pieces)
        scratch = dev.empty(rows, slots, dtype=F32), dev.integers(rows, 1, torch.int32)
        p.triton(
            "triton_split",
            Launch(
                memory.softmax_split,
                (rows * pieces,),
                x,
                out,
                *scratch,
                cols,
                BLOCK=block,
                SLOTS=slots,
                num_warps=warps,
            ),
        )
    return p


def norm(dev: Device, rows: int, cols: int, dtype: torch.dtype, centred: bool) -> Problem:
    x, out = dev.normal(rows, cols, dtype=dtype), dev.empty(rows, cols, dtype=dtype)
    weight = dev.normal(cols, dtype=dtype)
    bias = dev.normal(cols, dtype=dtype) if centred else None

    def apply(to: torch.dtype) -> Tensor:
        if bias is None:
            return F.rms_norm(x.to(to), (cols,), weight.to(to), EPS)
        return F.layer_norm(x.to(to), (cols,), weight.to(to), bias.to(to), EPS)

    p = Problem(out, partial(apply, torch.float64), 2 * x.nbytes)
    p.vendor("torch", partial(apply, dtype))
    for per, warps in [(1, 4), (1, 8), (1, 16), (2, 8), (2, 16)]:
        for evict in ["", "evict_first"]:
            p.triton(
                "triton",
                Launch(
                    memory.norm,
                    (rows // per,),
                    x,
                    weight,
                    bias,
                    out,
                    EPS,
                    cols,
                    ROWS=per,
                    EVICT=evict,
                    num_warps=warps,
                ),
            )
    return p


def cross_entropy(dev: Device, rows: int, cols: int, dtype: torch.dtype) -> Problem:
    x, out = dev.normal(rows, cols, dtype=dtype), dev.empty(rows, dtype=F32)
    target = dev.integers(rows, cols, torch.int64)
    p = Problem(out, lambda: F.cross_entropy(x.double(), target, reduction="none"), x.nbytes)
    p.vendor("torch", lambda: F.cross_entropy(x, target, reduction="none"))
    for block, warps, stages in [
        (4096, 8, 1),
        (8192, 16, 1),
        (4096, 8, 3),
        (8192, 16, 3),
        (8192, 16, 4),
        (8192, 8, 3),
        (16384, 16, 3),
        (16384, 32, 3),
    ]:
        p.triton(
            "triton",
            Launch(
                memory.cross_entropy,
                (rows,),
                x,
                target,
                out,
                cols,
                BLOCK=block,
                STAGES=stages,
                num_warps=warps,
            ),
        )
    return p


def total(dev: Device, n: int) -> Problem:
    x, out = dev.normal(n, dtype=F32), dev.empty(1, dtype=F32)
    p = Problem(out, lambda: x.double().sum(), x.nbytes, tolerance=1e-4)
    p.vendor("torch", x.sum)
    for block, steps, warps, stages in [
        (4096, 4, 8, 1),
        (4096, 16, 8, 1),
        (16384, 4, 16, 1),
        (2048, 32, 8, 4),
        (4096, 16, 16, 3),
        (4096, 64, 16, 3),
        (8192, 16, 16, 3),
        (8192, 32, 32, 4),
    ]:
        count = n // (block * steps)
        sums = dev.empty(count, dtype=F32)
        p.triton(
            "triton",
            Launch(
                memory.partial_sums,
                (count,),
                x,
                sums,
                BLOCK=block,
                STEPS=steps,
                STAGES=stages,
                num_warps=warps,
            ),
            Launch(memory.partial_sums, (1,), sums, out, BLOCK=count, STEPS=1, num_warps=16),
        )
    return p


def cumsum(dev: Device, rows: int, cols: int) -> Problem:
    x, out = dev.normal(rows, cols, dtype=F32), dev.empty(rows, cols, dtype=F32)
    p = Problem(out, lambda: x.double().cumsum(1), 2 * x.nbytes)
    p.vendor("torch", lambda: torch.cumsum(x, 1, out=out))
    for parts, warps in [(1, 4), (1, 8), (1, 16), (1, 32), (2, 8), (4, 4), (4, 16)]:
        p.triton(
            "triton",
            Launch(memory.cumsum, (rows,), x, out, cols, BLOCK=cols // parts, num_warps=warps),
        )
    return p


def transposing(x: Tensor, out: Tensor, br: int, bc: int, warps: int) -> Launch:
    rows, cols = x.shape
    return Launch(
        memory.transpose,
        (rows // br, cols // bc),
        x,
        out,
        rows,
        cols,
        BR=br,
        BC=bc,
        num_warps=warps,
    )


def transpose(dev: Device, rows: int, cols: int) -> Problem:
    x, out = dev.normal(rows, cols, dtype=F32), dev.empty(cols, rows, dtype=F32)
    p = Problem(out, lambda: x.T.double(), 2 * x.nbytes)
    p.vendor("torch", lambda: out.copy_(x.T))
    for shape in [
        (32, 32, 4),
        (32, 64, 4),
        (64, 32, 4),
        (64, 64, 4),
        (64, 64, 8),
        (64, 64, 16),
        (128, 64, 8),
        (64, 128, 8),
        (128, 128, 16),
    ]:
        p.triton("triton", transposing(x, out, *shape))
    return p
