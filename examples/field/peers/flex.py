"""Changes to causal attention beside FlexAttention: 2 sequences of 8,192 with 16 heads of 128."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

from problem import Problem, randn

CAP = 50.0
# FlexAttention's own choice, and then our tiles, by its threads' loads and by TMA.
LARGE_TILES = {"BLOCK_M": 128, "BLOCK_N": 128, "num_warps": 8, "num_stages": 2}
CONFIGS: list[dict[str, int]] = [{}, LARGE_TILES, LARGE_TILES | {"USE_TMA": True}]


def approximate_tanh(x: Tensor) -> Tensor:
    """Compiles to one exponential and a reciprocal, which is quicker than `torch.tanh`."""
    return 2 * torch.sigmoid(2 * x) - 1


def problem(change: str, small: bool) -> Problem:
    batch, heads, length, reach = (1, 2, 300, 150) if small else (2, 16, 8192, 1024)
    q, k, v = (randn(batch, heads, length, 128) for _ in range(3))
    positions = torch.arange(length)
    cuts = (torch.tensor([0, 0.07, 0.3, 0.34, 0.61, 0.75, 0.9]) * length).long()
    starts = cuts[torch.bucketize(positions, cuts, right=True) - 1].int()

    def score_mod(score: Tensor, _batch: Tensor, head: Tensor, row: Tensor, col: Tensor) -> Tensor:
        if change == "alibi":
            return score + torch.exp2(-8.0 * (head + 1) / heads) * (col - row)
        return CAP * approximate_tanh(score / CAP) if change == "soft_cap" else score

    def mask_mod(_batch: Tensor, _head: Tensor, row: Tensor, col: Tensor) -> Tensor:
        if change == "window":
            return (col <= row) & (row - col < reach)
        return (col <= row) & (col >= starts[row]) if change == "documents" else col <= row

    def reference(sequence: int, head: int) -> Tensor:
        place = torch.tensor(sequence), torch.tensor(head), positions[:, None], positions
        products = q[sequence, head].float() @ k[sequence, head].float().T
        scores = score_mod(products * 128**-0.5, *place).masked_fill_(~mask_mod(*place), -torch.inf)
        return scores.softmax(-1) @ v[sequence, head].float()

    @cache
    def prepare() -> tuple[Callable[..., object], BlockMask]:
        mask = create_block_mask(mask_mod, None, None, length, length)
        return torch.compile(flex_attention, fullgraph=True, dynamic=False), mask

    def with_flex(options: dict[str, int]) -> dict[str, object]:
        flex, mask = prepare()
        return {"out": flex(q, k, v, score_mod, mask, kernel_options=options)}

    expected = [reference(sequence, head) for sequence in range(batch) for head in range(heads)]
    return Problem(
        inputs={"q": q, "k": k, "v": v, "starts": starts},
        outputs={"out": torch.empty_like(q)},
        expected={"out": torch.stack(expected)},
        peers={"flex": [partial(with_flex, options) for options in CONFIGS]},
        scalars={"reach": reach},
        repeats=2,
    )


PROBLEMS = {
    f"flex_{change}": partial(problem, change)
    for change in ["alibi", "soft_cap", "window", "documents"]
}
