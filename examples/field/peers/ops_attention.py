"""The library's attention, beside cuDNN's and FlashInfer's.

Whole sequences are 4 of 4,096 tokens, with heads that add up to 2,048 features. Paged ones have 32
heads of 128, 8 for the keys, and shuffled pages of 16.
"""

import itertools
import math
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from peers.varlen import PAGE, paginate, reference, running_totals
from problem import Launch, Problem, randn


def plain(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    """The result and the log-sum-exp of one sequence, as `[position, head, feature]`."""
    scores = torch.einsum("qhd,khd->hqk", q, k) * q.shape[-1] ** -0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores[0], dtype=torch.bool).triu(1), -math.inf)
    return torch.einsum("hqk,khd->qhd", scores.softmax(-1), v), scores.logsumexp(-1)


def whole(small: bool, *, features: int, causal: bool, backward: bool) -> Problem:
    shape = (1, 150, 2, features) if small else (4, 4096, 2048 // features, features)
    q, k, v, d_out = (randn(*shape) for _ in range(4))
    out, dq, dk, dv = (torch.empty(shape) for _ in range(4))
    logs = torch.empty(shape[0], shape[2], shape[1])
    for batch, head in itertools.product(range(shape[0]), range(0, shape[2], 2)):
        part = batch, slice(None), slice(head, head + 2)
        query, key, value = (x[part].float().requires_grad_() for x in (q, k, v))
        result, log = plain(query, key, value, causal)
        out[part], logs[batch, head : head + 2] = result.detach(), log.detach()
        gradients = torch.autograd.grad(result, (query, key, value), d_out[part].float())
        dq[part], dk[part], dv[part] = gradients

    def with_cudnn(*tensors: Tensor) -> Tensor:
        query, key, value = (x.transpose(1, 2) for x in tensors)
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2)

    @cache
    def cudnn_forward() -> tuple[Tensor, list[Tensor]]:
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        return with_cudnn(*leaves), leaves

    def cudnn_backward() -> dict[str, Tensor]:
        result, leaves = cudnn_forward()  # Runs in the check, and so is not timed.
        gradients = torch.autograd.grad(result, leaves, d_out, retain_graph=True)
        return dict(zip(("dq", "dk", "dv"), gradients, strict=True))

    expected = {"dq": dq, "dk": dk, "dv": dv} if backward else {"out": out}
    saved = {"out": out.bfloat16(), "d_out": d_out, "logs": logs} if backward else {}
    return Problem(
        inputs={"q": q, "k": k, "v": v} | saved,
        outputs={name: torch.empty_like(q) for name in expected},
        expected=expected,
        peers={"cudnn": cudnn_backward if backward else lambda: {"out": with_cudnn(q, k, v)}},
        scalars={"causal": int(causal)},
        repeats=1 if backward else 2,
    )


def paged(small: bool, *, lengths: list[int], queries: int) -> Problem:
    heads, key_heads = (4, 2) if small else (32, 8)
    lengths = [150, 1, 77] if small else lengths
    own = [min(length, queries) for length in lengths]
    q = randn(sum(own), heads, 128)
    k, v = (randn(sum(lengths), key_heads, 128) for _ in range(2))
    sequences = zip(q.split(own), k.split(lengths), v.split(lengths), strict=True)
    expected = torch.cat([reference(*sequence, 128**-0.5) for sequence in sequences])
    counts = [-(-length // PAGE.value) for length in lengths]
    table = torch.randperm(len(lengths) * max(counts)).int().view(len(lengths), -1)
    k, v = (paginate(x, lengths, table).nan_to_num() for x in (k, v))

    def with_flashinfer(backend: str) -> Launch:
        @cache
        def planned() -> Callable[..., Tensor]:
            import flashinfer  # It compiles with nvcc, so only these problems need it.

            workspace = torch.zeros(256 << 20, dtype=torch.uint8)
            pages = torch.cat([row[:count] for row, count in zip(table, counts, strict=True)])
            last = torch.tensor([(length - 1) % PAGE.value + 1 for length in lengths]).int()
            plan = [running_totals(counts), pages, last, heads, key_heads, 128, PAGE.value]
            if backend == "cores":
                wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace)
            elif queries == 1:
                wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
                    workspace, use_tensor_cores=True, backend=backend
                )
            else:
                wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, backend=backend)
                plan.insert(0, running_totals(own))
            causal = {} if queries == 1 else {"causal": True}
            with torch.device("cpu"):
                wrapper.plan(*plan, q_data_type=q.dtype, **causal)
            return partial(wrapper.run, q, (k, v))

        return lambda: {"out": planned()()}

    backends = ("cores", "fa2") if queries == 1 else ("fa2", "fa3")
    numbers = {"pages": table, "lengths": torch.tensor(lengths), "offsets": running_totals(own)}
    return Problem(
        inputs={"q": q[None], "k": k, "v": v}
        | {name: x.int().view(torch.uint32) for name, x in numbers.items()},
        outputs={"out": torch.empty_like(q)[None]},
        expected={"out": expected},
        peers={f"flashinfer_{backend}": with_flashinfer(backend) for backend in backends},
        scalars={"causal": 1, "longest": max(own)},
        repeats=8 if queries == 1 else 2,
    )


PREFILLED = [500, 4000, 1237, 2900, 777, 3511, 2048, 1613]
PROBLEMS: dict[str, Callable[[bool], Problem]] = {
    **{
        f"ops_backward_d{features}{'_causal' * causal}": partial(
            whole, features=features, causal=causal, backward=True
        )
        for features in (64, 128)
        for causal in (False, True)
    },
    "ops_attention_d128": partial(whole, features=128, causal=True, backward=False),
    "ops_paged_prefill": partial(paged, lengths=PREFILLED, queries=4096),
    "ops_paged_chunked": partial(paged, lengths=PREFILLED, queries=512),
    "ops_decode_64x4096": partial(paged, lengths=[4096 - 61 * i for i in range(64)], queries=1),
    "ops_decode_1x32768": partial(paged, lengths=[32768], queries=1),
}
