"""Every id, with its inputs, float64 reference, work counted and candidates."""

from collections.abc import Callable

import workloads_llm as llm
from problem import BF16, F16, F32, FP8, Device, Problem
from workloads_memory import (
    add_relu,
    copy,
    cross_entropy,
    cumsum,
    norm,
    silu_mul,
    softmax,
    total,
    transpose,
)
from workloads_tensor import (
    FP8_NK,
    SKINNY,
    SMALL,
    TF32_KN,
    TF32_NK,
    Tiles,
    attention,
    large_tiles,
    linear_gelu,
    matmul,
)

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
    "matmul_fp8_8192": lambda d: matmul(d, 8192, 8192, 8192, FP8, FP8_NK, b_nk=True),
    "batched_matmul_f16_64x1024": lambda d: matmul(
        d, 1024, 1024, 1024, F16, large_tiles(64), batch=64
    ),
    "attention_bf16_d128": lambda d: attention(d, 4, 32, 4096, 128, BF16, causal=False),
    "attention_bf16_d64": lambda d: attention(d, 4, 32, 4096, 64, BF16, causal=False),
    "attention_bf16_d128_causal": lambda d: attention(d, 4, 32, 4096, 128, BF16, causal=True),
    "llm_rope_bf16_8192x40x128": lambda d: llm.rope(d, 8192, 32, 8, 128),
    "llm_rope_bf16_8192x32x96": lambda d: llm.rope(d, 8192, 28, 4, 96),
    "llm_rope_bf16_8192x40x64": lambda d: llm.rope(d, 8192, 32, 8, 64),
    "llm_loss_bf16_4096x128256": lambda d: llm.cross_entropy_gradient(d, 4096, 128256),
    "llm_decode_bf16_1x32768": lambda d: llm.paged_attention(d, 1, 32768, [16, 32, 64]),
    "llm_decode_bf16_64x4096": lambda d: llm.paged_attention(d, 64, 4096, [4, 8, 16]),
    "llm_experts_bf16_64x1024x2048": lambda d: llm.expert_linear(d, 64, 1024, 2048, llm.FEW_ROUTES),
    "llm_experts_bf16_4096x1024x2048": lambda d: llm.expert_linear(
        d, 4096, 1024, 2048, llm.MANY_ROUTES
    ),
    "llm_int4_f16_1x11008x4096": lambda d: llm.matmul_int4(d, 1, 11008, 4096),
    "llm_int4_f16_16x11008x4096": lambda d: llm.matmul_int4(d, 16, 11008, 4096),
    "llm_int4_f16_64x11008x4096": lambda d: llm.matmul_int4(d, 64, 11008, 4096),
    "llm_top8_bf16_65536x64": lambda d: llm.top_k(d, 65536, 64, 8, BF16),
    "llm_top8_f32_4096x4096": lambda d: llm.top_k(d, 4096, 4096, 8, F32),
}
