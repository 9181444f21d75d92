use tile_kernel::prelude::*;

/// `out` becomes the sum of the rows of `parts`.
#[tile_kernel(T = [f16, bf16], BLOCK = 1024, grid = (len.div_ceil(BLOCK),))]
pub fn merge_parts<T: Float, const BLOCK: usize>(
    #[shape(splits, len)] parts: &Tensor<f32, 2>,
    #[shape(len)] out: &mut [T],
) {
    let start = program_id(0) * BLOCK;
    let mut total = zeros::<f32>([BLOCK]);
    // Four at a time, so that their loads wait together.
    for part in (0..splits).step_by(4) {
        total += parts.tile([part, start], [4, BLOCK]).load().sum_axis(0);
    }
    out.tile([start], [BLOCK]).store(total.cast::<T>());
}
