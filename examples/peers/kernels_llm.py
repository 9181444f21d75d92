"""Triton kernels that serve and train language models. A model's sizes are compiled in."""

import triton
import triton.language as tl

from kernels_memory import LN2, LOG2E, LOWEST, NEG_INF, stream_stats


@triton.jit
def rope(
    qkv: tl.tensor,
    positions: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    ALL: tl.constexpr,
    TURNED: tl.constexpr,
    HALF: tl.constexpr,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    """Turns the first TURNED of each token's ALL heads. WIDTH is HALF, up to a power of two."""
    token = tl.program_id(1)
    head = tl.program_id(0) * HEADS + tl.arange(0, HEADS)[:, None]
    i = tl.arange(0, WIDTH)[None, :]
    front = qkv + (token * ALL + head) * (2 * HALF) + i
    inside = (head < TURNED) & (i < HALF)
    a = tl.load(front, inside).to(tl.float32)
    b = tl.load(front + HALF, inside).to(tl.float32)
    angle = tl.load(positions + token) * HALF + i
    c = tl.load(cos + angle, i < HALF)
    s = tl.load(sin + angle, i < HALF)
    tl.store(front, a * c - b * s, inside)
    tl.store(front + HALF, b * c + a * s, inside)


@triton.jit
def cross_entropy_gradient(
    logits: tl.tensor,
    labels: tl.tensor,
    weights: tl.tensor,
    losses: tl.tensor,
    ignored: tl.tensor,
    scale: tl.tensor,
    COLS: tl.constexpr,
    BLOCK: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """One program per row. The second pass runs backwards, to find the row still in L2."""
    row = tl.program_id(0)
    x = logits + row.to(tl.int64) * COLS
    label = tl.load(labels + row)
    if label == ignored:
        for at in range(0, COLS, BLOCK):
            i = at + tl.arange(0, BLOCK)
            tl.store(x + i, 0.0, i < COLS, eviction_policy="evict_first")
        tl.store(losses + row, 0.0)
        return
    picked = tl.load(x + label).to(tl.float32)
    weight = scale if weights is None else scale * tl.load(weights + label)
    top, total = stream_stats(x, 0, COLS, BLOCK, "evict_last", STAGES)
    steps: tl.constexpr = (COLS + BLOCK - 1) // BLOCK
    for step in range(steps):
        i = (steps - 1 - step) * BLOCK + tl.arange(0, BLOCK)
        v = tl.load(x + i, i < COLS, eviction_policy="evict_first").to(tl.float32)
        share = tl.exp2(v * LOG2E - top) * (weight / total)
        tl.store(x + i, share, i < COLS, eviction_policy="evict_first")
    surprise = top + tl.log2(total) - picked * LOG2E
    tl.debug_barrier()  # another thread has stored the label's element
    tl.store(x + label, weight * (tl.exp2(-surprise) - 1.0))
    tl.store(losses + row, weight * surprise * LN2)


@triton.jit
def paged_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    pages: tl.tensor,
    lengths: tl.tensor,
    parts: tl.tensor,
    log_totals: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    scale: tl.tensor,
    KEY_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """The GROUP queries of one key head against `share` tokens. A part with none writes nothing."""
    head, sequence, part = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    end = tl.minimum(tl.load(lengths + sequence), (part + 1) * share)
    if part * share >= end:
        return
    member, d = tl.arange(0, 16), tl.arange(0, D)[None, :]
    row = (sequence * KEY_HEADS + head) * GROUP + member
    query = tl.load(q + row[:, None] * D + d, member[:, None] < GROUP, 0.0)
    peak, total = tl.full([16], LOWEST, tl.float32), tl.zeros([16], tl.float32)
    acc = tl.zeros([16, D], tl.float32)
    for at in range(part * share, end, BN):
        token = at + tl.arange(0, BN)
        page = tl.load(pages + sequence * width + token // PAGE, token < end, 0)
        cached = ((page * PAGE + token % PAGE) * KEY_HEADS + head)[:, None].to(tl.int64) * D + d
        scores = tl.dot(query, tl.load(k + cached, token[:, None] < end, 0.0).T)
        scores = tl.where(token[None, :] < end, scores * (scale * LOG2E), NEG_INF)
        grown = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - grown[:, None]), tl.exp2(peak - grown)
        peak, total = grown, total * decay + tl.sum(weights, 1)
        values = tl.load(v + cached, token[:, None] < end, 0.0)
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
    slot = row * tl.num_programs(2) + part
    tl.store(parts + slot[:, None] * D + d, acc / total[:, None], member[:, None] < GROUP)
    tl.store(log_totals + slot, peak + tl.log2(total), member < GROUP)


@triton.jit
def merge_attention(
    parts: tl.tensor,
    log_totals: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    share: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    PARTS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    row, part = tl.program_id(0), tl.arange(0, PARTS)[:, None]
    d = tl.program_id(1) * COLS + tl.arange(0, COLS)
    written = part * share < tl.load(lengths + row // HEADS)
    values = tl.load(parts + (row * PARTS + part) * D + d[None, :], written, 0.0)
    logs = tl.load(log_totals + row * PARTS + part, written, LOWEST)
    weights = tl.exp2(logs - tl.max(logs))
    tl.store(out + row * D + d, tl.sum(values * weights, 0) / tl.sum(weights))


@triton.jit
def expert_linear(
    x: tl.tensor,
    w: tl.tensor,
    routes: tl.tensor,
    experts: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    TOP: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TMA: tl.constexpr = False,
) -> None:
    """A padded block of routes against BN outputs of its expert. With TMA, `w` is a descriptor."""
    tl.static_assert(N % BN == 0 and K % BK == 0)
    col, block = tl.program_id(0) * BN, tl.program_id(1)
    first = tl.load(experts + block) * N + col
    route = tl.load(routes + block * BM + tl.arange(0, BM))[:, None]
    j, k = tl.arange(0, BN)[None, :], tl.arange(0, BK)
    x += route // TOP * K + k[None, :]
    acc = tl.zeros([BM, BN], tl.float32)
    for at in range(0, K, BK):
        right = w.load([first, at]).T if TMA else tl.load(w + (first + j) * K + k[:, None] + at)
        acc = tl.dot(tl.load(x + at, route < count, 0.0), right, acc)
    tl.store(out + route * N + col + j, acc, route < count)


@triton.jit
def matmul_int4(
    x: tl.tensor,
    packed: tl.tensor,
    scales: tl.tensor,
    zero_points: tl.tensor,
    parts: tl.tensor,
    m: tl.tensor,
    share: tl.tensor,
    N: tl.constexpr,
    GROUPS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SWAP: tl.constexpr = True,
    ROWS: tl.constexpr = 64,
) -> None:
    """`share` groups of 128 along K. SWAP makes the weights the operand that stays in registers.

    A group has 64 ROWS of bytes, or 16 of words.
    """
    tl.static_assert(N % BN == 0)
    part, col = tl.program_id(1), tl.program_id(0) * BN + tl.arange(0, BN)
    i, j = tl.arange(0, BM)[None, :], col[:, None]
    x += i * (GROUPS * 128) + tl.arange(0, 128)[:, None]
    packed += tl.arange(0, ROWS)[None, :] * N + j
    acc = tl.zeros([BN, BM] if SWAP else [BM, BN], tl.float32)
    for group in range(part * share, tl.minimum(GROUPS, (part + 1) * share)):
        bits = tl.load(packed + group * ROWS * N).to(tl.int32)
        scale = tl.load(scales + group * N + col)[:, None]
        zero = tl.load(zero_points + group * N + col)[:, None]
        # The halves get the bits of 1024 + q, which spares a conversion.
        if ROWS == 64:
            pairs = (bits * 0x1001) & 0x000F000F | 0x64006400
            halves = tl.join(pairs.to(tl.int16), (pairs >> 16).to(tl.int16))
        else:
            halves = (bits[:, :, None] >> tl.arange(0, 8) * 4 & 15 | 0x6400).to(tl.int16)
        w = (halves.reshape(BN, 128).to(tl.float16, bitcast=True) - (zero + 1024.0)) * scale
        inputs = tl.load(x + group * 128, i < m, 0.0)
        acc = tl.dot(w, inputs, acc) if SWAP else tl.dot(inputs.T, w.T, acc)
    tl.store(parts + (part * m + i) * N + j, acc if SWAP else acc.T, i < m)


@triton.jit
def merge_parts(
    parts: tl.tensor, out: tl.tensor, n: tl.tensor, PARTS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for part in tl.static_range(PARTS):
        total += tl.load(parts + part * n + i, i < n)
    tl.store(out + i, total, i < n)


@triton.jit
def _flip_negative(bits: tl.tensor) -> tl.tensor:
    """Maps a float's bits to an integer of the same order, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def _keys(x: tl.tensor, col: tl.tensor) -> tl.tensor:
    """Integers that order elements by value and then by position, which is in the low half."""
    v = tl.load(x + col)
    ordinal = _flip_negative((v.to(tl.float32) + 0.0).to(tl.int32, bitcast=True))
    if v.dtype == tl.bfloat16:
        return (ordinal | 0xFFFF) ^ col
    else:
        return (ordinal.to(tl.int64) << 32 | 0xFFFFFFFF) ^ col


@triton.jit
def top_k(
    x: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    COLS: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each run of K packed keys in a block is sorted, and merged with that run's best so far."""
    tl.static_assert(COLS % BLOCK == 0 and COLS <= 65536)
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    runs: tl.constexpr = ROWS * BLOCK // K
    best = tl.sort(_keys(x + row * COLS, col).reshape(runs, K), descending=True)
    for at in range(BLOCK, COLS, BLOCK):
        fresh = tl.sort(_keys(x + row * COLS, at + col).reshape(runs, K))
        best = tl.bitonic_merge(tl.maximum(best, fresh), descending=True)
    if BLOCK > K:
        best = tl.topk(best.reshape(ROWS, BLOCK), K)
    if values.dtype.element_ty == tl.bfloat16:
        bits = _flip_negative(best) & -0x10000
    else:
        bits = _flip_negative((best >> 32).to(tl.int32))
    slot = row * K + tl.arange(0, K)[None, :]
    tl.store(values + slot, bits.to(tl.float32, bitcast=True))
    tl.store(indices + slot, ~best & 0xFFFF)
