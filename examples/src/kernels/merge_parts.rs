use tile_kernel::prelude::*;

/// `out` becomes the sum of the rows of `parts`.
#[tile_kernel(T = [f16, bf16], BLOCK = 1024)]
pub fn merge_parts<T: Float, const BLOCK: usize>(parts: &Tensor<f32, 2>, out: &mut [T]) {
    let start = program_id(0) * BLOCK;
    let mut total = zeros::<f32>([BLOCK]);
    // Four at a time, so that their loads wait together.
    for part in (0..parts.dim(0)).step_by(4) {
        total += parts.tile([part, start], [4, BLOCK]).load().sum_axis(0);
    }
    out.tile([start], [BLOCK]).store(total.cast::<T>());
}

impl merge_parts {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.len().div_ceil(self.BLOCK),)
    }
}
