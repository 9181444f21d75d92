"""A language model's head and its loss: 4,096 tokens of 2,048 features, and 32,000 words."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import cross_entropy
from triton.tools.tensor_descriptor import TensorDescriptor

from problem import Problem, randn


@triton.jit
def log_sum_exp(X, W, Parts, M, V, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each token's log-sum-exp over one split of the vocabulary, through tensor descriptors."""
    row, split, splits = tl.program_id(0) * BM, tl.program_id(1), tl.num_programs(1)
    peak, total = tl.full([BM], float("-inf"), tl.float32), tl.zeros([BM], tl.float32)
    for word in range(split * BN, V, splits * BN):
        logits = tl.zeros([BM, BN], tl.float32)
        for k in range(0, K, BK):
            logits = tl.dot(X.load([row, k]), W.load([word, k]).T, logits)
        logits = tl.where((word + tl.arange(0, BN) < V)[None, :], logits, float("-inf"))
        raised = tl.maximum(peak, tl.max(logits, 1))
        total = total * tl.exp(peak - raised) + tl.sum(tl.exp(logits - raised[:, None]), 1)
        peak = raised
    rows = row + tl.arange(0, BM)
    tl.store(Parts + rows * splits + split, peak + tl.log(total), rows < M)


@triton.jit
def token_loss(X, W, Labels, Parts, Loss, K, D: tl.constexpr, SPLITS: tl.constexpr):
    """One token's loss: the log-sum-exp of its parts, less its label's logit."""
    token, cols = tl.program_id(0), tl.arange(0, D)
    features = tl.load(X + token * K + cols, cols < K, 0.0).to(tl.float32)
    weights = tl.load(W + tl.load(Labels + token) * K + cols, cols < K, 0.0).to(tl.float32)
    parts = tl.load(Parts + token * SPLITS + tl.arange(0, SPLITS))
    peak = tl.max(parts)
    tl.store(Loss + token, peak + tl.log(tl.sum(tl.exp(parts - peak))) - tl.sum(features * weights))


def problem(small: bool) -> Problem:
    tokens, words, width, splits = (136, 1100, 200, 2) if small else (4096, 32000, 2048, 8)
    x, w = randn(tokens, width), randn(words, width, scale=2 * width**-0.5)
    wide_labels = torch.randint(words, (tokens,))
    labels, parts, loss = wide_labels.int(), torch.empty(tokens, splits), torch.empty(tokens)

    def with_triton(bm: int, bn: int, warps: int, stages: int) -> None:
        descriptors = [
            TensorDescriptor.from_tensor(y, [rows, 64]) for y, rows in [(x, bm), (w, bn)]
        ]
        arguments = *descriptors, parts, tokens, words, width, bm, bn, 64
        log_sum_exp[(triton.cdiv(tokens, bm), splits)](
            *arguments, num_warps=warps, num_stages=stages
        )
        token_loss[(tokens,)](x, w, labels, parts, loss, width, 2048, splits)

    def with_cublas() -> dict[str, Tensor]:
        """Stores the logits, and widens them for the loss."""
        return {"loss": cross_entropy((x @ w.T).float(), wide_labels, reduction="none")}

    configs = [
        (128, 256, 8, 3),
        (128, 256, 8, 4),
        (128, 128, 8, 4),
        (128, 128, 4, 3),
        (64, 128, 4, 4),
    ]
    return Problem(
        inputs={"x": x, "w": w, "labels": labels},
        outputs={"loss": loss},
        expected={"loss": cross_entropy(x.float() @ w.float().T, wide_labels, reduction="none")},
        peers={
            "triton": [partial(with_triton, *config) for config in configs],
            "cublas": with_cublas,
        },
        scalars={"splits": splits},
        repeats=1,
        tolerance=1e-3,  # A loss is the logarithm of a sum, so a missing term moves it little.
    )


PROBLEMS = {"cut_cross_entropy": problem}
