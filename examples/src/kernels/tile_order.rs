//! The order in which programs take the tiles of a matrix product.

use tile_kernel::prelude::*;

/// The first row and column of this program's `height` by `width` tile of a `rows` by `cols`
/// matrix. Programs walk down bands of 16 tiles, so that neighbours share operands in L2.
#[tile_fn]
pub fn grouped(rows: usize, cols: usize, height: usize, width: usize) -> (usize, usize) {
    const BAND: usize = 16;
    let band_tiles = BAND * cols.div_ceil(width);
    let (top, within) = (program_id(0) / band_tiles * BAND, program_id(0) % band_tiles);
    let depth = BAND.min(rows.div_ceil(height) - top);
    ((top + within % depth) * height, within / depth * width)
}
