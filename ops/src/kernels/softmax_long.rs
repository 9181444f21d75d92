use tile_kernel::prelude::*;

use crate::bodies::softmax::in_two_passes;

/// The softmax of each row, however long, in two passes.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BLOCK = 4096, warps = 8),
        (BLOCK = 8192, warps = 8),
        (BLOCK = 8192, warps = 16),
        (BLOCK = 16384, warps = 16),
        (BLOCK = 32768, warps = 32),
    ],
    fast_math,
    grid = (rows,),
)]
pub fn softmax_long<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(rows, cols)] out: &mut Tensor<T, 2>,
) {
    in_two_passes(x.index_axis(0, program_id(0)), out.index_axis(0, program_id(0)), BLOCK);
}
