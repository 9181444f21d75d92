//! Every id. Those that `peers/workloads.py` also has mean the same there.

use tile_kernel::{Device, bf16, f16};
use tile_kernel_examples::workloads::*;

use crate::launch_cost;
use Method::{ColdStart, Custom, Throughput};

pub type Workload = fn(&dyn Judge) -> Outcome;

#[derive(Clone, Copy)]
pub enum Method {
    Throughput(Workload),
    ColdStart(Workload),
    /// Sends its own rows.
    Custom(fn(&Device, &str) -> Outcome),
}

const LAYER: [usize; 3] = [8192, 14336, 4096];
const QUERIES: [usize; 4] = [4, 32, 4096, 128];
const CAUSAL: Changes = Changes { shared_heads: None, soft_cap: None, window: None };
const TOP_8: Routing = Routing { experts: 64, top: 8, block: 128 };

pub const WORKLOADS: &[(&str, Method)] = &[
    ("timer_floor", Custom(launch_cost::timer_floor)),
    ("launch", Custom(launch_cost::launch)),
    ("copy", Throughput(|j| copy::<f32>(j, 1 << 28))),
    ("add_relu_f32_100000000", Throughput(|j| add_relu::<f32>(j, 100_000_000))),
    ("add_relu_f32_100000003", Throughput(|j| add_relu::<f32>(j, 100_000_003))),
    ("silu_mul_bf16_8192x14336", Throughput(|j| silu_mul::<bf16>(j, 8192 * 14336))),
    ("softmax_f32_4096x4096", Throughput(|j| softmax::<f32>(j, [4096, 4096]))),
    ("softmax_f16_8192x1000", Throughput(|j| softmax::<f16>(j, [8192, 1000]))),
    (
        "softmax_bf16_4096x50257",
        Throughput(|j| {
            softmax_long::<bf16>(j, [4096, 50257])?;
            softmax_packed::<bf16>(j, [4096, 50257])
        }),
    ),
    (
        "softmax_bf16_1024x131072",
        Throughput(|j| {
            softmax_long::<bf16>(j, [1024, 131072])?;
            softmax_packed::<bf16>(j, [1024, 131072])
        }),
    ),
    ("rmsnorm_bf16_16384x4096", Throughput(|j| rms_norm::<bf16>(j, [16384, 4096]))),
    ("layernorm_f16_16384x8192", Throughput(|j| layer_norm::<f16>(j, [16384, 8192]))),
    ("cross_entropy_bf16_4096x128256", Throughput(|j| cross_entropy::<bf16>(j, [4096, 128256]))),
    ("sum_f32_268435456", Throughput(|j| sum::<f32>(j, 1 << 28, 4096))),
    ("cumsum_f32_8192x8192", Throughput(|j| cumsum(j, [8192, 8192]))),
    ("transpose_f32_8192x8192", Throughput(|j| transpose::<f32>(j, [8192, 8192]))),
    ("matmul_bf16_1024", Throughput(|j| matmul::<bf16>(j, [1024; 3]))),
    ("matmul_bf16_4096", Throughput(|j| matmul::<bf16>(j, [4096; 3]))),
    ("matmul_bf16_8192", Throughput(|j| matmul::<bf16>(j, [8192; 3]))),
    ("matmul_bf16_4000x4104x4072", Throughput(|j| matmul::<bf16>(j, [4000, 4104, 4072]))),
    ("linear_gelu_bf16_8192x14336x4096", Throughput(|j| linear_gelu::<bf16>(j, LAYER))),
    ("linear_residual_bf16_8192x14336x4096", Throughput(|j| linear_residual::<bf16>(j, LAYER))),
    (
        "skinny_linear_bf16_16x14336x4096",
        Throughput(|j| skinny_linear::<bf16>(j, [16, 14336, 4096], 4)),
    ),
    ("matmul_tf32_4096", Throughput(|j| matmul_tf32(j, [4096; 3]))),
    ("matmul_tf32_4096_nk", Throughput(|j| linear_tf32(j, [4096; 3]))),
    ("matmul_fp8_8192", Throughput(|j| linear_fp8(j, [8192; 3], 1.0))),
    ("batched_matmul_f16_64x1024", Throughput(|j| batched_matmul::<f16>(j, 64, [1024; 3]))),
    ("attention_bf16_d128", Throughput(|j| attention::<bf16>(j, QUERIES, 4096, false))),
    ("attention_bf16_d64", Throughput(|j| attention::<bf16>(j, [4, 32, 4096, 64], 4096, false))),
    ("attention_bf16_d128_causal", Throughput(|j| attention::<bf16>(j, QUERIES, 4096, true))),
    (
        "attention_bf16_d128_soft_cap",
        Throughput(|j| decoder_attention(j, QUERIES, Changes { soft_cap: Some(50.0), ..CAUSAL })),
    ),
    (
        "attention_bf16_d128_window",
        Throughput(|j| decoder_attention(j, QUERIES, Changes { window: Some(1024), ..CAUSAL })),
    ),
    (
        "attention_bf16_d128_grouped",
        Throughput(|j| decoder_attention(j, QUERIES, Changes { shared_heads: Some(8), ..CAUSAL })),
    ),
    ("llm_rope_bf16_8192x40x128", Throughput(|j| rope::<bf16>(j, 8192, [32, 8], 128))),
    ("llm_rope_bf16_8192x32x96", Throughput(|j| rope::<bf16>(j, 8192, [28, 4], 96))),
    ("llm_rope_bf16_8192x40x64", Throughput(|j| rope::<bf16>(j, 8192, [32, 8], 64))),
    (
        "llm_loss_bf16_4096x128256",
        Throughput(|j| cross_entropy_gradient::<bf16>(j, [4096, 128256], true)),
    ),
    ("llm_decode_bf16_1x32768", Throughput(|j| paged_attention(j, &[32768], [32, 8], 128, 48))),
    (
        "llm_decode_bf16_64x4096",
        Throughput(|j| paged_attention(j, &ragged_lengths(64, 4096), [32, 8], 128, 8)),
    ),
    (
        "llm_experts_bf16_64x1024x2048",
        Throughput(|j| expert_linear(j, [64, 1024, 2048], Routing { block: 16, ..TOP_8 })),
    ),
    (
        "llm_experts_bf16_4096x1024x2048",
        Throughput(|j| expert_linear(j, [4096, 1024, 2048], TOP_8)),
    ),
    ("llm_int4_f16_1x11008x4096", Throughput(|j| matmul_int4(j, [1, 11008, 4096], 3))),
    ("llm_int4_f16_16x11008x4096", Throughput(|j| matmul_int4(j, [16, 11008, 4096], 3))),
    ("llm_int4_f16_64x11008x4096", Throughput(|j| matmul_int4(j, [64, 11008, 4096], 3))),
    ("llm_top8_bf16_65536x64", Throughput(|j| top_k::<bf16>(j, [65536, 64], 8))),
    ("llm_top8_f32_4096x4096", Throughput(|j| top_k::<f32>(j, [4096, 4096], 8))),
    ("cold_start_add_relu", ColdStart(|j| add_relu::<f32>(j, 100_000_000))),
    ("cold_start_softmax", ColdStart(|j| softmax::<f32>(j, [4096, 4096]))),
    ("cold_start_matmul", ColdStart(|j| matmul::<bf16>(j, [4096; 3]))),
];

pub fn find(id: &str) -> Option<Method> {
    WORKLOADS.iter().find(|workload| workload.0 == id).map(|workload| workload.1)
}
