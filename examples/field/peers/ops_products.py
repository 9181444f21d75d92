"""The library's products and its convolution, beside cuBLAS, PyTorch's 4-bit product and cuDNN.

With few rows, reading the weights is the cost, so launches take turns with copies of them that add
up to 200 MB, and L2 does not hold them. An id ends with the rows, the outputs and the inputs.
"""

import itertools
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

from problem import Problem, randn

COLD_BYTES = 200_000_000
GROUP = 128


def copies_of(size: int, small: bool) -> int:
    return 1 if small else -(-COLD_BYTES // size)


def linear(small: bool, *, m: int, n: int, k: int) -> Problem:
    """With many rows it has a bias and GELU."""
    is_large = m > 1024
    m, n, k = (min(m, 150), 72, 136) if small else (m, n, k)
    x, w, bias = randn(m, k), randn(n, k, scale=k**-0.5), randn(n)
    copies = w.expand(1 if is_large else copies_of(w.nbytes, small), n, k).contiguous()
    out, weights = torch.empty(m, n, dtype=x.dtype), itertools.cycle(copies)
    expected = x.float() @ w.float().T

    def with_cublas() -> dict[str, Tensor]:
        if is_large:
            return {"out": torch._addmm_activation(bias, x, w.T, use_gelu=True)}
        return {"out": torch.mm(x, next(weights).T, out=out)}

    if is_large:
        expected = torch.nn.functional.gelu(expected + bias, approximate="tanh")
    return Problem(
        inputs={"x": x, "w": copies} | ({"bias": bias} if is_large else {}),
        outputs={"out": out},
        expected={"out": expected},
        peers={"cublas": with_cublas},
        repeats=2 if is_large else 8 * len(copies),
    )


def words_of(nibbles: Tensor) -> Tensor:
    """Packs each eight along the last axis."""
    return (nibbles.unflatten(-1, (-1, 8)) << torch.arange(0, 32, 4)).sum(-1).int()


def int4(small: bool, *, m: int, n: int, k: int) -> Problem:
    n, k = (72, 384) if small else (n, k)
    x, scales = randn(m, k), (0.01 + 0.01 * torch.rand(n, k // GROUP)).bfloat16()
    codes, zeros = torch.randint(16, (n, k)), torch.randint(6, 10, scales.shape)
    w = (codes.unflatten(1, (-1, GROUP)) - zeros[..., None]) * scales[..., None].float()
    copies = copies_of(n * k // 2, small)

    @cache
    def packed() -> tuple["itertools.cycle[Tensor]", Tensor]:
        pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8)
        weights = [torch._convert_weight_to_int4pack(pairs, 8) for _ in range(copies)]
        offsets = ((8 - zeros) * scales.float()).bfloat16()
        return itertools.cycle(weights), torch.stack([scales.T, offsets.T], -1).contiguous()

    def with_torch() -> dict[str, Tensor]:
        weights, scales_and_offsets = packed()
        return {"out": torch._weight_int4pack_mm(x, next(weights), GROUP, scales_and_offsets)}

    tensors = {"qweight": words_of(codes).T, "qzeros": words_of(zeros.T), "scales": scales.T}
    return Problem(
        inputs={"x": x} | tensors,
        outputs={"out": torch.empty(m, n, dtype=x.dtype)},
        expected={"out": x.float() @ w.flatten(1).T},
        peers={"int4pack": with_torch},
        scalars={"copies": copies},
        repeats=8 * copies,
    )


def gguf_vector(small: bool, *, name: str, n: int, halves: list[int]) -> Problem:
    """One row. The peer only copies half as many bytes, so it moves as many."""
    import gguf

    (n, k), kind = (128, 512) if small else (n, 8192), gguf.GGMLQuantizationType[name]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = torch.randint(256, (128, k // length, size), dtype=torch.uint8)
    for at in halves:
        scales = randn(128, k // length, 1, scale=1e-3, dtype=torch.float16)
        blocks[..., at : at + 2] = scales.view(torch.uint8)
    w = torch.tensor(gguf.dequantize(blocks.flatten(1).cpu().numpy(), kind))
    x, data = randn(1, k), blocks.repeat(n // 128, 1, 1)
    expected = (x.float() @ w.T).repeat(1, n // 128)
    copies = copies_of(data.nbytes, small)
    places = itertools.cycle(torch.empty(copies, 2, data.nbytes // 2, dtype=torch.uint8))

    def copy() -> dict[str, Tensor]:
        source, target = next(places)
        target.copy_(source)
        return {"out": expected}

    return Problem(
        inputs={"x": x, "bytes": data},
        outputs={"out": torch.empty(1, n, dtype=x.dtype)},
        expected={"out": expected},
        peers={"copy": copy},
        scalars={"copies": copies},
        repeats=8 * copies,
    )


def conv(small: bool, *, images: int, side: int, c: int, k: int, taps: int, stride: int) -> Problem:
    """A layer of ResNet-50, with its batch norm and ReLU. cuDNN gets the scale in its weights."""
    images, side, c, k = (min(images, 32), 3, 40, 24) if small else (images, side, c, k)
    x, w = randn(images, side, side, c), randn(k, taps, taps, c, scale=(c * taps * taps) ** -0.5)
    scale, bias = 1 + 0.2 * torch.randn(k), randn(k)
    x_nchw, folded = x.permute(0, 3, 1, 2), (w * scale.view(-1, 1, 1, 1)).permute(0, 3, 1, 2)
    steps, rounded = ((stride, stride), (taps // 2, taps // 2)), folded.bfloat16()
    expected = torch.conv2d(x_nchw.float(), folded, bias.float(), *steps).relu().permute(0, 2, 3, 1)

    def with_cudnn() -> dict[str, Tensor]:
        torch.backends.cudnn.benchmark = True
        result = torch.cudnn_convolution_relu(x_nchw, rounded, bias, *steps, (1, 1), 1)
        return {"out": result.permute(0, 2, 3, 1)}

    return Problem(
        inputs={"x": x, "w": w, "scale": scale, "bias": bias.float()},
        outputs={"out": torch.empty(expected.shape, dtype=x.dtype)},
        expected={"out": expected},
        peers={"cudnn": with_cudnn},
        scalars={"stride": stride},
        repeats=20,
    )


FEW_ROWS = [(1, 11008, 4096), (16, 11008, 4096), (1, 4096, 14336)]
PROBLEMS: dict[str, Callable[[bool], Problem]] = {
    **{
        f"ops_linear_{m}x{n}x{k}": partial(linear, m=m, n=n, k=k)
        for m, n, k in [*FEW_ROWS, (32, 4096, 4096), (4096, 14336, 4096)]
    },
    **{f"ops_int4_{m}x{n}x{k}": partial(int4, m=m, n=n, k=k) for m, n, k in FEW_ROWS},
    "ops_gguf_q8_0": partial(gguf_vector, name="Q8_0", n=14336, halves=[0]),
    "ops_gguf_q4_0": partial(gguf_vector, name="Q4_0", n=28672, halves=[0]),
    "ops_gguf_q4_k": partial(gguf_vector, name="Q4_K", n=28672, halves=[0, 2]),
    "ops_gguf_q6_k": partial(gguf_vector, name="Q6_K", n=28672, halves=[208]),
    **{
        f"ops_conv_{images}x{side}_{c}_{k}_{taps}x{taps}{'_s2' * (stride - 1)}": partial(
            conv, images=images, side=side, c=c, k=k, taps=taps, stride=stride
        )
        for images, side, c, k, taps, stride in [
            (64, 56, 64, 64, 3, 1),
            (64, 28, 128, 128, 3, 1),
            (64, 14, 256, 256, 3, 1),
            (64, 28, 256, 256, 3, 2),
            (64, 14, 1024, 256, 1, 1),
            (8, 14, 256, 256, 3, 1),
        ]
    },
}
