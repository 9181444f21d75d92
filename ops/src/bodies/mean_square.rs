//! The mean square of a row, for elements of any size.

use tile_kernel::prelude::*;

/// The mean of the squares of `len` elements, beside which `values` holds zeros.
#[tile_fn]
pub fn mean_square(values: Tile<f32>, len: usize) -> f32 {
    (values * values).reduce_sum() * (len as f32).recip()
}

/// The power of two by which to scale a row that gave this mean square, so that its squares neither
/// overflow nor vanish. For any ordinary row it is 1.
#[tile_fn]
pub fn unit_for(mean_square: f32) -> f32 {
    const GROW: f32 = (1u64 << 50) as f32 * (1u64 << 50) as f32;
    const SHRINK: f32 = 1.0 / ((1u64 << 50) as f32 * (1u64 << 25) as f32);
    if mean_square < 1.0 / GROW {
        GROW
    } else if mean_square <= f32::MAX {
        1.0
    } else {
        SHRINK
    }
}

/// `epsilon` for a row that was scaled by `unit`. It stays above zero if it was.
#[tile_fn]
pub fn scaled_epsilon(epsilon: f32, unit: f32) -> f32 {
    if epsilon > 0.0 { (epsilon * unit * unit).max(f32::MIN_POSITIVE) } else { 0.0 }
}
