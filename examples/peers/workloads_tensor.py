"""Workloads for the tensor cores: matrix products and attention."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import kernels_memory as memory
import kernels_tensor as tensor
from problem import BF16, F32, FP8, Config, Device, Launch, Problem, descriptor, tile
from workloads_memory import transposing


@dataclass(frozen=True)
class Tiles:
    """The configurations tried for each style of matrix product kernel."""

    pointer: list[Config] = field(default_factory=list)
    tma: list[Config] = field(default_factory=list)
    persistent: list[Config] = field(default_factory=list)
    specialized: list[Config] = field(default_factory=list)


def large_tiles(bk: int) -> Tiles:
    """`bk` elements are 128 bytes, one swizzled row of shared memory."""
    return Tiles(
        pointer=[
            tile(128, 256, bk, 8, 3),
            tile(128, 256, bk, 8, 4),
            tile(256, 128, bk, 8, 4),
            tile(128, 128, bk, 4, 3),
        ],
        tma=[
            tile(128, 256, bk, 8, 4),
            tile(128, 256, bk, 8, 4, BAND=16),
            tile(256, 128, bk, 8, 4),
            tile(128, 128, bk, 4, 3),
        ],
        persistent=[
            tile(128, 256, bk, 8, 3),
            tile(128, 256, bk, 8, 3, BAND=16),
            tile(128, 256, bk, 8, 4, HALVES=True),
            tile(128, 256, bk, 8, 4, HALVES=True, BAND=16),
            tile(256, 128, bk, 8, 3),
            tile(256, 128, bk, 8, 4, HALVES=True),
            tile(128, 128, bk, 4, 5),
        ],
        specialized=[tile(128, 256, bk, 4, 3), tile(128, 256, bk, 4, 3, BAND=16)],
    )


SMALL = [
    tile(128, 64, 64, 4, 6),
    tile(64, 128, 64, 4, 6),
    tile(64, 128, 128, 4, 4),
    tile(128, 64, 128, 8, 4),
    tile(128, 64, 64, 8, 6),
    tile(64, 64, 64, 4, 6),
    tile(128, 128, 64, 8, 5),
]
SKINNY = [
    tile(16, 32, 256, 2, 4),
    tile(16, 32, 128, 2, 6),
    tile(16, 64, 128, 4, 5),
    tile(16, 64, 256, 4, 3),
    tile(16, 128, 128, 4, 6),
    tile(16, 64, 128, 4, 5, SWAP=True),
    tile(16, 64, 256, 4, 3, SWAP=True),
    tile(16, 128, 128, 4, 6, SWAP=True),
]
REPACKED = [
    ("tma", tile(128, 256, 64, 8, 4)),
    ("tma", tile(256, 128, 64, 8, 4)),
    ("persistent", tile(256, 128, 64, 8, 3)),
    ("persistent", tile(256, 128, 64, 8, 4, HALVES=True)),
]
# Hopper reads tf32 operands from shared memory only when K is contiguous, which a KxN B is not.
TF32_KN = Tiles(
    pointer=[
        tile(256, 128, 32, 8, 3),
        tile(256, 64, 32, 8, 3),
        tile(256, 128, 32, 8, 3, SWAP=True),
        tile(256, 64, 32, 4, 3, SWAP=True),
    ],
    tma=[
        tile(256, 64, 32, 8, 3),
        tile(256, 128, 32, 8, 3, SWAP=True),
        tile(256, 64, 32, 4, 3, SWAP=True),
    ],
)
# A promoted product needs a second accumulator, which leaves larger tiles no registers.
PROMOTED = [
    tile(128, 128, 128, 8, 4, PROMOTE=128),
    tile(128, 128, 128, 8, 6, PROMOTE=128),
    tile(64, 128, 128, 4, 4, PROMOTE=128),
    tile(256, 128, 128, 16, 4, PROMOTE=128),
]
FP8_NK = Tiles(tma=PROMOTED, persistent=PROMOTED[:3])
TF32_NK = Tiles(
    pointer=[tile(128, 256, 32, 8, 4), tile(256, 128, 32, 8, 4), tile(128, 128, 32, 4, 3)],
    persistent=[
        tile(128, 256, 32, 8, 3, HALVES=True),
        tile(256, 128, 32, 8, 3, HALVES=True),
        tile(128, 128, 32, 4, 4),
        tile(128, 128, 32, 4, 6, HALVES=True),
    ],
)


@dataclass(frozen=True)
class Product:
    """c = a times b over [batch, rows, columns] tensors, and the launches that compute it."""

    dev: Device
    a: Tensor
    b: Tensor
    c: Tensor
    b_nk: bool
    bias: Tensor | None = None

    def launch(self, style: str, config: Config) -> Launch:
        (batch, m, k), n = self.a.shape, self.c.shape[2]
        bm, bn, bk = config["BM"], config["BN"], config["BK"]
        tiles = batch * triton.cdiv(m, bm) * triton.cdiv(n, bn)
        programs = tiles if style in ("pointer", "tma") else min(tiles, self.dev.multiprocessors)
        operands, shape = (self.a, self.b, self.c), (self.bias, m, n, k, self.b_nk)
        if style == "pointer":
            return Launch(tensor.matmul_pointer, (tiles,), *operands, *shape, **config)
        if style == "specialized":
            return Launch(
                tensor.matmul_specialized,
                (programs,),
                *operands,
                *shape,
                batch,
                tiles,
                programs,
                **config,
            )
        blocks = (
            [bm, bk],
            [bn, bk] if self.b_nk else [bk, bn],
            [bm, bn // 2 if config.get("HALVES") else bn],
        )
        return Launch(
            tensor.matmul_tma,
            (programs,),
            *map(descriptor, operands, blocks),
            *shape,
            tiles,
            programs,
            **config,
        )

    def offer(self, p: Problem, tiles: Tiles) -> None:
        for style, configs in vars(tiles).items():
            for config in configs:
                p.triton(f"triton_{style}", self.launch(style, config))


def through(library: str, run: Callable[[], Tensor]) -> Tensor:
    select = torch.backends.cuda.preferred_blas_library
    before = select()
    select(library)
    try:
        return run()
    finally:
        select(before)


def aligned(dev: Device, x: Tensor) -> tuple[Tensor, Launch]:
    """A home for `x` whose rows start on multiples of 64 elements, and the launch that fills it."""
    _, rows, cols = x.shape
    pitch = triton.cdiv(cols, 64) * 64
    home = dev.empty(1, rows, pitch, dtype=x.dtype)[..., :cols]
    grid = (triton.cdiv(cols, 2048), rows)
    return home, Launch(memory.repack, grid, x, home, cols, pitch, BLOCK=2048)


def matmul(
    dev: Device,
    m: int,
    n: int,
    k: int,
    dtype: torch.dtype,
    tiles: Tiles,
    batch: int = 1,
    b_nk: bool = False,
) -> Problem:
    a = dev.normal(batch, m, k, dtype=dtype)
    b = dev.normal(batch, *((n, k) if b_nk else (k, n)), dtype=dtype)
    out = dev.empty(batch, m, n, dtype=BF16 if dtype == FP8 else dtype)
    right = b.mT if b_nk else b
    p = Problem(
        out,
        lambda: a.double() @ right.double(),
        2 * batch * m * n * k,
        "TFLOP/s",
        {F32: 2e-3, FP8: 2e-2}.get(dtype),
    )
    if m <= 16:
        p.work, p.unit = a.nbytes + b.nbytes + out.nbytes, "GB/s"
    product = Product(dev, a, b, out, b_nk)

    if dtype == FP8:  # every peer promotes its sums to f32, as tile-kernel's `dot` does
        one = torch.ones((), device=dev.kind)
        p.vendor(
            "cublas",
            partial(
                torch._scaled_mm, a[0], right[0], one, one, out_dtype=BF16, use_fast_accum=False
            ),
        )
        product.offer(p, tiles)
        return p

    product.offer(p, tiles)
    operands = (a, right, out) if batch > 1 else (a[0], right[0], out[0])
    call = partial(torch.matmul, *operands[:2], out=operands[2])
    for library in ["cublas", "cublaslt"]:
        p.vendor("cublas", partial(through, library, call), library)
    if dtype == F32 and not b_nk:
        turned = dev.empty(1, n, k, dtype=dtype)
        turn = transposing(b[0], turned[0], 64, 64, 8)
        for style, configs in vars(TF32_NK).items():
            for config in configs:
                p.triton(
                    f"triton_transposed_{style}",
                    turn,
                    Product(dev, a, turned, out, True).launch(style, config),
                )
    if k % 64 and n % 64:  # rows that straddle cache lines may be worth copying first
        (wide_a, fill_a), (wide_b, fill_b) = aligned(dev, a), aligned(dev, b)
        for peer, fills, inputs in [
            ("triton_repacked_a", [fill_a], (wide_a, b)),
            ("triton_repacked_b", [fill_b], (a, wide_b)),
            ("triton_repacked_ab", [fill_a, fill_b], (wide_a, wide_b)),
        ]:
            for style, config in REPACKED:
                p.triton(peer, *fills, Product(dev, *inputs, out, b_nk).launch(style, config))
    return p


def linear_gelu(dev: Device, m: int, n: int, k: int, dtype: torch.dtype) -> Problem:
    x, w = dev.normal(1, m, k, dtype=dtype), dev.normal(1, n, k, dtype=dtype, std=1 / math.sqrt(k))
    bias, out = dev.normal(n, dtype=dtype), dev.empty(1, m, n, dtype=dtype)

    def unfused(to: torch.dtype) -> Tensor:
        return F.gelu(F.linear(x[0].to(to), w[0].to(to), bias.to(to)), approximate="tanh")

    p = Problem(out, partial(unfused, torch.float64), 2 * m * n * k, "TFLOP/s")
    p.vendor("cublas_fused", lambda: torch._addmm_activation(bias, x[0], w[0].T, use_gelu=True))
    p.vendor("cublas_unfused", partial(unfused, dtype))
    Product(dev, x, w, out, True, bias).offer(p, large_tiles(64))
    return p


def attention(
    dev: Device, batch: int, heads: int, seq: int, dim: int, dtype: torch.dtype, causal: bool
) -> Problem:
    q, k, v = (dev.normal(batch, heads, seq, dim, dtype=dtype) for _ in range(3))
    out = dev.empty(batch, heads, seq, dim, dtype=dtype)

    def reference() -> Tensor:
        mask = torch.full((seq, seq), -math.inf if causal else 0.0, device=dev.kind).triu(1)
        results = [
            (qh.double() @ kh.double().T / math.sqrt(dim) + mask).softmax(1) @ vh.double()
            for qh, kh, vh in zip(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), strict=True)
        ]
        return torch.stack(results).view(out.shape)

    def sdpa(backend: SDPBackend) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def offer(peer: str, bm: int, bn: int, warps: int, stages: int, **extra: Any) -> None:
        operands: Any = (q, k, v, out)
        if "SPECIALIZE" not in extra:
            operands = map(descriptor, operands, ([bm, dim], [bn, dim], [bn, dim], [bm, dim]))
        kernel = tensor.attention_skewed if peer == "triton_skewed" else tensor.attention
        p.triton(
            peer,
            Launch(
                kernel,
                (seq // bm, batch * heads),
                *operands,
                batch * heads,
                seq,
                dim,
                causal,
                BM=bm,
                BN=bn,
                num_warps=warps,
                num_stages=stages,
                **extra,
            ),
        )

    p = Problem(out, reference, (2 if causal else 4) * batch * heads * seq * seq * dim, "TFLOP/s")
    p.vendor("cudnn", partial(sdpa, SDPBackend.CUDNN_ATTENTION))
    p.vendor("flash_sdpa", partial(sdpa, SDPBackend.FLASH_ATTENTION))
    for shape in [
        (128, 128, 8, 2),
        (128, 128, 8, 3),
        (128, 64, 8, 3),
        (128, 64, 4, 2),
        (64, 64, 4, 2),
        (64, 64, 4, 3),
        (64, 128, 4, 2),
        (256, 64, 8, 3),
        (256, 64, 16, 3),
    ]:
        offer("triton_tma", *shape)
    offer("triton_tma", 128, 64, 8, 2, maxnreg=128)
    for shape in [(128, 128, 8, 3), (128, 64, 8, 4), (64, 64, 4, 3)]:
        offer("triton_skewed", *shape)
    if dim == 64:
        for shape in [(64, 128, 4, 2), (64, 128, 4, 3), (128, 64, 4, 3)]:
            offer("triton_skewed", *shape)
        for shape in [(128, 64, 4, 3), (64, 128, 4, 3), (128, 128, 4, 2)]:
            offer("triton_tma", *shape)
        offer("triton_tma", 128, 128, 8, 2, maxnreg=128)
    # Two stages only: with three, Triton 3.6.0's specialized build of this kernel returns NaN.
    offer("triton_specialized", 128, 128, 4, 2, SPECIALIZE=True)
    return p
