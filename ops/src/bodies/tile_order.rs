//! The order in which programs take the tiles of a matrix product.

use tile_kernel::prelude::*;

/// The first row and column of this program's `height` by `width` tile of a `rows` by `cols`
/// matrix. Neighbours lie side by side along their longer edges, so they share the larger operand.
#[tile_fn]
pub fn grouped(rows: usize, cols: usize, height: usize, width: usize) -> (usize, usize) {
    let (down, across) = (rows.div_ceil(height), cols.div_ceil(width));
    if height > width {
        let (col, row) = banded(across, down);
        (row * height, col * width)
    } else {
        let (row, col) = banded(down, across);
        (row * height, col * width)
    }
}

/// This program's place in a grid of `near` by `far`. Programs walk along `near` in bands of 16, so
/// that those which run together share both operands in L2.
#[tile_fn]
fn banded(near: usize, far: usize) -> (usize, usize) {
    const BAND: usize = 16;
    let (first, within) = (program_id(0) / (BAND * far) * BAND, program_id(0) % (BAND * far));
    let depth = BAND.min(near - first);
    (first + within % depth, within / depth)
}
