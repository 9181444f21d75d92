use tile_kernel::prelude::*;

use crate::bodies::softmax::in_registers;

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
    in_registers(x, out, [ROWS, BLOCK]);
}
