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
    let (best, found) = match T::PRECISION + LEN.trailing_zeros() <= f32::PRECISION {
        true => search::<T, i32>(x, row, [ROWS, K], LEN),
        false => search::<T, i64>(x, row, [ROWS, K], LEN),
    };
    values.tile([row, 0], [ROWS, K]).store(best.cast::<T>());
    indices.tile([row, 0], [ROWS, K]).store(found.cast::<i32>());
}

/// Each run of `k` in a tile keeps its own best, so that threads seldom meet before the end.
#[tile_fn]
fn search<T: Float, Key: Int>(
    x: &Tensor<T, 2>,
    row: usize,
    shape: [usize; 2],
    len: usize,
) -> (Tile<f32>, Tile<usize>) {
    let ([rows, k], width) = (shape, 256 / shape[0]);
    let mut best = full([256 / k, k], Key::MIN);
    for chunk in 0..if len == 64 { 1 } else { x.dim(1).div_ceil(width.max(64)) } {
        // Narrow tiles go several at a time, so that their loads wait together.
        #[unroll]
        for offset in (0..64).step_by(width) {
            let start = chunk * width.max(64) + offset;
            let v = x.tile([row, start], [rows, width]).load_or(T::NAN).cast::<f32>();
            let keys = sort::pack::<Key>(v, start + arange(width), len).reshape(best.shape());
            best = sort::merge(best, keys);
        }
    }
    if width > k {
        best = sort::greatest(best.reshape([rows, width]), k);
    }
    sort::unpack(best, len)
}

impl top_k {
    /// One program for each long row, or for a few short ones.
    pub fn grid(&self) -> (usize,) {
        (self.x.dim(0).div_ceil(if self.LEN <= 256 { 256 / self.K } else { 1 }),)
    }
}
