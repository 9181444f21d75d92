use tile_kernel::prelude::*;

use crate::bodies::softmax::in_two_passes;

/// [`softmax_long`](crate::kernels::softmax_long()) for rows of `cols` elements that lie end to
/// end.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BLOCK = 16384, warps = 16),
        (BLOCK = 16384, warps = 32),
        (BLOCK = 32768, warps = 16),
        (BLOCK = 32768, warps = 32),
        (BLOCK = 65536, warps = 32),
    ],
    fast_math,
    requires = len.is_multiple_of(cols),
    grid = (len / cols.max(1),),
)]
pub fn softmax_packed<T: Float, const BLOCK: usize>(
    #[shape(len)] x: &[T],
    #[shape(len)] out: &mut [T],
    cols: usize,
) {
    let (start, end) = (program_id(0) * cols, (program_id(0) + 1) * cols);
    in_two_passes(x.slice_axis(0, start..end), out.slice_axis(0, start..end), BLOCK);
}
