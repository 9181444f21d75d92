//! The functions that follow a product.

use tile_kernel::prelude::*;

/// What a product applies to each sum. NaN stays NaN.
#[tile_type]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activation {
    /// `x`
    #[default]
    Identity,
    /// `max(x, 0)`
    Relu,
    /// `x / 2 · (1 + erf(x / √2))`
    Gelu,
    /// `x / 2 · (1 + tanh(√(2 / π) · (x + 0.044715 x³)))`
    GeluTanh,
    /// `x · sigmoid(x)`
    Silu,
}

/// `activation` of values that will be rounded to `T`.
#[tile_fn]
pub(crate) fn activate<T: Float>(x: Tile<f32>, activation: Activation) -> Tile<f32> {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.maximum(0.0),
        Activation::Gelu => (x * 0.5).mul_add((x * std::f32::consts::FRAC_1_SQRT_2).erf(), x * 0.5),
        Activation::GeluTanh => {
            (x * 0.5).mul_add(tanh_for::<T>(x * (0.797_884_6 + 0.035_677_41 * x * x)), x * 0.5)
        }
        Activation::Silu => x * x.sigmoid(),
    }
}

/// `tanh`, as accurate as `T` needs. That of `fast_math` is good enough only for halves.
#[tile_fn]
pub(crate) fn tanh_for<T: Float>(x: Tile<f32>) -> Tile<f32> {
    if T::PRECISION < f32::PRECISION {
        x.tanh()
    } else {
        let grown = (x.minimum(20.0) * 2.0).exp_m1();
        grown / (grown + 2.0)
    }
}
