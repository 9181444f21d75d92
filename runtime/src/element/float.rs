//! The methods of floats.

use std::ops::Neg;

use super::methods::{declare, define};
use super::{Element, Num, bf16, f16};

// `std` has `erf` only on nightly, and its inverse hyperbolic functions overflow or lose digits.
// SAFETY: these are the signatures in the C library, which `std` links on every platform, and each
// function is defined for every input.
unsafe extern "C" {
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
    safe fn erf(x: f64) -> f64;
}

/// Hands `$then` each method: its documentation, its signature and its body for `f32` and `f64`.
/// The trait, its implementations and the methods of tiles are all made from this list.
macro_rules! float_methods {
    ($then:ident) => {
        $then! {
            /// `self * factor + addend`, fused into one operation.
            fn mul_add(x, factor: Self, addend: Self) -> Self { x.mul_add(factor, addend) }
            /// `1 / self`.
            fn recip(x) -> Self { x.recip() }
            /// The square root, correctly rounded.
            fn sqrt(x) -> Self { x.sqrt() }
            /// `1 / self.sqrt()`.
            fn rsqrt(x) -> Self { x.sqrt().recip() }
            /// The cube root.
            fn cbrt(x) -> Self { x.cbrt() }
            /// √(`self`² + `other`²), without overflow on the way.
            fn hypot(x, other: Self) -> Self { x.hypot(other) }
            /// Raises to a float power.
            fn powf(x, exponent: Self) -> Self { x.powf(exponent) }
            /// Raises to an integer power, by multiplying.
            fn powi(x, exponent: i32) -> Self { x.powi(exponent) }
            /// e to this power.
            fn exp(x) -> Self { x.exp() }
            /// 2 to this power.
            fn exp2(x) -> Self { x.exp2() }
            /// `self.exp() - 1`, accurate near zero.
            fn exp_m1(x) -> Self { x.exp_m1() }
            /// The natural logarithm.
            fn ln(x) -> Self { x.ln() }
            /// The logarithm to base 2.
            fn log2(x) -> Self { x.log2() }
            /// The logarithm to base 10.
            fn log10(x) -> Self { x.log10() }
            /// `(1 + self).ln()`, accurate near zero.
            fn ln_1p(x) -> Self { x.ln_1p() }
            /// The sine of an angle in radians.
            fn sin(x) -> Self { x.sin() }
            /// The cosine of an angle in radians.
            fn cos(x) -> Self { x.cos() }
            /// The tangent of an angle in radians.
            fn tan(x) -> Self { x.tan() }
            /// The arcsine, from −π/2 to π/2.
            fn asin(x) -> Self { x.asin() }
            /// The arccosine, from 0 to π.
            fn acos(x) -> Self { x.acos() }
            /// The arctangent, from −π/2 to π/2.
            fn atan(x) -> Self { x.atan() }
            /// The angle of the point (`x`, `self`), from −π to π.
            fn atan2(y, x: Self) -> Self { y.atan2(x) }
            /// The hyperbolic sine.
            fn sinh(x) -> Self { x.sinh() }
            /// The hyperbolic cosine.
            fn cosh(x) -> Self { x.cosh() }
            /// The hyperbolic tangent.
            fn tanh(x) -> Self { x.tanh() }
            /// The inverse hyperbolic sine.
            fn asinh(x) -> Self { asinh(x as f64) as Self }
            /// The inverse hyperbolic cosine.
            fn acosh(x) -> Self { acosh(x as f64) as Self }
            /// The inverse hyperbolic tangent.
            fn atanh(x) -> Self { atanh(x as f64) as Self }
            /// The logistic function, `1 / (1 + (-self).exp())`.
            fn sigmoid(x) -> Self { (1.0 + (-x).exp()).recip() }
            /// The error function.
            fn erf(x) -> Self { erf(x as f64) as Self }
            /// Rounds towards −∞.
            fn floor(x) -> Self { x.floor() }
            /// Rounds towards +∞.
            fn ceil(x) -> Self { x.ceil() }
            /// Rounds to the nearest integer; a tie goes away from zero.
            fn round(x) -> Self { x.round() }
            /// Rounds to the nearest integer; a tie goes to the even one.
            fn round_ties_even(x) -> Self { x.round_ties_even() }
            /// Rounds towards zero.
            fn trunc(x) -> Self { x.trunc() }
            /// `self - self.trunc()`.
            fn fract(x) -> Self { x.fract() }
            /// This magnitude with the sign bit of `sign`.
            fn copysign(x, sign: Self) -> Self { x.copysign(sign) }
            /// Whether it is NaN.
            fn is_nan(x) -> bool { x.is_nan() }
            /// Whether it is +∞ or −∞.
            fn is_infinite(x) -> bool { x.is_infinite() }
            /// Whether it is neither infinite nor NaN.
            fn is_finite(x) -> bool { x.is_finite() }
            /// Whether the sign bit is set, as it is for −0.0.
            fn is_sign_negative(x) -> bool { x.is_sign_negative() }
        }
    };
}

pub(crate) use float_methods;

/// [`struct@f16`], [`bf16`], `f32` or `f64`. Halves compute in `f32` and round once for each
/// operation. The trait is sealed.
pub trait Float: Num + Neg<Output = Self> {
    /// +∞.
    const INFINITY: Self;
    /// −∞.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The distance from 1 to the next value above it.
    const EPSILON: Self;
    /// The least positive normal value.
    const MIN_POSITIVE: Self;

    float_methods!(declare);
}

macro_rules! cast_if_self {
    (Self, $value:expr, $to:ty) => {
        $value.cast::<$to>()
    };
    ($other:tt, $value:expr, $to:ty) => {
        $value
    };
}

macro_rules! define_by_f32 {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($x:ident $(, $arg:ident: $ty:tt)*) -> $out:tt $body:block
    )+) => {$(
        #[inline]
        fn $name(self $(, $arg: $ty)*) -> $out {
            let wide = Float::$name(self.to_f32() $(, cast_if_self!($ty, $arg, f32))*);
            cast_if_self!($out, wide, Self)
        }
    )+};
}

macro_rules! floats {
    ($($type:ident: $define:ident),+) => {$(
        impl Float for $type {
            const INFINITY: Self = $type::INFINITY;
            const NEG_INFINITY: Self = $type::NEG_INFINITY;
            const NAN: Self = $type::NAN;
            const EPSILON: Self = $type::EPSILON;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;

            float_methods!($define);
        }
    )+};
}

floats!(f16: define_by_f32, bf16: define_by_f32, f32: define, f64: define);
