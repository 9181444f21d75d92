"""Triton kernels for the tensor cores. Shapes are compile-time constants throughout.

Matrix products take A as [BATCH * M, K] and B as [BATCH * K, N], or [BATCH * N, K] with B_NK.
A `bias` other than None adds the bias and applies tanh GELU. SWAP computes the transposed
product, which makes B the operand that Hopper can feed from registers.
"""

import triton
import triton.language as tl


@triton.jit
def _locate(
    tile: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BAND: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """(batch, first row, first column) of a tile. Tiles sweep bands of BAND tile rows, for L2."""
    down: tl.constexpr = (M + BM - 1) // BM
    across: tl.constexpr = (N + BN - 1) // BN
    within = tile % (down * across)
    band_top = within // (BAND * across) * BAND
    rank = within % (BAND * across)
    height = BAND if down % BAND == 0 else tl.minimum(BAND, down - band_top)
    return tile // (down * across), (band_top + rank % height) * BM, rank // height * BN


@triton.jit
def _epilogue(acc: tl.tensor, bias: tl.tensor, col: tl.tensor, N: tl.constexpr) -> tl.tensor:
    if bias is not None:
        j = col + tl.arange(0, acc.shape[1])
        acc += tl.load(bias + j, j < N).to(tl.float32)[None, :]
        inner = acc * (0.7978845608028654 + 0.035677408136300125 * acc * acc)
        tanh = tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [inner], tl.float32, is_pure=True, pack=1
        )
        half = 0.5 * acc
        acc = half * tanh + half
    return acc


@triton.jit
def matmul_pointer(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    bias: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    B_NK: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BAND: tl.constexpr = 8,
    SWAP: tl.constexpr = False,
) -> None:
    """One tile per program, loaded through pointers."""
    batch, row, col = _locate(tl.program_id(0), M, N, BM, BN, BAND)
    i = row + tl.arange(0, BM)[:, None]
    j = col + tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    # Rows and columns past the edge wrap round, so the loads need a mask along K only.
    a += batch * (M * K) + (i if M % BM == 0 else i % M) * K + k[None, :]
    wrapped = j if N % BN == 0 else j % N
    b += batch * (K * N) + (wrapped * K + k[:, None] if B_NK else k[:, None] * N + wrapped)
    acc = tl.zeros([BN, BM] if SWAP else [BM, BN], tl.float32)
    for at in range(0, K, BK):
        if K % BK == 0:
            left = tl.load(a)
            right = tl.load(b)
        else:
            left = tl.load(a, k[None, :] < K - at, 0.0)
            right = tl.load(b, k[:, None] < K - at, 0.0)
        acc = tl.dot(right.T, left.T, acc) if SWAP else tl.dot(left, right, acc)
        a += BK
        b += BK if B_NK else BK * N
    result = _epilogue(acc.T if SWAP else acc, bias, col, N)
    tl.store(c + batch * (M * N) + i * N + j, result, (i < M) & (j < N))


@triton.jit
def _descriptor_tile(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    bias: tl.tensor,
    tile: tl.tensor,
    out_tile: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    B_NK: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BAND: tl.constexpr,
    SWAP: tl.constexpr,
    HALVES: tl.constexpr,
    PROMOTE: tl.constexpr,
) -> None:
    batch, row, col = _locate(tile, M, N, BM, BN, BAND)
    acc = tl.zeros([BN, BM] if SWAP else [BM, BN], tl.float32)
    for step in range((K + BK - 1) // BK):
        left = a.load([batch * M + row, step * BK])
        if B_NK:
            right = b.load([batch * N + col, step * BK]).T
        else:
            right = b.load([batch * K + step * BK, col])
        if SWAP:
            acc = tl.dot(right.T, left.T, acc)
        else:
            acc = tl.dot(left, right, acc, max_num_imprecise_acc=PROMOTE)
    result = acc.T if SWAP else acc
    batch, row, col = _locate(out_tile, M, N, BM, BN, BAND)
    if HALVES:
        west, east = result.reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
        c.store([batch * M + row, col], _epilogue(west, bias, col, N).to(c.dtype))
        col += BN // 2
        c.store([batch * M + row, col], _epilogue(east, bias, col, N).to(c.dtype))
    else:
        c.store([batch * M + row, col], _epilogue(result, bias, col, N).to(c.dtype))


@triton.jit
def matmul_tma(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    bias: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    B_NK: tl.constexpr,
    TILES: tl.constexpr,
    PROGRAMS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BAND: tl.constexpr = 8,
    SWAP: tl.constexpr = False,
    HALVES: tl.constexpr = False,
    PROMOTE: tl.constexpr = None,
) -> None:
    """Host-built TMA descriptors; persistent when there are fewer programs than tiles.

    The flattened loop loads the next tile during this tile's epilogue. HALVES stores a tile in
    two pieces, freeing shared memory for one more stage. PROMOTE is how many fp8 products the
    tensor core may sum before they move to a true f32 accumulator (None: all of them).
    """
    first = tl.program_id(0)
    if PROGRAMS == TILES:
        _descriptor_tile(
            a, b, c, bias, first, first, M, N, K, B_NK, BM, BN, BK, BAND, SWAP, HALVES, PROMOTE
        )
    else:
        # A counter of its own keeps the store's coordinates out of the load pipeline.
        stored = first
        for tile in tl.range(first, TILES, PROGRAMS, flatten=True):
            _descriptor_tile(
                a, b, c, bias, tile, stored, M, N, K, B_NK, BM, BN, BK, BAND, SWAP, HALVES, PROMOTE
            )
            stored += PROGRAMS


@triton.jit
def matmul_specialized(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    bias: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    B_NK: tl.constexpr,
    BATCH: tl.constexpr,
    TILES: tl.constexpr,
    PROGRAMS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BAND: tl.constexpr = 8,
) -> None:
    """Persistent, with producer and consumer warps. On Hopper that needs device descriptors."""
    a_tiles = tl.make_tensor_descriptor(a, [BATCH * M, K], [K, 1], [BM, BK])
    if B_NK:
        b_tiles = tl.make_tensor_descriptor(b, [BATCH * N, K], [K, 1], [BN, BK])
    else:
        b_tiles = tl.make_tensor_descriptor(b, [BATCH * K, N], [N, 1], [BK, BN])
    c_tiles = tl.make_tensor_descriptor(c, [BATCH * M, N], [N, 1], [BM, BN])
    for tile in tl.range(tl.program_id(0), TILES, PROGRAMS, warp_specialize=True):
        _descriptor_tile(
            a_tiles,
            b_tiles,
            c_tiles,
            bias,
            tile,
            tile,
            M,
            N,
            K,
            B_NK,
            BM,
            BN,
            BK,
            BAND,
            False,
            False,
            None,
        )


@triton.jit
def _hide_future(scores: tl.tensor, row: tl.tensor, col: tl.tensor) -> tl.tensor:
    i = row + tl.arange(0, scores.shape[0])[:, None]
    j = col + tl.arange(0, scores.shape[1])[None, :]
    return tl.where(i >= j, scores, float("-inf"))


@triton.jit
def _weigh(
    scores: tl.tensor, peak: tl.tensor, total: tl.tensor, SCALE: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """One step of the running softmax, in base 2: (weights, decay of the past, peak, total)."""
    grown = tl.maximum(peak, tl.max(scores, 1) * SCALE)
    weights = tl.exp2(scores * SCALE - grown[:, None])
    decay = tl.exp2(peak - grown)
    return weights, decay, grown, total * decay + tl.sum(weights, 1)


@triton.jit
def _attend(
    acc: tl.tensor,
    peak: tl.tensor,
    total: tl.tensor,
    queries: tl.tensor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    head: tl.tensor,
    row: tl.tensor,
    lo: tl.tensor,
    hi: tl.tensor,
    SCALE: tl.constexpr,
    BN: tl.constexpr,
    MASKED: tl.constexpr,
    SPECIALIZE: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Folds in keys [lo, hi)."""
    for at in tl.range(lo, hi, BN, warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, k.load([head + at, 0]).T)
        if MASKED:
            scores = _hide_future(scores, row, at)
        weights, decay, peak, total = _weigh(scores, peak, total, SCALE)
        acc *= decay[:, None]
        acc = tl.dot(weights.to(v.dtype), v.load([head + at, 0]), acc)
    return acc, peak, total


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    HEADS: tl.constexpr,
    SEQ: tl.constexpr,
    DIM: tl.constexpr,
    CAUSAL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SPECIALIZE: tl.constexpr = False,
) -> None:
    """Flash attention over [HEADS * SEQ, DIM]: descriptors in, or pointers with SPECIALIZE."""
    if SPECIALIZE:
        q = tl.make_tensor_descriptor(q, [HEADS * SEQ, DIM], [DIM, 1], [BM, DIM])
        k = tl.make_tensor_descriptor(k, [HEADS * SEQ, DIM], [DIM, 1], [BN, DIM])
        v = tl.make_tensor_descriptor(v, [HEADS * SEQ, DIM], [DIM, 1], [BN, DIM])
        out = tl.make_tensor_descriptor(out, [HEADS * SEQ, DIM], [DIM, 1], [BM, DIM])
    scale: tl.constexpr = 1.4426950408889634 / DIM**0.5
    head = tl.program_id(1) * SEQ
    row = SEQ - BM - tl.program_id(0) * BM  # the longest causal rows start first
    queries = q.load([head + row, 0])
    acc = tl.zeros([BM, DIM], tl.float32)
    peak = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    if not CAUSAL:
        acc, peak, total = _attend(
            acc, peak, total, queries, k, v, head, row, 0, SEQ, scale, BN, False, SPECIALIZE
        )
    elif SPECIALIZE:  # takes a single loop, so every step is masked
        acc, peak, total = _attend(
            acc, peak, total, queries, k, v, head, row, 0, row + BM, scale, BN, True, True
        )
    else:
        diagonal = row // BN * BN
        acc, peak, total = _attend(
            acc, peak, total, queries, k, v, head, row, 0, diagonal, scale, BN, False, False
        )
        acc, peak, total = _attend(
            acc, peak, total, queries, k, v, head, row, diagonal, row + BM, scale, BN, True, False
        )
    out.store([head + row, 0], (acc * (1.0 / total)[:, None]).to(out.dtype))


@triton.jit
def attention_skewed(
    q: tl.tensor_descriptor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    HEADS: tl.constexpr,
    SEQ: tl.constexpr,
    DIM: tl.constexpr,
    CAUSAL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """Flash attention in which the product with V lags one step, to run under the next softmax.

    The lagging weights cross iterations as f32: any narrower, Triton moves them to shared memory.
    """
    scale: tl.constexpr = 1.4426950408889634 / DIM**0.5
    head = tl.program_id(1) * SEQ
    row = SEQ - BM - tl.program_id(0) * BM
    end = tl.cdiv(row + BM, BN) * BN if CAUSAL else SEQ
    queries = q.load([head + row, 0])
    acc = tl.zeros([BM, DIM], tl.float32)
    weights = tl.zeros([BM, BN], tl.float32)
    peak = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    decay = tl.zeros([BM], tl.float32)
    for at in range(0, end, BN):
        lagging = weights.to(v.dtype)
        scores = tl.dot(queries, k.load([head + at, 0]).T)
        if CAUSAL and at + BN > row:
            scores = _hide_future(scores, row, at)
        acc = tl.dot(lagging, v.load([head + max(at - BN, 0), 0]), acc * decay[:, None])
        weights, decay, peak, total = _weigh(scores, peak, total, scale)
    acc = tl.dot(weights.to(v.dtype), v.load([head + end - BN, 0]), acc * decay[:, None])
    out.store([head + row, 0], (acc * (1.0 / total)[:, None]).to(out.dtype))
