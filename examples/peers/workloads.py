"""The workloads: inputs, float64 reference, work counted, and every candidate of every peer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.tools.tensor_descriptor import TensorDescriptor

import kernels_memory as memory
import kernels_tensor as tensor

F32, F16, BF16, FP8 = torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn
TOLERANCE = {F32: 1e-5, F16: 1e-3, BF16: 5e-3}
EPS = 1e-5

Config = dict[str, Any]


@dataclass(frozen=True)
class Device:
    """Makes tensors. On "meta" they hold no data, which is enough to compile against."""

    kind: str
    multiprocessors: int

    def empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.kind)

    def normal(self, *shape: int, dtype: torch.dtype, std: float = 1.0) -> Tensor:
        if self.kind == "meta":
            return self.empty(*shape, dtype=dtype)
        return self.empty(*shape, dtype=F32).normal_(std=std).to(dtype)

    def integers(self, count: int, below: int, dtype: torch.dtype) -> Tensor:
        values = self.empty(count, dtype=dtype)
        return values if self.kind == "meta" else values.random_(below)


class Launch:
    """A Triton kernel bound to its grid and arguments."""

    def __init__(self, kernel: Any, grid: tuple[int, ...], *args: Any, **config: Any) -> None:
        self.kernel, self.grid, self.args, self.config = kernel, grid, args, config

    def __call__(self) -> None:
        self.kernel[self.grid](*self.args, **self.config)

    def compile(self) -> Any:
        return self.kernel.run(*self.args, grid=self.grid, warmup=True, **self.config)


@dataclass(frozen=True)
class Candidate:
    """One configuration of a peer. `run` returns the result."""

    peer: str
    config: str
    run: Callable[[], Tensor]
    launches: tuple[Launch, ...] = ()


@dataclass
class Problem:
    """`work` is the fewest bytes moved (unit GB/s) or the operations done (unit TFLOP/s)."""

    out: Tensor
    reference: Callable[[], Tensor]
    work: float
    unit: str = "GB/s"
    tolerance: float | None = None
    candidates: list[Candidate] = field(default_factory=list)

    def vendor(self, peer: str, run: Callable[[], Tensor], config: str = "") -> None:
        self.candidates.append(Candidate(peer, config, run))

    def triton(self, peer: str, *launches: Launch) -> None:
        def run() -> Tensor:
            for launch in launches:
                launch()
            return self.out

        config = "; ".join(
            " ".join(f"{key}={value}" for key, value in launch.config.items())
            for launch in launches
        )
        self.candidates.append(Candidate(peer, config, run, launches))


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


def tile(bm: int, bn: int, bk: int, warps: int, stages: int, **extra: Any) -> Config:
    return {"BM": bm, "BN": bn, "BK": bk, "num_warps": warps, "num_stages": stages, **extra}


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


def descriptor(x: Tensor, block: list[int]) -> TensorDescriptor:
    """Views a tensor as evenly spaced rows of its last dimension."""
    width = x.shape[-1]
    return TensorDescriptor(x, [x.numel() // width, width], [x.stride(-2), 1], block)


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
    product.offer(p, tiles)

    if dtype == FP8:
        one = torch.ones((), device=dev.kind)
        for peer, fast in [("cublas", True), ("cublas_promoted", False)]:
            p.vendor(
                peer,
                partial(
                    torch._scaled_mm, a[0], right[0], one, one, out_dtype=BF16, use_fast_accum=fast
                ),
            )
        for config in [tile(128, 128, 128, 8, 4), tile(64, 128, 128, 4, 4)]:
            p.triton("triton_promoted", product.launch("tma", {**config, "PROMOTE": 128}))
        return p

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


WORKLOADS: dict[str, Callable[[Device], Problem]] = {
    "copy": lambda d: copy(d, 1 << 28),
    "add_relu_f32_100000000": lambda d: add_relu(d, 100_000_000),
    "add_relu_f32_100000003": lambda d: add_relu(d, 100_000_003),
    "silu_mul_bf16_8192x14336": lambda d: silu_mul(d, 8192, 14336, BF16),
    "softmax_f32_4096x4096": lambda d: softmax(d, 4096, 4096, F32),
    "softmax_f16_8192x1000": lambda d: softmax(d, 8192, 1000, F16),
    "softmax_bf16_4096x50257": lambda d: softmax(d, 4096, 50257, BF16),
    "softmax_bf16_1024x131072": lambda d: softmax(d, 1024, 131072, BF16),
    "rmsnorm_bf16_16384x4096": lambda d: norm(d, 16384, 4096, BF16, centred=False),
    "layernorm_f16_16384x8192": lambda d: norm(d, 16384, 8192, F16, centred=True),
    "cross_entropy_bf16_4096x128256": lambda d: cross_entropy(d, 4096, 128256, BF16),
    "sum_f32_268435456": lambda d: total(d, 1 << 28),
    "cumsum_f32_8192x8192": lambda d: cumsum(d, 8192, 8192),
    "transpose_f32_8192x8192": lambda d: transpose(d, 8192, 8192),
    "matmul_bf16_1024": lambda d: matmul(d, 1024, 1024, 1024, BF16, Tiles(SMALL, SMALL)),
    "matmul_bf16_4096": lambda d: matmul(d, 4096, 4096, 4096, BF16, large_tiles(64)),
    "matmul_bf16_8192": lambda d: matmul(d, 8192, 8192, 8192, BF16, large_tiles(64)),
    "matmul_bf16_4000x4104x4072": lambda d: matmul(d, 4000, 4104, 4072, BF16, large_tiles(64)),
    "linear_gelu_bf16_8192x14336x4096": lambda d: linear_gelu(d, 8192, 14336, 4096, BF16),
    "skinny_linear_bf16_16x14336x4096": lambda d: matmul(
        d, 16, 14336, 4096, BF16, Tiles(SKINNY, SKINNY), b_nk=True
    ),
    "matmul_tf32_4096": lambda d: matmul(d, 4096, 4096, 4096, F32, TF32_KN),
    "matmul_tf32_4096_nk": lambda d: matmul(d, 4096, 4096, 4096, F32, TF32_NK, b_nk=True),
    "matmul_fp8_8192": lambda d: matmul(d, 8192, 8192, 8192, FP8, large_tiles(128), b_nk=True),
    "batched_matmul_f16_64x1024": lambda d: matmul(
        d, 1024, 1024, 1024, F16, large_tiles(64), batch=64
    ),
    "attention_bf16_d128": lambda d: attention(d, 4, 32, 4096, 128, BF16, causal=False),
    "attention_bf16_d64": lambda d: attention(d, 4, 32, 4096, 64, BF16, causal=False),
    "attention_bf16_d128_causal": lambda d: attention(d, 4, 32, 4096, 128, BF16, causal=True),
}
