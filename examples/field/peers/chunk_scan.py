"""Mamba-2's chunk scan: 4 sequences of 4,096 with 64 heads of 64, and a state of 128."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from problem import Problem, randn

CHUNK = 256


@triton.jit
def chunk_scan(
    X,
    B,
    C,
    States,
    Out,
    Dt,
    A,
    T,
    H,
    P: tl.constexpr,
    CHUNK: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """The carried state's term, then the chunk's own. `CHUNK` must divide `T`."""
    start, head, batch = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    chunk, base = start // CHUNK, batch * T
    Dt += (batch * H + head) * T
    A += (batch * H + head) * T
    rows = start + tl.arange(0, BM)
    c_rows, a_rows = C.load([base + start, 0]), tl.load(A + rows)[:, None]
    state = States.load([((base // CHUNK + chunk) * H + head) * P, 0])
    acc = tl.dot(c_rows, state.T) * tl.exp(a_rows)
    for at in range(chunk * CHUNK, start + BM, BN):
        cols = at + tl.arange(0, BN)
        scores = tl.dot(c_rows, B.load([base + at, 0]).T)
        decay = tl.exp(a_rows - tl.load(A + cols)[None, :])
        weights = scores * decay * tl.load(Dt + cols)[None, :]
        weights = tl.where(cols[None, :] <= rows[:, None], weights, 0.0)
        acc = tl.dot(weights.to(tl.bfloat16), X.load([base + at, head * P]), acc)
    Out.store([base + start, head * P], acc.to(tl.bfloat16))


def reference(x: Tensor, b: Tensor, c: Tensor, dt: Tensor, a: Tensor, states: Tensor) -> Tensor:
    """The outputs of one sequence."""
    x, b, c = (tensor.float().unflatten(0, (-1, CHUNK)) for tensor in (x, b, c))
    dt, a = (tensor.unflatten(1, (-1, CHUNK)) for tensor in (dt, a))
    weights = (a[..., :, None] - a[..., None, :]).exp_().tril_()
    weights.mul_(c @ b.mT).mul_(dt[..., None, :])
    carried = torch.einsum("cin,chpn->cihp", c, states.float())
    own = torch.einsum("hcij,cjhp->cihp", weights, x)
    return (carried * a.exp().permute(1, 2, 0)[..., None] + own).flatten(0, 1)


def problem(small: bool) -> Problem:
    batch, length, heads = (2, 512, 2) if small else (4, 4096, 64)
    width, state_width = 64, 128
    x = randn(batch, length, heads, width)
    b, c = (randn(batch, length, state_width) for _ in range(2))
    dt = 0.001 + 0.1 * torch.rand(batch, heads, length)
    log_decays = -dt * torch.linspace(0.1, 4, heads)[:, None]
    a = log_decays.unflatten(2, (-1, CHUNK)).cumsum(3).flatten(2)
    states = randn(batch, length // CHUNK, heads, width, state_width, scale=0.5)
    inputs = {"x": x, "b": b, "c": c, "dt": dt, "a": a, "states": states}
    out = torch.empty_like(x)

    def with_triton(bm: int, bn: int, warps: int, stages: int) -> None:
        tiles = [
            (x.view(-1, heads * width), [bn, width]),
            (b.view(-1, state_width), [bn, state_width]),
            (c.view(-1, state_width), [bm, state_width]),
            (states.view(-1, state_width), [width, state_width]),
            (out.view(-1, heads * width), [bm, width]),
        ]
        descriptors = [TensorDescriptor.from_tensor(*tile) for tile in tiles]
        arguments = *descriptors, dt, a, length, heads, width, CHUNK, bm, bn
        chunk_scan[(length // bm, heads, batch)](*arguments, num_warps=warps, num_stages=stages)

    sequences = zip(*inputs.values(), strict=True)
    configs = [(128, 64, 8, 2), (128, 64, 4, 2), (64, 64, 4, 2), (64, 32, 4, 3)]
    return Problem(
        inputs=inputs,
        outputs={"out": out},
        expected={"out": torch.stack([reference(*sequence) for sequence in sequences])},
        peers={"triton": [partial(with_triton, *config) for config in configs]},
    )


PROBLEMS = {"mamba2_chunk_scan": problem}
