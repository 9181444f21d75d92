"""Block-sparse causal attention: 2 sequences of 8,192 with 16 heads of 128.

Each block of 64 queries attends to 16 to 32 blocks of keys: its own, and earlier ones at random.
"""

from functools import cache, partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from triton.tools.tensor_descriptor import TensorDescriptor

from peers.online_softmax import LOG2_E, softmax_step
from problem import Launch, Problem, randn

BLOCK = 64


@triton.jit
def block_sparse(Q, K, V, Out, Counts, Lists, scale, S, D: tl.constexpr, BLOCK: tl.constexpr):
    """Flash attention over a list of blocks, through descriptors. `BLOCK` must divide `S`."""
    base, start = tl.program_id(1) * S, tl.program_id(0) * BLOCK
    block = (base + start) // BLOCK
    q, rows = Q.load([base + start, 0]), start + tl.arange(0, BLOCK)
    peak, total = tl.full([BLOCK], float("-inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    acc = tl.zeros([BLOCK, D], tl.float32)
    for entry in range(tl.load(Counts + block)):
        at = tl.load(Lists + block * (S // BLOCK) + entry) * BLOCK
        scores = tl.dot(q, K.load([base + at, 0]).T) * (scale * LOG2_E)
        visible = (at + tl.arange(0, BLOCK))[None, :] <= rows[:, None]
        scores = tl.where(visible, scores, float("-inf"))
        peak, total, acc = softmax_step(scores, V.load([base + at, 0]), peak, total, acc)
    Out.store([base + start, 0], (acc / total[:, None]).to(tl.bfloat16))


def choose_blocks(batch: int, heads: int, blocks: int, most: int) -> Tensor:
    """A mask over [batch, head, query block, key block]."""
    priorities = torch.rand(batch, heads, blocks, blocks).tril() + torch.eye(blocks)
    ranks = priorities.argsort(descending=True).argsort()
    return (ranks < torch.randint(most // 2, most + 1, (batch, heads, blocks, 1))).tril()


def reference(q: Tensor, k: Tensor, v: Tensor, chosen: Tensor) -> Tensor:
    """The outputs of one head."""
    visible = chosen.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1).tril_()
    scores = (q.float() * q.shape[1] ** -0.5 @ k.float().T).masked_fill_(~visible, -torch.inf)
    return scores.softmax(-1) @ v.float()


def problem(small: bool) -> Problem:
    batch, heads, length, most = (2, 2, 384, 4) if small else (2, 16, 8192, 32)
    width, blocks = 128, length // BLOCK
    q, k, v = (randn(batch, heads, length, width) for _ in range(3))
    out, scale = torch.empty_like(q), width**-0.5
    chosen = choose_blocks(batch, heads, blocks, most)
    counts, lists = chosen.sum(-1).int(), chosen.int().argsort(descending=True, stable=True).int()

    def with_triton(warps: int, stages: int) -> None:
        descriptors = [
            TensorDescriptor.from_tensor(x.view(-1, width), [BLOCK, width]) for x in (q, k, v, out)
        ]
        arguments = *descriptors, counts, lists, scale, length, width, BLOCK
        block_sparse[(blocks, batch * heads)](*arguments, num_warps=warps, num_stages=stages)

    @cache
    def compile_flex() -> Launch:
        """FlexAttention masks only the diagonal block, which is the last of each list."""
        diagonal = torch.arange(blocks, dtype=torch.int32)[:, None].expand_as(lists).contiguous()
        mask = BlockMask.from_kv_blocks(
            kv_num_blocks=torch.ones_like(counts),
            kv_indices=diagonal,
            full_kv_num_blocks=counts - 1,
            full_kv_indices=lists,
            BLOCK_SIZE=BLOCK,
            mask_mod=lambda _batch, _head, row, col: col <= row,
        )
        options = {"BLOCK_M": BLOCK, "BLOCK_N": BLOCK, "num_warps": 4}
        flex = torch.compile(flex_attention, fullgraph=True)
        return lambda: {"out": flex(q, k, v, block_mask=mask, kernel_options=options)}

    each_head = zip(*(x.flatten(0, 1) for x in (q, k, v, chosen)), strict=True)
    configs = [(4, 2), (4, 3), (4, 4), (8, 3)]
    return Problem(
        inputs={"q": q, "k": k, "v": v, "counts": counts, "lists": lists},
        outputs={"out": out},
        expected={"out": torch.stack([reference(*head) for head in each_head])},
        peers={
            "triton": [partial(with_triton, *config) for config in configs],
            "flex": lambda: compile_flex()(),
        },
        scalars={"scale": scale},
        repeats=2,
    )


PROBLEMS = {"block_sparse_attention": problem}
