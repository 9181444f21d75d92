//! The cross-entropy of x · wᵀ without storing those logits, as in Cut Cross-Entropy.
//!
//! x: [token, feature]; w: [word, feature]; parts: [token, split].

use tile_kernel::prelude::*;

/// Each token's log-sum-exp over one split of the vocabulary: every `num_programs(1)`th block.
#[tile_kernel(BK = 64, fast_math, min_arch = 90, configs = [
    (BM = 128, BN = 256, warps = 8, stages = 3),
    (BM = 128, BN = 256, warps = 8, stages = 4),
    (BM = 128, BN = 128, warps = 8, stages = 4),
    (BM = 128, BN = 128, warps = 4, stages = 3),
    (BM = 64, BN = 128, warps = 4, stages = 4),
])]
fn log_sum_exp<const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<bf16, 2>,
    w: &Tensor<bf16, 2>,
    parts: &mut Tensor<f32, 2>,
) {
    let (row, split) = (program_id(0) * BM, program_id(1));
    let (mut peak, mut total) = (full([BM], f32::NEG_INFINITY), zeros::<f32>([BM]));
    for word in (split * BN..w.dim(0)).step_by(num_programs(1) * BN) {
        let mut logits = zeros::<f32>([BM, BN]);
        for k in (0..x.dim(1)).step_by(BK) {
            logits +=
                dot(x.tile([row, k], [BM, BK]).load(), w.tile([word, k], [BN, BK]).load().t());
        }
        let logits = (word + arange(BN) < w.dim(0)).select(logits, f32::NEG_INFINITY);
        let raised = peak.max(logits.max_axis(1));
        total = total * (peak - raised).exp() + (logits - raised.insert_axis(1)).exp().sum_axis(1);
        peak = raised;
    }
    parts.index_axis(1, split).tile([row], [BM]).store(peak + total.ln());
}

/// One token's loss: the log-sum-exp of its parts, less its label's logit.
#[tile_kernel(D = at_least(x.dim(1), [2048]), SPLITS = at_least(parts.dim(1), [8]), fast_math)]
fn token_loss<const D: usize, const SPLITS: usize>(
    x: &Tensor<bf16, 2>,
    w: &Tensor<bf16, 2>,
    labels: &[i32],
    parts: &Tensor<f32, 2>,
    loss: &mut [f32],
) {
    let token = program_id(0);
    let features = x.index_axis(0, token).tile([0], [D]).load().cast::<f32>();
    let weights = w.index_axis(0, labels[token] as usize).tile([0], [D]).load().cast::<f32>();
    let parts = parts.index_axis(0, token).tile([0], [SPLITS]).load_or(f32::NEG_INFINITY);
    let peak = parts.reduce_max();
    loss[token] = peak + (parts - peak).exp().reduce_sum().ln() - (features * weights).reduce_sum();
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (x, w, labels) = (problem.load("x")?, problem.load("w")?, problem.load("labels")?);
        let mut loss = problem.load("loss")?;
        let (tokens, splits) = (x.dim(0), problem.scalar("splits")?);
        let mut parts = problem.scratch([tokens, splits])?;
        let (x, w, labels) = (x.view(), w.view(), labels.view());
        problem.run(|launcher| {
            let sums = log_sum_exp(x, w, parts.view_mut());
            launcher.launch(sums, |meta| (tokens.div_ceil(meta.BM), splits))?;
            let losses = token_loss(x, w, labels, parts.view(), loss.view_mut());
            launcher.launch(losses, |_| (tokens,))
        })?;
        problem.save(&loss)
    })
}
