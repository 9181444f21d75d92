//! The causal depthwise convolution of a Mamba block, with its SiLU.
//!
//! x, out: [batch, time, channel]; weight: [channel, WIDTH].

use tile_kernel::prelude::*;

/// out[t] = silu(bias + Σ weight[tap] x[t + tap - (WIDTH - 1)]), with zeros before the sequence.
#[tile_kernel(WIDTH = 4, fast_math, configs = [
    (BT = 16, BC = 256, warps = 4),
    (BT = 32, BC = 128, warps = 4),
    (BT = 64, BC = 64, warps = 4),
    (BT = 64, BC = 128, warps = 8),
])]
fn causal_conv1d<const WIDTH: usize, const BT: usize, const BC: usize>(
    x: &Tensor<bf16, 3>,
    weight: &Tensor<bf16, 2>,
    bias: &[bf16],
    out: &mut Tensor<bf16, 3>,
) {
    let (channel, t, batch) = (program_id(0) * BC, program_id(1) * BT, program_id(2));
    let x = x.index_axis(0, batch);
    let mut acc = bias.tile([channel], [BC]).load().cast::<f32>().broadcast([BT, BC]);
    #[unroll]
    for tap in 0..WIDTH {
        let w = weight.index_axis(1, tap).tile([channel], [BC]).load().cast::<f32>();
        acc += w * x.tile([t + tap - (WIDTH - 1), channel], [BT, BC]).load().cast::<f32>();
    }
    let result = (acc * acc.sigmoid()).cast::<bf16>();
    out.index_axis(0, batch).tile([t, channel], [BT, BC]).store(result);
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (x, weight) = (problem.load("x")?, problem.load("weight")?);
        let (bias, mut out) = (problem.load("bias")?, problem.load("out")?);
        let [batch, len, channels] = x.shape();
        problem.run(|launcher| {
            let call = causal_conv1d(x.view(), weight.view(), bias.view(), out.view_mut());
            launcher.launch(call, |meta| (channels.div_ceil(meta.BC), len.div_ceil(meta.BT), batch))
        })?;
        problem.save(&out)
    })
}
