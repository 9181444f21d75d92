use tile_kernel::prelude::*;

use super::running_softmax::{LOG2_E, absorb, begin, finish};

/// For each row, `-ln(softmax(logits)[label])`. A label outside its row is an error.
/// A row's greatest logit must be within ±10⁸.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BLOCK = 4096, warps = 8, stages = 3),
        (BLOCK = 8192, warps = 16, stages = 3),
        (BLOCK = 16384, warps = 16, stages = 3),
    ],
    fast_math,
)]
pub fn cross_entropy<T: Float, const BLOCK: usize>(
    logits: &Tensor<T, 2>,
    labels: &[i64],
    losses: &mut [f32],
) {
    let row = logits.index_axis(0, program_id(0));
    let picked = row[labels[program_id(0)] as usize].cast::<f32>();
    let (mut peaks, mut totals) = begin(BLOCK);
    for start in (0..row.len()).step_by(BLOCK) {
        let v = row.tile([start], [BLOCK]).evict_first().load_or(T::NEG_INFINITY);
        (peaks, totals) = absorb(peaks, totals, v.cast::<f32>());
    }
    let (peak, total) = finish(peaks, totals);
    // Taking the label's own term out of the total makes a certain label cost exactly nothing.
    let power = picked.mul_add(LOG2_E, -peak);
    let near = power.max(-16.0);
    let others = (total - near.exp2()) / near.exp2();
    losses[program_id(0)] = others.ln_1p() + (near - power) / LOG2_E;
}

impl cross_entropy {
    /// One program for each row.
    pub fn grid(&self) -> (usize,) {
        (self.logits.dim(0),)
    }
}
