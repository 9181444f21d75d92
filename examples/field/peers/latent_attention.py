"""DeepSeek-V2's latent attention, decoding: 64 sequences of 3,072 to 4,096 with 128 heads."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from peers.online_softmax import LOG2_E, softmax_step
from problem import Problem, randn

LATENT, ROTARY = 512, 64


@triton.jit
def latent_attention(
    QLatent,
    QRotary,
    Latent,
    Rotary,
    Out,
    Lengths,
    scale,
    H,
    S,
    LATENT: tl.constexpr,
    BH: tl.constexpr,
    BN: tl.constexpr,
):
    """Every head attends to one cache, through tensor descriptors. `BH` must divide `H`."""
    batch = tl.program_id(1)
    head = batch * H + tl.program_id(0) * BH
    q_latent, q_rotary = QLatent.load([head, 0]), QRotary.load([head, LATENT])
    length = tl.load(Lengths + batch)
    peak, total = tl.full([BH], float("-inf"), tl.float32), tl.zeros([BH], tl.float32)
    acc = tl.zeros([BH, LATENT], tl.float32)
    for at in range(0, length, BN):
        latent, rotary = Latent.load([batch * S + at, 0]), Rotary.load([batch * S + at, LATENT])
        scores = tl.dot(q_rotary, rotary.T, tl.dot(q_latent, latent.T)) * (scale * LOG2_E)
        scores = tl.where((at + tl.arange(0, BN) < length)[None, :], scores, float("-inf"))
        peak, total, acc = softmax_step(scores, latent, peak, total, acc)
    Out.store([head, 0], (acc / total[:, None]).to(tl.bfloat16))


def attend(q: Tensor, cache: Tensor, bias: Tensor, scale: float) -> Tensor:
    return torch.baddbmm(bias, q, cache.mT, alpha=scale).softmax(-1) @ cache[..., :LATENT]


def problem(small: bool) -> Problem:
    batch, heads, capacity = (2, 128, 200) if small else (64, 128, 4096)
    q, cache = randn(batch, heads, LATENT + ROTARY), randn(batch, capacity, LATENT + ROTARY)
    lengths = torch.randint(capacity * 3 // 4, capacity + 1, (batch,), dtype=torch.int32)
    out, scale = torch.empty(batch, heads, LATENT, dtype=torch.bfloat16), q.shape[2] ** -0.5
    filled = torch.arange(capacity) < lengths[:, None, None]
    bias = torch.where(filled, 0.0, -torch.inf).to(torch.bfloat16)

    def with_triton(bh: int, bn: int, warps: int, stages: int) -> None:
        tiles = [
            (x, [rows, cols]) for x, rows in [(q, bh), (cache, bn)] for cols in (LATENT, ROTARY)
        ]
        descriptors = [
            TensorDescriptor.from_tensor(x.flatten(0, 1), shape)
            for x, shape in [*tiles, (out, [bh, LATENT])]
        ]
        arguments = *descriptors, lengths, scale, heads, capacity, LATENT, bh, bn
        latent_attention[(heads // bh, batch)](*arguments, num_warps=warps, num_stages=stages)

    def with_cublas() -> dict[str, Tensor]:
        """Two batched products over the whole cache, with a softmax between them."""
        return {"out": attend(q, cache, bias, scale)}

    configs = [(64, 64, 8, 2), (64, 32, 8, 3), (32, 64, 8, 2), (32, 32, 4, 2)]
    return Problem(
        inputs={"q": q, "cache": cache, "lengths": lengths},
        outputs={"out": out},
        expected={"out": attend(q.float(), cache.float(), bias.float(), scale)},
        peers={
            "triton": [partial(with_triton, *config) for config in configs],
            "cublas": with_cublas,
        },
        scalars={"scale": scale},
    )


PROBLEMS = {"mla_decode": problem}
