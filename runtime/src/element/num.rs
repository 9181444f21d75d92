//! What integers and floats have in common.

use std::ops::{Add, Div, Mul, Rem, Sub};

use super::int::nonzero;
use super::{Element, bf16, f16};

/// An integer or a [`Float`](super::Float). The trait is sealed.
///
/// Besides the methods below, each has `min`, `max` and `clamp`.
pub trait Num:
    Element
    + Arithmetic
    + MinMax
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
{
    /// One.
    const ONE: Self;
    /// The lowest finite value.
    const MIN: Self;
    /// The highest finite value.
    const MAX: Self;
    /// How many significant bits it has, the sign aside: 7 for `i8`, and 24 for `f32`.
    const PRECISION: u32;

    /// The lesser of two, or NaN if either is. −0.0 is less than 0.0.
    #[inline]
    fn minimum(self, other: Self) -> Self {
        if is_nan(self) {
            self
        } else if is_nan(other) {
            other
        } else {
            self.min(other)
        }
    }

    /// The greater of two, or NaN if either is. 0.0 is greater than −0.0.
    #[inline]
    fn maximum(self, other: Self) -> Self {
        if is_nan(self) {
            self
        } else if is_nan(other) {
            other
        } else {
            self.max(other)
        }
    }

    /// The magnitude. The lowest signed integer wraps to itself.
    fn abs(self) -> Self;

    /// 1 or −1 by the sign. An integer zero gives 0, a float zero goes by its sign bit, and NaN
    /// stays NaN.
    fn signum(self) -> Self;

    /// The quotient that leaves a remainder of zero or more. An integer zero divisor is a fault.
    #[track_caller]
    fn div_euclid(self, divisor: Self) -> Self;

    /// The remainder that is zero or more. An integer zero divisor is a fault.
    #[track_caller]
    fn rem_euclid(self, divisor: Self) -> Self;
}

#[inline(always)]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
fn is_nan<T: PartialEq>(value: T) -> bool {
    value != value
}

/// The methods of [`Num`] whose names `Ord` has too. They are kept out of the prelude, where they
/// would make `n.min(32)` ambiguous in host code.
pub trait MinMax: Copy + PartialOrd {
    /// The lesser of two. NaN is skipped, and −0.0 is less than 0.0.
    fn min(self, other: Self) -> Self;

    /// The greater of two. NaN is skipped, and 0.0 is greater than −0.0.
    fn max(self, other: Self) -> Self;

    /// `low` if the value is below it, else `high` if the value is above that, else the value.
    #[inline]
    fn clamp(self, low: Self, high: Self) -> Self {
        if self < low {
            low
        } else if self > high {
            high
        } else {
            self
        }
    }
}

/// The operators as kernels have them: integers wrap, and division by zero is a fault.
#[doc(hidden)]
pub trait Arithmetic: Sized {
    /// What long sums and products are kept in.
    type Total: Num;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    #[track_caller]
    fn over(self, divisor: Self) -> Self;
    #[track_caller]
    fn modulo(self, divisor: Self) -> Self;
    fn negated(self) -> Self;
}

macro_rules! integers {
    ($($type:ident)+) => {$(
        impl Num for $type {
            const ONE: Self = 1;
            const MIN: Self = $type::MIN;
            const MAX: Self = $type::MAX;
            const PRECISION: u32 = $type::MAX.count_ones();

            #[inline]
            fn abs(self) -> Self {
                if self < Self::ZERO { self.wrapping_neg() } else { self }
            }
            #[inline]
            fn signum(self) -> Self {
                self.cmp(&0) as Self
            }
            #[inline]
            fn div_euclid(self, divisor: Self) -> Self {
                self.wrapping_div_euclid(nonzero(divisor))
            }
            #[inline]
            fn rem_euclid(self, divisor: Self) -> Self {
                self.wrapping_rem_euclid(nonzero(divisor))
            }
        }

        impl MinMax for $type {
            #[inline]
            fn min(self, other: Self) -> Self {
                if other < self { other } else { self }
            }
            #[inline]
            fn max(self, other: Self) -> Self {
                if other > self { other } else { self }
            }
        }

        impl Arithmetic for $type {
            type Total = Self;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self.wrapping_div(nonzero(divisor))
            }
            #[inline]
            fn modulo(self, divisor: Self) -> Self {
                self.wrapping_rem(nonzero(divisor))
            }
            #[inline(always)]
            fn negated(self) -> Self {
                self.wrapping_neg()
            }
        }
    )+};
}

integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// Each type computes in `$wide` and rounds once.
macro_rules! floats {
    ($($type:ident in $wide:ident, $one:expr;)+) => {$(
        impl Num for $type {
            const ONE: Self = $one;
            const MIN: Self = $type::MIN;
            const MAX: Self = $type::MAX;
            const PRECISION: u32 = $type::MANTISSA_DIGITS;

            #[inline]
            fn abs(self) -> Self {
                $wide::from(self).abs().cast()
            }
            #[inline]
            fn signum(self) -> Self {
                $wide::from(self).signum().cast()
            }
            #[inline]
            fn div_euclid(self, divisor: Self) -> Self {
                $wide::from(self).div_euclid(divisor.into()).cast()
            }
            #[inline]
            fn rem_euclid(self, divisor: Self) -> Self {
                $wide::from(self).rem_euclid(divisor.into()).cast()
            }
        }

        impl MinMax for $type {
            #[inline]
            fn min(self, other: Self) -> Self {
                let is_less = other < self || other == self && other.is_sign_negative();
                if is_less || self.is_nan() { other } else { self }
            }
            #[inline]
            fn max(self, other: Self) -> Self {
                let is_greater = other > self || other == self && self.is_sign_negative();
                if is_greater || self.is_nan() { other } else { self }
            }
        }

        impl Arithmetic for $type {
            type Total = $wide;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self - other
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
            #[inline]
            fn modulo(self, divisor: Self) -> Self {
                self % divisor
            }
            #[inline(always)]
            fn negated(self) -> Self {
                -self
            }
        }
    )+};
}

floats! {
    f16 in f32, f16::ONE;
    bf16 in f32, bf16::ONE;
    f32 in f32, 1.0;
    f64 in f64, 1.0;
}
