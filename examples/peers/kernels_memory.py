"""Triton kernels bound by memory bandwidth.

Upper-case parameters are compile-time constants. A lower-case size may be passed as an int (known
at run time) or wrapped in `tl.constexpr` (compiled in, which tells Triton its exact alignment).
"""

import triton
import triton.language as tl

LOG2E = tl.constexpr(1.4426950408889634)
LN2 = tl.constexpr(0.6931471805599453)
NEG_INF = tl.constexpr(float("-inf"))
# A finite start for running maxima, so that a fully masked lane never computes inf - inf.
LOWEST = tl.constexpr(-1e30)


@triton.jit
def copy(x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def add_relu(
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    PEEL: tl.constexpr,
) -> None:
    """PEEL masks only the last block, so the others use 16-byte accesses whatever `n` is."""
    first = tl.program_id(0) * BLOCK
    i = first + tl.arange(0, BLOCK)
    if PEEL and first + BLOCK <= n:
        tl.store(out + i, tl.maximum(tl.load(x + i) + tl.load(y + i), 0.0))
    else:
        tl.store(out + i, tl.maximum(tl.load(x + i, i < n) + tl.load(y + i, i < n), 0.0), i < n)


@triton.jit
def silu_mul(
    gate: tl.tensor, up: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr
) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + i, i < n).to(tl.float32)
    u = tl.load(up + i, i < n).to(tl.float32)
    tl.store(out + i, g * u / (1.0 + tl.exp2(g * -LOG2E)), i < n)


@triton.jit
def softmax_resident(
    x: tl.tensor, out: tl.tensor, cols: tl.tensor, ROWS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """ROWS whole rows held in registers."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    v = tl.load(x + row * cols + col, col < cols, NEG_INF).to(tl.float32)
    e = tl.exp2(v * LOG2E - tl.max(v, 1, keep_dims=True) * LOG2E)
    tl.store(out + row * cols + col, e * (1.0 / tl.sum(e, 1, keep_dims=True)), col < cols)


@triton.jit
def _row_span(row: tl.tensor, COLS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Cuts a row into a body [lo, hi) aligned to 8 elements and at most 14 edge elements."""
    begin = row * COLS
    end = begin + COLS
    lo = (begin + 7) // 8 * 8
    hi = end // 8 * 8
    lane = tl.arange(0, 16)
    edge = tl.where(lane < 8, begin + lane, hi + lane - 8)
    return lo, hi, edge, edge < tl.where(lane < 8, lo, end)


@triton.jit
def stream_stats(
    x: tl.tensor,
    lo: tl.tensor,
    hi: tl.tensor,
    BLOCK: tl.constexpr,
    EVICT: tl.constexpr,
    STAGES: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Base-2 maximum and sum of exponentials of x[lo:hi], in one pass.

    Each 8-element vector lane keeps its own running pair, so the loop has no barrier.
    """
    tile = tl.arange(0, BLOCK // 8)[:, None] * 8 + tl.arange(0, 8)[None, :]
    peak = tl.full([BLOCK // 8], LOWEST, tl.float32)
    total = tl.zeros([BLOCK // 8], tl.float32)
    for at in tl.range(lo, hi, BLOCK, num_stages=STAGES):
        i = tl.multiple_of(at, 8) + tile
        v = tl.load(x + i, i < hi, NEG_INF, eviction_policy=EVICT).to(tl.float32)
        grown = tl.maximum(peak, tl.max(v, 1) * LOG2E)
        total = total * tl.exp2(peak - grown) + tl.sum(tl.exp2(v * LOG2E - grown[:, None]), 1)
        peak = grown
    top = tl.max(peak, 0)
    return top, tl.sum(total * tl.exp2(peak - top), 0)


@triton.jit
def softmax_two_pass(x: tl.tensor, out: tl.tensor, COLS: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """One program per long row. The second pass runs backwards, to find the row still in L2."""
    lo, hi, edge, on_edge = _row_span(tl.program_id(0), COLS)
    top, total = stream_stats(x, lo, hi, BLOCK, "evict_last", 1)
    if COLS % 8 != 0:
        rim = tl.load(x + edge, on_edge, NEG_INF).to(tl.float32) * LOG2E
        grown = tl.maximum(top, tl.max(rim, 0))
        total = total * tl.exp2(top - grown) + tl.sum(tl.exp2(rim - grown), 0)
        top = grown
        tl.store(out + edge, tl.exp2(rim - top) / total, on_edge)
    shift = top + tl.log2(total)
    steps: tl.constexpr = (COLS + BLOCK - 1) // BLOCK
    for step in range(steps):
        i = lo + (steps - 1 - step) * BLOCK + tl.arange(0, BLOCK)
        v = tl.load(x + i, i < hi, eviction_policy="evict_first").to(tl.float32)
        tl.store(out + i, tl.exp2(v * LOG2E - shift), i < hi, eviction_policy="evict_first")


@triton.jit
def softmax_split(
    x: tl.tensor,
    out: tl.tensor,
    partial: tl.tensor,
    arrived: tl.tensor,
    COLS: tl.constexpr,
    BLOCK: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """One read and one write of a long row, shared among neighbouring programs.

    Each holds a piece in registers, publishes its log-sum-exp and waits for the others. That
    relies on programs starting in order of id. `arrived` only grows, so it needs no reset.
    """
    pieces: tl.constexpr = (COLS + BLOCK - 1) // BLOCK
    row = tl.program_id(0) // pieces
    piece = tl.program_id(0) % pieces
    lo, hi, edge, on_edge = _row_span(row, COLS)
    i = lo + piece * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < hi, NEG_INF).to(tl.float32)
    if COLS % 8 != 0:
        rim = tl.load(x + edge, on_edge, NEG_INF).to(tl.float32) * LOG2E
    top = tl.maximum(tl.max(v, 0) * LOG2E, LOWEST)
    e = tl.exp2(v * LOG2E - top)
    tl.store(partial + row * SLOTS + piece, top + tl.log2(tl.sum(e, 0)))

    seen = tl.atomic_add(arrived + row, 1, sem="acq_rel") + 1
    goal = tl.cdiv(seen, pieces) * pieces
    while seen < goal:
        seen = tl.atomic_add(arrived + row, 0, sem="acquire")

    slot = tl.arange(0, SLOTS)
    parts = tl.load(partial + row * SLOTS + slot, slot < pieces, NEG_INF, volatile=True)
    peak = tl.max(parts, 0)
    if COLS % 8 != 0:
        peak = tl.maximum(peak, tl.max(rim, 0))
    total = tl.sum(tl.exp2(parts - peak), 0)
    if COLS % 8 != 0:
        total += tl.sum(tl.exp2(rim - peak), 0)
        tl.store(out + edge, tl.exp2(rim - peak) / total, on_edge & (piece == 0))
    tl.store(out + i, e * (tl.exp2(top - peak) / total), i < hi)


@triton.jit
def cross_entropy(
    logits: tl.tensor,
    target: tl.tensor,
    loss: tl.tensor,
    COLS: tl.constexpr,
    BLOCK: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    tl.static_assert(COLS % 8 == 0)
    row = tl.program_id(0)
    x = logits + row * COLS
    picked = tl.load(x + tl.load(target + row)).to(tl.float32)
    top, total = stream_stats(x, 0, COLS, BLOCK, "evict_first", STAGES)
    tl.store(loss + row, (top + tl.log2(total)) * LN2 - picked)


@triton.jit
def norm(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    eps: tl.tensor,
    COLS: tl.constexpr,
    ROWS: tl.constexpr,
    EVICT: tl.constexpr,
) -> None:
    """Layer norm, or RMS norm when `bias` is None."""
    col = tl.arange(0, COLS)[None, :]
    i = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * COLS + col
    v = tl.load(x + i, eviction_policy=EVICT).to(tl.float32)
    if bias is not None:
        v -= tl.sum(v, 1, keep_dims=True) * (1.0 / COLS)
    v *= tl.rsqrt(tl.sum(v * v, 1, keep_dims=True) * (1.0 / COLS) + eps)
    v *= tl.load(weight + col, eviction_policy="evict_last").to(tl.float32)
    if bias is not None:
        v += tl.load(bias + col, eviction_policy="evict_last").to(tl.float32)
    tl.store(out + i, v)


@triton.jit
def partial_sums(
    x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr, STEPS: tl.constexpr, STAGES: tl.constexpr = 1
) -> None:
    """out[p] is the sum of the p-th run of BLOCK * STEPS elements."""
    i = tl.program_id(0) * (BLOCK * STEPS) + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for step in tl.range(STEPS, num_stages=STAGES):
        total += tl.load(x + i + step * BLOCK)
    tl.store(out + tl.program_id(0), tl.sum(total, 0))


@triton.jit
def cumsum(x: tl.tensor, out: tl.tensor, COLS: tl.constexpr, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * COLS + tl.arange(0, BLOCK)
    carry = 0.0
    for at in tl.static_range(0, COLS, BLOCK):
        v = tl.load(x + i + at)
        tl.store(out + i + at, tl.cumsum(v, 0) + carry)
        carry += tl.sum(v, 0)


@triton.jit
def transpose(
    x: tl.tensor,
    out: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    BR: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    row = tl.program_id(0) * BR + tl.arange(0, BR)[:, None]
    col = tl.program_id(1) * BC + tl.arange(0, BC)[None, :]
    tl.store(out + col * ROWS + row, tl.load(x + row * COLS + col))


@triton.jit
def repack(
    x: tl.tensor, out: tl.tensor, COLS: tl.constexpr, PITCH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Copies packed rows to rows PITCH elements apart."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.program_id(1)
    v = tl.load(x + row * COLS + i, i < COLS, eviction_policy="evict_first")
    tl.store(out + row * PITCH + i, v, i < COLS)
