use tile_kernel::prelude::*;

/// Row `i` of `out` becomes row `ids[i]` of `table`. An id outside the table is an error.
#[tile_kernel(
    T = [f32, f16, bf16],
    ROWS = 8,
    COLS = 256,
    grid = (tokens.div_ceil(ROWS), width.div_ceil(COLS)),
)]
pub fn embedding<T: Element, const ROWS: usize, const COLS: usize>(
    #[shape(_, width)] table: &Tensor<T, 2>,
    #[shape(tokens)] ids: &[u32],
    #[shape(tokens, width)] out: &mut Tensor<T, 2>,
) {
    let (row, col) = (program_id(0) * ROWS, program_id(1) * COLS);
    let picked = ids.tile([row], [ROWS]).load().insert_axis(1);
    let cols = (col + arange(COLS)).insert_axis(0);
    let vectors = table.at((picked, cols)).mask(cols < width).load();
    out.tile([row, col], [ROWS, COLS]).store(vectors);
}
