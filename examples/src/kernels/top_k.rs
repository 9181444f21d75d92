use tile_kernel::prelude::*;
use tile_kernel::sort;

/// The greatest `values.dim(1)` elements of each row in descending order, and their positions.
/// Of equal elements the earlier comes first, and NaN comes last. A zero loses its sign.
#[tile_kernel(
    T = [f32, bf16],
    LEN = at_least(x.dim(1), [64, 256, 1 << 31]),
    K = at_least(values.dim(1), [8, 64]),
    warps = 1,
)]
pub fn top_k<T: Float, const LEN: usize, const K: usize>(
    x: &Tensor<T, 2>,
    values: &mut Tensor<T, 2>,
    indices: &mut Tensor<i32, 2>,
) {
    const ROWS: usize = if LEN <= 256 { 256 / K } else { 1 };
    assert!(values.dim(1) <= x.dim(1), "more elements are wanted than a row has");
    let row = program_id(0) * ROWS;
    let (best, found) = sort::top_k_of_rows(x, row, [ROWS, K], LEN);
    values.tile([row, 0], [ROWS, K]).store(best.cast::<T>());
    indices.tile([row, 0], [ROWS, K]).store(found.cast::<i32>());
}

impl top_k {
    /// One program for each long row, or for a few short ones.
    pub fn grid(&self) -> (usize,) {
        (self.x.dim(0).div_ceil(if self.LEN <= 256 { 256 / self.K } else { 1 }),)
    }
}
