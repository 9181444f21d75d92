//! DeepSeek-V2's multi-head latent attention, decoding with the up-projections absorbed.
//!
//! q: [batch, head, LATENT + ROTARY]; cache: [batch, position, LATENT + ROTARY];
//! out: [batch, head, LATENT].

mod online_softmax;

use online_softmax::softmax_step;
use tile_kernel::prelude::*;

/// Every head attends to one cache, whose latent part is both the key and the value.
#[tile_kernel(LATENT = 512, ROTARY = 64, fast_math, min_arch = 90, configs = [
    (BH = 64, BN = 64, warps = 8, stages = 2),
    (BH = 64, BN = 32, warps = 8, stages = 3),
    (BH = 32, BN = 64, warps = 8, stages = 2),
    (BH = 32, BN = 32, warps = 4, stages = 2),
])]
fn latent_attention<const LATENT: usize, const ROTARY: usize, const BH: usize, const BN: usize>(
    q: &Tensor<bf16, 3>,
    cache: &Tensor<bf16, 3>,
    lengths: &[i32],
    out: &mut Tensor<bf16, 3>,
    scale: f32,
) {
    let (head, batch) = (program_id(0) * BH, program_id(1));
    let (q, cache) = (q.index_axis(0, batch), cache.index_axis(0, batch));
    let q_latent = q.tile([head, 0], [BH, LATENT]).load();
    let q_rotary = q.tile([head, LATENT], [BH, ROTARY]).load();
    let len = lengths[batch] as usize;
    let (mut peak, mut total, mut acc) =
        (full([BH], f32::NEG_INFINITY), zeros::<f32>([BH]), zeros::<f32>([BH, LATENT]));
    for at in (0..len).step_by(BN) {
        let latent = cache.tile([at, 0], [BN, LATENT]).load();
        let rotary = cache.tile([at, LATENT], [BN, ROTARY]).load();
        let mut scores = dot(q_latent, latent.t());
        scores += dot(q_rotary, rotary.t());
        let scores = (at + arange(BN) < len).select(scores * scale, f32::NEG_INFINITY);
        (peak, total, acc) = softmax_step(scores, latent, peak, total, acc);
    }
    let result = (acc / total.insert_axis(1)).cast::<bf16>();
    out.index_axis(0, batch).tile([head, 0], [BH, LATENT]).store(result);
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (q, cache) = (problem.load("q")?, problem.load("cache")?);
        let (lengths, mut out) = (problem.load("lengths")?, problem.load("out")?);
        let (q, cache, lengths) = (q.view(), cache.view(), lengths.view());
        let ([batch, heads, _], scale) = (q.shape(), problem.scalar("scale")?);
        problem.run(|launcher| {
            let call = latent_attention(q, cache, lengths, out.view_mut(), scale);
            launcher.launch(call, |meta| (heads.div_ceil(meta.BH), batch))
        })?;
        problem.save(&out)
    })
}
