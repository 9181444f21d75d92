use tile_kernel::prelude::*;

/// `out = xᵀ`.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (ROWS = 64, COLS = 64, warps = 4),
        (ROWS = 64, COLS = 64, warps = 16),
        (ROWS = 64, COLS = 128, warps = 8),
    ],
    grid = (rows.div_ceil(ROWS), cols.div_ceil(COLS)),
)]
pub fn transpose<T: Element, const ROWS: usize, const COLS: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(cols, rows)] out: &mut Tensor<T, 2>,
) {
    let (row, col) = (program_id(0) * ROWS, program_id(1) * COLS);
    out.tile([col, row], [COLS, ROWS]).store(x.tile([row, col], [ROWS, COLS]).load().t());
}
