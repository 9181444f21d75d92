use tile_kernel::prelude::*;

/// The softmax of each row. Rows stay in registers, so they hold at most 16,384 elements;
/// [`softmax_long`](crate::kernels::softmax_long()) takes any.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(x.dim(1), pow2(256..=16384)),
    ROWS = tune([1, 2]),
    warps = tune([1, 2, 4, 8]),
    fast_math,
)]
pub fn softmax<T: Float, const ROWS: usize, const BLOCK: usize>(
    x: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let first = program_id(0) * ROWS;
    let v = x.tile([first, 0], [ROWS, BLOCK]).load_or(T::NEG_INFINITY).cast::<f32>();
    let e = (v - v.max_axis(1).insert_axis(1)).exp();
    let scale = e.sum_axis(1).recip().insert_axis(1);
    out.tile([first, 0], [ROWS, BLOCK]).store((e * scale).cast::<T>());
}

impl softmax {
    /// One program for each `ROWS` rows.
    pub fn grid(&self) -> (usize,) {
        (self.x.dim(0).div_ceil(self.ROWS),)
    }
}
