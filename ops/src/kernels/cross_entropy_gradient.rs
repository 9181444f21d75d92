use tile_kernel::prelude::*;

use super::running_softmax::{absorb, begin, finish};

/// [`cross_entropy`](crate::kernels::cross_entropy()) that overwrites the logits with the gradient
/// of the summed losses.
///
/// Each loss is multiplied by `scale`, and by its label's weight if there are `weights`. A row
/// whose label is `ignored` has no loss and a gradient of zeros.
#[tile_kernel(
    T = [f16, bf16],
    configs = [(BLOCK = 4096, warps = 8), (BLOCK = 16384, warps = 32), (BLOCK = 65536, warps = 32)],
    fast_math,
    grid = (rows,),
)]
pub fn cross_entropy_gradient<T: Float, const BLOCK: usize>(
    #[shape(rows, classes)] logits: &mut Tensor<T, 2>,
    #[shape(rows)] labels: &[i64],
    #[shape(classes)] weights: Option<&[f32]>,
    #[shape(rows)] losses: &mut [f32],
    ignored: i64,
    scale: f32,
) {
    let (row, label) = (logits.index_axis(0, program_id(0)), labels[program_id(0)]);
    if label == ignored {
        for start in (0..classes).step_by(BLOCK) {
            row.tile([start], [BLOCK]).evict_first().store(T::ZERO);
        }
        losses[program_id(0)] = 0.0;
        return;
    }
    let weight = if let Some(weights) = weights { scale * weights[label as usize] } else { scale };
    let (mut peaks, mut totals) = begin(BLOCK);
    for start in (0..classes).step_by(BLOCK) {
        let v = row.tile([start], [BLOCK]).evict_last().load_or(T::NEG_INFINITY);
        (peaks, totals) = absorb(peaks, totals, v.cast::<f32>());
    }
    let picked = row[label as usize].cast::<f32>(); // in L2 by now
    let (peak, total) = finish(peaks, totals);

    // Backwards, since the end of the row is the likeliest to be in L2 still.
    for i in (0..classes.div_ceil(BLOCK)).rev() {
        let place = row.tile([i * BLOCK], [BLOCK]).evict_first();
        let shares = (place.load().cast::<f32>() - peak).exp();
        place.store((shares * (weight / total)).cast::<T>());
    }
    let surprise = total.ln() + (peak - picked);
    row[label as usize] = (weight * ((picked - peak).exp() / total - 1.0)).cast::<T>();
    losses[program_id(0)] = weight * surprise;
}
