"""Causal attention backward: 4 sequences of 4,096 with 32 heads of 128.

The Triton kernels take `S` for a multiple of their tiles, and mask only their first or last loop.
"""

import itertools
import math
from functools import cache, partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from peers.online_softmax import LOG2_E
from problem import Problem, randn

D = tl.constexpr(128)

Config = tuple[int, int, int, int]
"""BM, BN, warps and stages."""
DK_DV_CONFIGS = [(64, 128, 8, 3), (32, 128, 8, 4), (64, 64, 4, 2)]
DQ_CONFIGS = [(128, 64, 8, 3), (128, 128, 8, 2), (64, 64, 4, 2)]
FUSED_CONFIGS = [(64, 128, 8, 2), (64, 64, 4, 2)]


@triton.jit
def row_dots(Out, DO, Delta, BM: tl.constexpr):
    """The dot product of each row of the output with its gradient."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    offsets = rows[:, None] * D + tl.arange(0, D)[None, :]
    products = tl.load(Out + offsets).to(tl.float32) * tl.load(DO + offsets).to(tl.float32)
    tl.store(Delta + rows, tl.sum(products, 1))


@triton.jit
def backward_dk_dv(
    Q, K, V, DO, Lse, Delta, Sums, DK, DV, scale, S, BM: tl.constexpr, BN: tl.constexpr
):
    """dK and dV of one block of keys. Given `Sums`, it adds its share of the unscaled dQ there."""
    start, base = tl.program_id(0) * BN, tl.program_id(1) * S
    cols, features = start + tl.arange(0, BN), tl.arange(0, D)[None, :]
    key_offsets = (base + cols)[:, None] * D + features
    k, v = tl.load(K + key_offsets), tl.load(V + key_offsets)
    dk, dv = tl.zeros([BN, D], tl.float32), tl.zeros([BN, D], tl.float32)
    for part in tl.static_range(2):
        for at in range(start + part * BN, start + BN if part == 0 else S, BM):
            rows = at + tl.arange(0, BM)
            offsets = (base + rows)[:, None] * D + features
            q, do = tl.load(Q + offsets), tl.load(DO + offsets)
            scores = tl.dot(k, q.T) * (scale * LOG2_E)
            p = tl.exp2(scores - tl.load(Lse + base + rows)[None, :] * LOG2_E)
            if part == 0:
                p = tl.where(rows[None, :] >= cols[:, None], p, 0.0)
            dv += tl.dot(p.to(tl.bfloat16), do)
            ds = (p * (tl.dot(v, do.T) - tl.load(Delta + base + rows)[None, :])).to(tl.bfloat16)
            dk += tl.dot(ds, q)
            if Sums is not None:
                tl.atomic_add(Sums + offsets, tl.dot(ds.T, k), sem="relaxed")
    tl.store(DK + key_offsets, (dk * scale).to(tl.bfloat16))
    tl.store(DV + key_offsets, dv.to(tl.bfloat16))


@triton.jit
def backward_dq(Q, K, V, DO, Lse, Delta, DQ, scale, S, BM: tl.constexpr, BN: tl.constexpr):
    """dQ of one block of queries."""
    start, base = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM, tl.program_id(1) * S
    rows, features = start + tl.arange(0, BM), tl.arange(0, D)[None, :]
    offsets = (base + rows)[:, None] * D + features
    q, do = tl.load(Q + offsets), tl.load(DO + offsets)
    lse = tl.load(Lse + base + rows)[:, None] * LOG2_E
    delta = tl.load(Delta + base + rows)[:, None]
    acc = tl.zeros([BM, D], tl.float32)
    for part in tl.static_range(2):
        for at in range(part * start, start + part * BM, BN):
            cols = at + tl.arange(0, BN)
            key_offsets = (base + cols)[:, None] * D + features
            k, v = tl.load(K + key_offsets), tl.load(V + key_offsets)
            p = tl.exp2(tl.dot(q, k.T) * (scale * LOG2_E) - lse)
            if part == 1:
                p = tl.where(cols[None, :] <= rows[:, None], p, 0.0)
            acc += tl.dot((p * (tl.dot(do, v.T) - delta)).to(tl.bfloat16), k)
    tl.store(DQ + offsets, (acc * scale).to(tl.bfloat16))


@triton.jit
def finish_dq(Sums, DQ, scale, BLOCK: tl.constexpr):
    """Scales and rounds the sums of dQ."""
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(DQ + offsets, (tl.load(Sums + offsets) * scale).to(tl.bfloat16))


def reference(q: Tensor, k: Tensor, v: Tensor, d_o: Tensor, scale: float) -> tuple[Tensor, ...]:
    """One head's output, log-sum-exp, dQ, dK and dV."""
    q, k, v = (x.float().requires_grad_() for x in (q, k, v))
    future = torch.ones(len(q), len(k), dtype=torch.bool).triu(1)
    scores = (q @ k.T * scale).masked_fill(future, -math.inf)
    o = scores.softmax(-1) @ v
    gradients = torch.autograd.grad(o, (q, k, v), d_o.float())
    return o.detach(), scores.detach().logsumexp(-1), *gradients


def problem(fused: bool, small: bool) -> Problem:
    batch, heads, length = (1, 2, 200) if small else (4, 32, 4096)
    q, k, v, d_o = (randn(batch * heads, length, D.value) for _ in range(4))
    scale = D.value**-0.5
    by_head = (reference(*head, scale) for head in zip(q, k, v, d_o, strict=True))
    o, lse, *gradients = map(torch.stack, zip(*by_head, strict=True))
    o = o.to(torch.bfloat16)
    dq, dk, dv = (torch.empty_like(q) for _ in range(3))
    delta = torch.empty_like(lse)
    sums = torch.empty(q.shape) if fused else None
    operands = q, k, v, d_o, lse, delta

    def triton_dk_dv(config: Config) -> None:
        bm, bn, warps, stages = config
        row_dots[(lse.numel() // 32,)](o, d_o, delta, 32)
        backward_dk_dv[(length // bn, len(q))](
            *operands, sums, dk, dv, scale, length, bm, bn, num_warps=warps, num_stages=stages
        )

    def triton_split(dk_dv_config: Config, dq_config: Config) -> None:
        bm, bn, warps, stages = dq_config
        triton_dk_dv(dk_dv_config)
        backward_dq[(length // bm, len(q))](
            *operands, dq, scale, length, bm, bn, num_warps=warps, num_stages=stages
        )

    def triton_fused(config: Config) -> None:
        assert sums is not None
        sums.zero_()
        triton_dk_dv(config)
        finish_dq[(dq.numel() // 1024,)](sums, dq, scale, 1024)

    @cache
    def cudnn_forward() -> tuple[Tensor, list[Tensor]]:
        leaves = [x.unflatten(0, (batch, heads)).detach().requires_grad_() for x in (q, k, v)]
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            query, key, value = leaves
            return scaled_dot_product_attention(query, key, value, is_causal=True), leaves

    def with_cudnn() -> dict[str, Tensor]:
        out, leaves = cudnn_forward()  # Runs in the check, and so is not timed.
        return named(*torch.autograd.grad(out, leaves, d_o.view_as(out), retain_graph=True))

    if fused:
        with_triton = [partial(triton_fused, config) for config in FUSED_CONFIGS]
    else:
        pairs = itertools.product(DK_DV_CONFIGS, DQ_CONFIGS)
        with_triton = [partial(triton_split, *pair) for pair in pairs]
    return Problem(
        inputs={"q": q, "k": k, "v": v, "o": o, "d_o": d_o, "lse": lse},
        outputs=named(dq, dk, dv),
        expected=named(*gradients),
        peers={"triton": with_triton, "cudnn": with_cudnn},
        scalars={"scale": scale},
        repeats=1,
    )


def named(dq: Tensor, dk: Tensor, dv: Tensor) -> dict[str, Tensor]:
    return {"dq": dq, "dk": dk, "dv": dv}


PROBLEMS = {
    "attention_backward_split": partial(problem, False),
    "attention_backward_fused": partial(problem, True),
}
