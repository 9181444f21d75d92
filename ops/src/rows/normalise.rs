//! The statistics of a row, for the norms and their gradients.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::bodies::mean_square::{mean_square, scaled_epsilon, unit_for};
use crate::check::{require, shapes};

/// A row stays in registers.
#[tile_const]
pub(super) const MAX_COLS: usize = 32768;

/// Checks what every norm takes: rows of one shape, vectors as long as a row, and `epsilon`.
pub(crate) fn check(
    function: &str,
    [rows, cols]: [usize; 2],
    matrices: &[(&str, [usize; 2])],
    vectors: &[(&str, [usize; 1])],
    epsilon: f32,
) -> Result<(), Error> {
    shapes(function, [rows, cols], matrices)?;
    shapes(function, [cols], vectors)?;
    require!(function, cols <= MAX_COLS, "takes rows of up to {MAX_COLS} elements, not {cols}");
    require!(
        function,
        (0.0..=f32::MAX).contains(&epsilon),
        "needs an `epsilon` that is finite and not negative, not {epsilon}"
    );
    Ok(())
}

/// A row whose normalised form is `values · scale`.
#[tile_type]
pub(super) struct Normalised {
    pub(super) values: Tile<f32>,
    pub(super) scale: f32,
    /// The power of two by which `values` were multiplied, to keep their squares in range.
    pub(super) unit: f32,
}

/// Of the first `len` elements of `row`; the others are zero, and stay so.
#[tile_fn]
pub(super) fn normalise<T: Float>(
    row: Tile<T>,
    len: usize,
    epsilon: f32,
    is_centred: bool,
) -> Normalised {
    let (mut values, mut mean) = (row.cast::<f32>(), 0.0);
    if is_centred {
        (values, mean) = centre(values, len);
    }
    let variance = mean_square(values, len);
    let (mut square, unit) = (variance + epsilon, unit_for(variance + epsilon));
    // The rounding of a mean that dwarfs the deviations would show in them. Differences from the
    // first element have a small mean, which is 0 if the row is constant.
    if unit != 1.0 || mean * (mean * (1.0 / 1024.0)) > variance {
        let shrunk = row.cast::<f32>() * unit.min(1.0);
        let first = if is_centred {
            (arange(row.len()) == 0).select(shrunk, 0.0).reduce_sum()
        } else {
            0.0
        };
        values = (arange(row.len()) < len).select((shrunk - first) * unit.max(1.0), 0.0);
        if is_centred {
            values = centre(values, len).0;
        }
        square = mean_square(values, len) + scaled_epsilon(epsilon, unit);
    }
    Normalised { values, scale: square.rsqrt(), unit }
}

/// The first `len` values less their mean, and that mean.
#[tile_fn]
fn centre(values: Tile<f32>, len: usize) -> (Tile<f32>, f32) {
    let mean = values.reduce_sum() * (len as f32).recip();
    ((arange(values.len()) < len).select(values - mean, 0.0), mean)
}
