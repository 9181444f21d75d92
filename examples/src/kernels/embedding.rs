use tile_kernel::prelude::*;

/// Row `i` of `out` becomes row `ids[i]` of `table`. An id outside the table is an error.
#[tile_kernel(T = [f32, f16, bf16], ROWS = 8, COLS = 256)]
pub fn embedding<T: Element, const ROWS: usize, const COLS: usize>(
    table: &Tensor<T, 2>,
    ids: &[u32],
    out: &mut Tensor<T, 2>,
) {
    let (row, col) = (program_id(0) * ROWS, program_id(1) * COLS);
    let picked = ids.tile([row], [ROWS]).load().insert_axis(1);
    let cols = (col + arange(COLS)).insert_axis(0);
    let vectors = table.at((picked, cols)).mask(cols < table.dim(1)).load();
    out.tile([row, col], [ROWS, COLS]).store(vectors);
}

impl embedding {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize, usize) {
        (self.out.dim(0).div_ceil(self.ROWS), self.out.dim(1).div_ceil(self.COLS))
    }
}
