use tile_kernel::prelude::*;

/// The softmax of each row. Rows stay in registers, so they hold at most 16,384 elements;
/// [`softmax_long`](crate::kernels::softmax_long()) takes any.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(cols, pow2(256..=16384)),
    configs = [(ROWS = 1), (ROWS = 2, warps = 2), (ROWS = 2, warps = 4)],
    fast_math,
    grid = (rows.div_ceil(ROWS),),
)]
pub fn softmax<T: Float, const ROWS: usize, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(rows, cols)] out: &mut Tensor<T, 2>,
) {
    let first = program_id(0) * ROWS;
    let v = x.tile([first, 0], [ROWS, BLOCK]).load_or(T::NEG_INFINITY).cast::<f32>();
    let e = (v - v.max_axis(1).insert_axis(1)).exp();
    let scale = e.sum_axis(1).recip().insert_axis(1);
    out.tile([first, 0], [ROWS, BLOCK]).store((e * scale).cast::<T>());
}
