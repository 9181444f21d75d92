use tile_kernel::prelude::*;

use super::running_softmax::{absorb, begin, finish};

/// For each row, `-ln(softmax(logits)[label])`. A label outside its row is an error.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BLOCK = 4096, warps = 8, stages = 3),
        (BLOCK = 8192, warps = 16, stages = 3),
        (BLOCK = 16384, warps = 16, stages = 3),
    ],
    fast_math,
    grid = (rows,),
)]
pub fn cross_entropy<T: Float, const BLOCK: usize>(
    #[shape(rows, classes)] logits: &Tensor<T, 2>,
    #[shape(rows)] labels: &[i64],
    #[shape(rows)] losses: &mut [f32],
) {
    let row = logits.index_axis(0, program_id(0));
    let picked = row[labels[program_id(0)] as usize].cast::<f32>();
    let (mut peaks, mut totals) = begin(BLOCK);
    for start in (0..classes).step_by(BLOCK) {
        let v = row.tile([start], [BLOCK]).evict_first().load_or(T::NEG_INFINITY);
        (peaks, totals) = absorb(peaks, totals, v.cast::<f32>());
    }
    let (peak, total) = finish(peaks, totals);
    losses[program_id(0)] = total.ln() + (peak - picked);
}
