"""The library's gradients of rows, beside Liger's, and its sampling from 256,000 logits."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from problem import Launch, Problem, randn

EPSILON = 1e-6


def named(names: list[str], tensors: tuple[Tensor, ...]) -> dict[str, Tensor]:
    return dict(zip(names, tensors, strict=True))


def norm_backward(small: bool, *, centred: bool, cols: int) -> Problem:
    rows, cols = (37, 200) if small else (8192, cols)
    x, d_out, weight, bias = randn(rows, cols), randn(rows, cols), randn(cols), randn(cols)
    leaves = [t.float().requires_grad_() for t in (x, weight, bias)[: 2 + centred]]
    norm = functional.layer_norm if centred else functional.rms_norm
    result = norm(leaves[0], [cols], *leaves[1:], eps=EPSILON)
    names = ["dx", "d_weight", "d_bias"][: len(leaves)]
    expected = named(names, torch.autograd.grad(result, leaves, d_out.float()))

    @cache
    def after_forward() -> Callable[[], tuple[Tensor, ...]]:
        from liger_kernel.ops import layer_norm, rms_norm

        if centred:
            _, _, mean, rstd, *_ = layer_norm.layer_norm_forward(x, weight, bias, EPSILON)
            return partial(layer_norm.layer_norm_backward, d_out, x, weight, bias, mean, rstd)
        _, _, rstd, block, warps, mode = rms_norm.rms_norm_forward(
            x, weight, EPSILON, 0.0, "llama", None
        )
        arguments = d_out, x, weight, rstd, 0.0, mode, block, warps, False, None
        return partial(rms_norm.rms_norm_backward, *arguments)

    return Problem(
        inputs={"x": x, "weight": weight, "d_out": d_out},
        outputs={name: torch.empty_like(value, dtype=x.dtype) for name, value in expected.items()},
        expected=expected,
        peers={"liger": lambda: named(names, after_forward()())},
        repeats=8,
    )


def add_rms_norm(small: bool) -> Problem:
    rows, cols = (37, 200) if small else (8192, 4096)
    x, residual, weight = randn(rows, cols), randn(rows, cols), randn(cols)
    total = (x + residual).float()

    def with_liger() -> dict[str, Tensor]:
        from liger_kernel.ops.fused_add_rms_norm import fused_add_rms_norm_forward

        results = fused_add_rms_norm_forward(x, residual, weight, EPSILON, 0.0, "llama")
        return named(["out", "residual"], results[:2])

    out = functional.rms_norm(total, [cols], weight.float(), EPSILON)
    return Problem(
        inputs={"x": x, "residual": residual, "weight": weight},
        outputs={"residual": residual, "out": torch.empty_like(x)},
        expected={"residual": total, "out": out},
        peers={"liger": with_liger},
        repeats=8,
    )


def swiglu_backward(small: bool) -> Problem:
    shape = (7, 1100) if small else (4096, 14336)
    gate, up, d_out = (randn(*shape) for _ in range(3))
    names, leaves = ["d_gate", "d_up"], [x.float().requires_grad_() for x in (gate, up)]
    gradients = torch.autograd.grad(functional.silu(leaves[0]) * leaves[1], leaves, d_out.float())
    overwritten = gate.clone(), up.clone()

    def with_liger() -> dict[str, Tensor]:
        from liger_kernel.ops import swiglu

        return named(names, swiglu.swiglu_backward(*overwritten, d_out))

    return Problem(
        inputs={"gate": gate, "up": up, "d_out": d_out},
        outputs={name: torch.empty_like(gate) for name in names},
        expected=named(names, gradients),
        peers={"liger": with_liger},
    )


def sample(small: bool, *, options: dict[str, float]) -> Problem:
    """One token has all the probability, so that every draw is known."""
    logits = randn(1, 5000 if small else 256_000, scale=2.0)
    logits[0, 4321] = 60
    peers: dict[str, Launch] = {}
    if options["temperature"] == 0:
        peers["torch"] = lambda: {"tokens": logits.argmax(1)}
    return Problem(
        inputs={"logits": logits},
        outputs={"tokens": torch.empty(1, dtype=torch.uint32)},
        expected={"tokens": logits.argmax(1)},
        peers=peers,
        scalars={"top_p": 1.0} | options,
        repeats=64,
        tolerance=0,
    )


PROBLEMS: dict[str, Callable[[bool], Problem]] = {
    "ops_rms_backward_4096": partial(norm_backward, centred=False, cols=4096),
    "ops_rms_backward_8192": partial(norm_backward, centred=False, cols=8192),
    "ops_layer_backward_4096": partial(norm_backward, centred=True, cols=4096),
    "ops_swiglu_backward": swiglu_backward,
    "ops_add_rms_norm": add_rms_norm,
    "ops_sample_greedy": partial(sample, options={"temperature": 0.0}),
    "ops_sample_top_k_p": partial(sample, options={"temperature": 0.7, "top_k": 50, "top_p": 0.9}),
}
