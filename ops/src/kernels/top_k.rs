use tile_kernel::prelude::*;
use tile_kernel::sort;

/// The greatest `k` elements of each row in descending order, and their positions.
/// Of equal elements the earlier comes first, and NaN comes last.
#[tile_kernel(
    T = [f32, bf16],
    LEN = at_least(cols, [64, 256, 1 << 31]),
    K = at_least(k, [8, 64]),
    warps = 1,
    requires = k <= cols,
    grid = (rows.div_ceil(if LEN <= 256 { 256 / K } else { 1 }),),
)]
pub fn top_k<T: Float, const LEN: usize, const K: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(rows, k)] values: &mut Tensor<T, 2>,
    #[shape(rows, k)] indices: &mut Tensor<i32, 2>,
) {
    const ROWS: usize = if LEN <= 256 { 256 / K } else { 1 };
    let row = program_id(0) * ROWS;
    let (best, found) = sort::top_k_of_rows(x, row, [ROWS, K], LEN);
    // The search makes the two zeros one, so a zero is read again for its sign.
    let (mut kept, is_zero) = (best.cast::<T>(), best == 0.0);
    if is_zero.any() {
        kept =
            x.at(((row + arange(ROWS)).insert_axis(1), found)).mask(is_zero).clip().load_or(kept);
    }
    values.tile([row, 0], [ROWS, K]).store(kept);
    indices.tile([row, 0], [ROWS, K]).store(found.cast::<i32>());
}
