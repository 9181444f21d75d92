use tile_kernel::prelude::*;

use super::running_softmax::LOG2_E;

/// The softmax of each row. Rows stay in registers, so they hold at most 16,384 elements;
/// [`softmax_long`](crate::kernels::softmax_long()) takes any.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(x.dim(1), pow2(256..=16384)),
    configs = [(ROWS = 1), (ROWS = 2, warps = 2), (ROWS = 2, warps = 4)],
    fast_math,
)]
pub fn softmax<T: Float, const ROWS: usize, const BLOCK: usize>(
    x: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let first = program_id(0) * ROWS;
    let v = x.tile([first, 0], [ROWS, BLOCK]).load_or(T::NEG_INFINITY).cast::<f32>();
    let peak = v.max_axis(1).insert_axis(1);
    // One multiply-add rounds `peak`, which is harmless only in a type of modest range.
    let is_modest = T::MAX.cast::<f32>() < 1e9;
    let e = if is_modest { v.mul_add(LOG2_E, peak * -LOG2_E).exp2() } else { (v - peak).exp() };
    let scale = e.sum_axis(1).recip().insert_axis(1);
    out.tile([first, 0], [ROWS, BLOCK]).store((e * scale).cast::<T>());
}

impl softmax {
    /// One program for each `ROWS` rows.
    pub fn grid(&self) -> (usize,) {
        (self.x.dim(0).div_ceil(self.ROWS),)
    }
}
