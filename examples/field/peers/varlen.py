"""Causal prefill of 8 sequences of 500 to 4,000 tokens, with 32 heads of 128 and 8 for the keys.

A chunked prefill has only the last 512 queries of each. A paged one has shuffled pages of 16.
"""

import itertools
import math
from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from peers.online_softmax import LOG2_E, softmax_step
from problem import Problem, randn

D = tl.constexpr(128)
PAGE = tl.constexpr(16)


@triton.jit
def varlen(
    Q,
    K,
    V,
    Out,
    Table,
    CuQ,
    CuK,
    scale,
    table_width,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """Flash attention within one sequence, whose keys are paged if there is a `Table`."""
    head, seq = tl.program_id(1), tl.program_id(2)
    start = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    q0, k0 = tl.load(CuQ + seq), tl.load(CuK + seq)
    q_len, k_len = tl.load(CuQ + seq + 1) - q0, tl.load(CuK + seq + 1) - k0
    if start >= q_len:
        return
    kv_head = head // (HEADS // KV_HEADS)
    rows, features = start + tl.arange(0, BM), tl.arange(0, D)[None, :]
    q_offsets = ((q0 + rows[:, None]) * HEADS + head) * D + features
    q = tl.load(Q + q_offsets, rows[:, None] < q_len, 0.0)
    first = start + k_len - q_len
    peak, total = tl.full([BM], float("-inf"), tl.float32), tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    for at in range(0, tl.minimum(k_len, first + BM), BN):
        cols = at + tl.arange(0, BN)
        if Table is None:
            tokens = k0 + cols
        else:
            pages = tl.load(Table + seq * table_width + cols // PAGE, cols < k_len, 0)
            tokens = pages * PAGE + cols % PAGE
        offsets, real = (tokens[:, None] * KV_HEADS + kv_head) * D + features, cols[:, None] < k_len
        scores = tl.dot(q, tl.load(K + offsets, real, 0.0).T) * (scale * LOG2_E)
        if at + BN > first:
            scores = tl.where(
                cols[None, :] <= (rows + k_len - q_len)[:, None], scores, float("-inf")
            )
        peak, total, acc = softmax_step(scores, tl.load(V + offsets, real, 0.0), peak, total, acc)
    tl.store(Out + q_offsets, (acc / total[:, None]).to(tl.bfloat16), rows[:, None] < q_len)


def reference(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """The output for one sequence."""
    future = torch.ones(len(q), len(k), dtype=torch.bool).triu(len(k) - len(q) + 1)
    groups = []
    for kv_head, queries in enumerate(q.float().chunk(k.shape[1], dim=1)):
        scores = torch.einsum("qhd,kd->hqk", queries, k[:, kv_head].float()) * scale
        weights = scores.masked_fill(future, -math.inf).softmax(-1)
        groups.append(torch.einsum("hqk,kd->qhd", weights, v[:, kv_head].float()))
    return torch.cat(groups, 1)


def paginate(tokens: Tensor, lengths: list[int], table: Tensor) -> Tensor:
    """Scatters the sequences to their pages. What no sequence uses is NaN."""
    pages = tokens.new_full((table.numel(), PAGE.value, *tokens.shape[1:]), math.nan)
    for its_pages, sequence in zip(table, tokens.split(lengths), strict=True):
        positions = torch.arange(len(sequence))
        pages[its_pages[positions // PAGE.value], positions % PAGE.value] = sequence
    return pages


def running_totals(lengths: list[int]) -> Tensor:
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


def problem(small: bool, *, paged: bool, chunked: bool) -> Problem:
    heads, kv_heads, chunk = (4, 2, 40) if small else (32, 8, 512)
    k_lengths = [150, 1, 77] if small else [500, 4000, 1237, 2900, 777, 3511, 2048, 1613]
    q_lengths = [min(length, chunk) for length in k_lengths] if chunked else k_lengths
    cu_q, cu_k, scale = running_totals(q_lengths), running_totals(k_lengths), D.value**-0.5
    q = randn(sum(q_lengths), heads, D.value)
    k, v = (randn(sum(k_lengths), kv_heads, D.value) for _ in range(2))
    out = torch.empty_like(q)
    sequences = zip(q.split(q_lengths), k.split(k_lengths), v.split(k_lengths), strict=True)
    expected = torch.cat([reference(*sequence, scale) for sequence in sequences])

    table, table_width = None, triton.cdiv(max(k_lengths), PAGE.value)
    if paged:
        table = torch.randperm(len(k_lengths) * table_width).int().view(-1, table_width)
        k, v = paginate(k, k_lengths, table), paginate(v, k_lengths, table)

    def with_triton(bm: int, bn: int, warps: int, stages: int) -> None:
        grid = triton.cdiv(max(q_lengths), bm), heads, len(q_lengths)
        arguments = q, k, v, out, table, cu_q, cu_k, scale, table_width, heads, kv_heads, bm, bn
        varlen[grid](*arguments, num_warps=warps, num_stages=stages)

    def with_flash() -> dict[str, Tensor]:
        sizes = cu_q, cu_k, max(q_lengths), max(k_lengths)
        flash = torch.ops.aten._flash_attention_forward
        return {"out": flash(q, k, v, *sizes, 0.0, is_causal=True, return_debug_mask=False)[0]}

    configs = [(128, 128, 8, 3), (128, 64, 8, 3), (64, 64, 4, 3), (128, 64, 4, 2)]
    inputs = {"q": q, "k": k, "v": v, "cu_q": cu_q, "cu_k": cu_k}
    launches = [partial(with_triton, *config) for config in configs]
    return Problem(
        inputs=inputs | {"table": table} if paged else inputs,
        outputs={"out": out},
        expected={"out": expected},
        peers={"triton": launches} if paged else {"triton": launches, "flash": with_flash},
        scalars={"scale": scale, "longest": max(q_lengths)},
        repeats=4 if chunked else 2,
    )


PROBLEMS = {
    "varlen_prefill": partial(problem, paged=False, chunked=False),
    "varlen_chunked": partial(problem, paged=False, chunked=True),
    "paged_prefill": partial(problem, paged=True, chunked=False),
    "paged_chunked": partial(problem, paged=True, chunked=True),
}
