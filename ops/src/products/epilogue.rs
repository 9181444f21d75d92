//! What becomes of a product's sums.

use tile_kernel::prelude::*;
use tile_kernel::{Error, View};

use crate::activation::{Activation, activate};
use crate::check::shapes;

/// What a product does to its sums: `out = activation(sums + bias)`, or `out +=` that.
#[derive(Clone, Copy, Debug, Default)]
pub struct MatmulOptions<'a, T: Element> {
    /// One value for each column of the result.
    pub bias: Option<View<'a, T>>,
    /// What follows the bias.
    pub activation: Activation,
    /// Adds to what `out` holds, as a residual connection or a gradient's accumulation does.
    pub accumulate: bool,
}

impl<T: Element> MatmulOptions<'_, T> {
    /// Checks the shapes of `out = a · b`, and gives `[m, n, k]`.
    pub(crate) fn check(
        &self,
        function: &str,
        [a, b, out]: [[usize; 2]; 3],
    ) -> Result<[usize; 3], Error> {
        let ([m, k], n) = (a, b[1]);
        crate::check::require!(
            function,
            b[0] == k,
            "multiplies [m, k] by [k, n], but has {a:?} and {b:?}; pass weights of [n, k] as `w.t()`"
        );
        shapes(function, [m, n], &[("out", out)])?;
        shapes(function, [n], &[("bias", self.bias.map_or([n], |bias| bias.shape()))])?;
        Ok([m, n, k])
    }
}

/// Applies a [`MatmulOptions`] to the tile of `sums` at `origin`, and stores it.
#[tile_fn]
pub(crate) fn store_sums<T: Float>(
    sums: Tile<f32>,
    out: &mut Tensor<T, 2>,
    origin: [usize; 2],
    (bias, activation, accumulate): (Option<&[T]>, Activation, bool),
) {
    let (place, mut result) = (out.tile(origin, [sums.dim(0), sums.dim(1)]), sums);
    if let Some(bias) = bias {
        result += bias.tile([origin[1]], [sums.dim(1)]).load().cast::<f32>();
    }
    result = activate::<T>(result, activation);
    if accumulate {
        result += place.load().cast::<f32>();
    }
    place.store(result.cast::<T>());
}
