"""Workloads that serve and train language models."""

import math

import torch
import triton
from torch import Tensor

import kernels_llm as llm
from problem import BF16, F16, F32, Config, Device, Launch, Problem, descriptor, tile
from timing import relative_error

I32 = torch.int32
POSITIONS = 512
IGNORED = -100
HEADS, KEY_HEADS, FEATURES, PAGE = 32, 8, 128, 16
EXPERTS, TOP = 64, 8
GROUP = 128


def rope(dev: Device, tokens: int, query_heads: int, key_heads: int, dim: int) -> Problem:
    turned, heads, half = query_heads + key_heads, query_heads + 2 * key_heads, dim // 2
    x, out = dev.normal(tokens, heads, dim, dtype=BF16), dev.empty(tokens, heads, dim, dtype=BF16)
    positions = dev.upload(torch.arange(tokens, dtype=I32) * 7 % POSITIONS)
    angles = torch.arange(POSITIONS)[:, None] * 1e4 ** -(torch.arange(half).double() / half)
    cos, sin = dev.upload(angles.cos().float()), dev.upload(angles.sin().float())

    def reference() -> Tensor:
        wanted, angle = x.double(), dev.upload(angles)[positions][:, None]
        a, b = wanted[:, :turned].chunk(2, 2)
        pieces = [a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()]
        wanted[:, :turned] = torch.cat(pieces, 2)
        return wanted

    p = Problem(out, reference, 2 * tokens * turned * dim * x.element_size(), initial=x)
    arguments = (out, positions, cos, sin, heads, turned, half, triton.next_power_of_2(half))
    for per, warps in [(8, 1), (8, 2), (16, 2), (32, 4), (64, 4), (64, 8)]:
        grid = (triton.cdiv(turned, per), tokens)
        p.triton("triton", Launch(llm.rope, grid, *arguments, HEADS=per, num_warps=warps))
    return p


def cross_entropy_gradient(dev: Device, rows: int, cols: int) -> Problem:
    x, out = dev.normal(rows, cols, dtype=BF16, std=4.0), dev.empty(rows, cols, dtype=BF16)
    weights, losses = dev.normal(cols, dtype=F32), dev.empty(rows, dtype=F32)
    host_labels = torch.randint(cols, (rows,))
    host_labels[1::16] = IGNORED
    labels, picks = dev.upload(host_labels), dev.upload(host_labels.clamp(min=0)[:, None])
    wanted_losses = dev.empty(rows, 1, dtype=torch.float64)

    def reference() -> Tensor:
        factors = weights[picks].double() * (labels != IGNORED)[:, None] / rows
        logs = x.double().log_softmax(1)
        wanted_losses.copy_(-logs.gather(1, picks) * factors)
        return logs.exp_().scatter_add_(1, picks, -torch.ones_like(factors)).mul_(factors)

    def are_losses_right() -> bool:
        error = relative_error(losses, wanted_losses[:, 0])
        losses.fill_(math.nan)
        return error <= 1e-5

    work = (rows + int((host_labels != IGNORED).sum())) * cols * x.element_size()
    p = Problem(out, reference, work, initial=x, is_rest_right=are_losses_right)
    arguments = (out, labels, weights, losses, IGNORED, 1 / rows, cols)
    for block, warps, stages in [
        (16384, 32, 1),
        (65536, 16, 1),
        (32768, 32, 1),
        (65536, 32, 1),
        (16384, 32, 3),
        (32768, 32, 3),
    ]:
        config = {"BLOCK": block, "STAGES": stages, "num_warps": warps}
        p.triton("triton", Launch(llm.cross_entropy_gradient, (rows,), *arguments, **config))
    return p


def paged_attention(dev: Device, batch: int, longest: int, splits: list[int]) -> Problem:
    host_lengths = [0 if i % 8 == 7 else longest - i * 1237 % longest for i in range(batch)]
    counts = [triton.cdiv(length, PAGE) for length in host_lengths]
    owned = torch.randperm(sum(counts), dtype=I32).split(counts)
    pages = dev.upload(torch.nn.utils.rnn.pad_sequence(list(owned), batch_first=True))
    lengths = dev.upload(torch.tensor(host_lengths, dtype=I32))
    k, v = (dev.normal(sum(counts), PAGE, KEY_HEADS, FEATURES, dtype=BF16) for _ in range(2))
    shape, scale = (batch, KEY_HEADS, HEADS // KEY_HEADS, FEATURES), FEATURES**-0.5
    q, out = dev.normal(*shape, dtype=BF16), dev.empty(*shape, dtype=BF16)

    def attend(i: int) -> Tensor:
        keys, values = (c[pages[i]].flatten(0, 1)[: host_lengths[i]].double() for c in (k, v))
        return (q[i].double() @ keys.permute(1, 2, 0) * scale).softmax(2) @ values.transpose(0, 1)

    work = 2 * sum(host_lengths) * KEY_HEADS * FEATURES * k.element_size()
    p = Problem(out, lambda: torch.stack([attend(i) for i in range(batch)]), work)
    for count in splits:
        share, cols = triton.cdiv(longest, count), min(FEATURES, 1024 // count)
        scratch = [dev.empty(batch * HEADS, count, width, dtype=F32) for width in (FEATURES, 1)]
        arguments = (q, k, v, pages, lengths, *scratch, max(counts), share, scale, *shape[1:], PAGE)
        merged = (*scratch, lengths, out, share, HEADS, FEATURES)
        merge = Launch(
            llm.merge_attention, (batch * HEADS, FEATURES // cols), *merged, PARTS=count, COLS=cols
        )
        for bn, warps, stages in [(64, 4, 3), (64, 4, 5), (128, 4, 3), (32, 2, 5), (32, 1, 3)]:
            config = {"BN": bn, "num_warps": warps, "num_stages": stages}
            split = Launch(llm.paged_attention, (KEY_HEADS, batch, count), *arguments, **config)
            p.triton("triton", split, merge)
    return p


FEW_ROUTES = [
    tile(16, 64, 128, 4, 4),
    tile(16, 128, 128, 4, 3),
    tile(16, 64, 256, 4, 3),
    tile(16, 64, 128, 4, 4, TMA=True),
    tile(64, 128, 64, 4, 4, TMA=True),
]
MANY_ROUTES = [
    tile(128, 256, 64, 8, 3),
    tile(128, 256, 64, 8, 4),
    tile(128, 128, 64, 4, 3),
    tile(64, 256, 64, 4, 4, TMA=True),
    tile(128, 256, 64, 8, 4, TMA=True),
    tile(128, 128, 64, 4, 3, TMA=True),
]


def expert_linear(dev: Device, tokens: int, n: int, k: int, configs: list[Config]) -> Problem:
    busy, count = torch.tensor([e for e in range(EXPERTS) if e % 8 != 1]), tokens * TOP
    route = torch.arange(count)
    choices = busy[((route // TOP) ** 2 % 1009 + route % TOP) % len(busy)]
    taken = [route[choices == expert] for expert in range(EXPERTS)]
    x, w = dev.normal(tokens, k, dtype=BF16), dev.normal(EXPERTS, n, k, dtype=BF16)
    out = dev.empty(count, n, dtype=BF16)

    def reference() -> Tensor:
        wanted = dev.empty(count, n, dtype=torch.float64)
        for expert, own in enumerate(map(dev.upload, taken)):
            wanted[own] = x[own // TOP].double() @ w[expert].double().T
        return wanted

    p = Problem(out, reference, 2 * count * n * k, "TFLOP/s")
    if tokens <= 256:
        p.work, p.unit = len(choices.unique()) * w[0].nbytes, "GB/s"
    for config in configs:
        bm, bn = config["BM"], config["BN"]
        padded = [torch.cat([own, torch.full((-len(own) % bm,), count)]) for own in taken]
        owners = [expert for expert, own in enumerate(padded) for _ in range(len(own) // bm)]
        routes, experts = (dev.upload(t.to(I32)) for t in (torch.cat(padded), torch.tensor(owners)))
        weights = descriptor(w, [bn, config["BK"]]) if config.get("TMA") else w
        arguments = (x, weights, routes, experts, out, count, n, k, TOP)
        p.triton("triton", Launch(llm.expert_linear, (n // bn, len(owners)), *arguments, **config))
    return p


def matmul_int4(dev: Device, m: int, n: int, k: int) -> Problem:
    groups = k // GROUP
    x, out = dev.normal(m, k, dtype=F16), dev.empty(m, n, dtype=F16)
    packed = dev.integers(k // 2 * n, 256, torch.uint8).view(k // 2, n)
    scales = dev.normal(groups, n, dtype=F16, std=0.01)
    zero_points = dev.integers(groups * n, 16, F16).view(groups, n)

    def reference() -> Tensor:
        q = torch.stack([packed & 15, packed >> 4], 1)
        w = (q.view(groups, GROUP, n).double() - zero_points[:, None]) * scales[:, None]
        return x.double() @ w.view(k, n)

    p = Problem(out, reference, x.nbytes + packed.nbytes + 2 * scales.nbytes + out.nbytes)
    words = packed.view(k // 8, 4, n).transpose(1, 2).contiguous().view(I32)
    for weights, bn, warps, swap, splits in [
        (packed, 32, 2, True, [2]),
        (packed, 64, 4, True, [3, 6]),
        (packed, 128, 8, True, [3]),
        (words, 32, 2, True, [1, 2]),
        (words, 64, 4, True, [3, 6]),
        (words, 128, 8, True, [3, 6]),
        (words, 128, 4, True, [3]),
        (words, 128, 4, False, [3]),
    ]:
        config = {"BM": max(m, 16), "BN": bn, "SWAP": swap, "ROWS": len(weights) // groups}
        config |= {"num_warps": warps, "num_stages": 4}
        for count in splits:
            parts = dev.empty(count, m, n, dtype=F32) if count > 1 else out
            share = triton.cdiv(groups, count)
            arguments = (x, weights, scales, zero_points, parts, m, share, n, groups)
            launches = [Launch(llm.matmul_int4, (n // bn, count), *arguments, **config)]
            if count > 1:
                grid = (triton.cdiv(m * n, 512),)
                launches.append(
                    Launch(llm.merge_parts, grid, parts, out, m * n, PARTS=count, BLOCK=512)
                )
            p.triton("triton", *launches)
    return p


def top_k(dev: Device, rows: int, cols: int, k: int, dtype: torch.dtype) -> Problem:
    x = dev.normal(rows, cols, dtype=dtype)
    if dev.kind != "meta":
        draws = dev.integers(rows * cols, 512, I32).view(rows, cols)
        x.mul_(16).round_().div_(16).masked_fill_(draws == 0, math.inf).masked_fill_(
            draws == 1, -math.inf
        )
        x[1, :-2] = -math.inf
    values, indices = dev.empty(rows, k, dtype=dtype), dev.empty(rows, k, dtype=I32)

    def are_values_right() -> bool:
        is_right = torch.equal(values, x.gather(1, indices.long()))
        values.fill_(math.nan)
        return bool(is_right)

    p = Problem(
        indices,
        lambda: (x.double() + 0.0).argsort(dim=1, descending=True, stable=True)[:, :k].double(),
        x.nbytes + values.nbytes + indices.nbytes,
        tolerance=1e-12,
        initial=dev.upload(torch.tensor(-1)),
        is_rest_right=are_values_right,
    )
    short = [(32, 8, 1), (128, 8, 4), (16, 16, 1), (64, 16, 4), (32, 32, 4)]
    long = [(1, 128, 1), (1, 256, 1), (1, 512, 1), (1, 512, 2)]
    for per, block, warps in short if cols <= 64 else long:
        config = {"ROWS": per, "BLOCK": block, "num_warps": warps}
        p.triton("triton", Launch(llm.top_k, (rows // per,), x, values, indices, cols, k, **config))
    return p
