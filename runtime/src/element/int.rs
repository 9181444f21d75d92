//! The methods of integers.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::Num;
use super::methods::{declare, define};
use crate::fault::{FaultKind, raise};

/// Hands `$then` each method: its documentation, its signature and its body. The trait, its
/// implementations and the methods of tiles are all made from this list.
macro_rules! int_methods {
    ($then:ident) => {
        $then! {
            /// The same as `+`, which wraps in a kernel.
            fn wrapping_add(x, other: Self) -> Self { x.wrapping_add(other) }
            /// The same as `-`, which wraps in a kernel.
            fn wrapping_sub(x, other: Self) -> Self { x.wrapping_sub(other) }
            /// The same as `*`, which wraps in a kernel.
            fn wrapping_mul(x, other: Self) -> Self { x.wrapping_mul(other) }
            /// The quotient, rounded towards +∞. A zero divisor is a fault.
            fn div_ceil(x, divisor: Self) -> Self {
                let divisor = nonzero(divisor);
                let rest = x.wrapping_rem(divisor);
                let was_rounded_down = rest != 0 && (rest > 0) == (divisor > 0);
                x.wrapping_div(divisor).wrapping_add(was_rounded_down as Self)
            }
            /// `self.div_ceil(step) * step`. A zero step is a fault.
            fn next_multiple_of(x, step: Self) -> Self { Int::div_ceil(x, step).wrapping_mul(step) }
            /// The sum, held within the type's range.
            fn saturating_add(x, other: Self) -> Self { x.saturating_add(other) }
            /// The difference, held within the type's range.
            fn saturating_sub(x, other: Self) -> Self { x.saturating_sub(other) }
            /// The high half of the double-width product; `*` gives the low half.
            fn mul_high(x, other: Self) -> Self {
                ((x as i128).wrapping_mul(other as i128) >> Self::BITS) as Self
            }
            /// Raises to a power, wrapping.
            fn pow(x, exponent: u32) -> Self { x.wrapping_pow(exponent) }
            /// Shifts left; the bits that leave come back on the right.
            fn rotate_left(x, bits: u32) -> Self { x.rotate_left(bits) }
            /// Shifts right; the bits that leave come back on the left.
            fn rotate_right(x, bits: u32) -> Self { x.rotate_right(bits) }
            /// The bits in the opposite order.
            fn reverse_bits(x) -> Self { x.reverse_bits() }
            /// The number of bits that are set.
            fn count_ones(x) -> u32 { x.count_ones() }
            /// The number of zero bits above the highest that is set.
            fn leading_zeros(x) -> u32 { x.leading_zeros() }
            /// The number of zero bits below the lowest that is set.
            fn trailing_zeros(x) -> u32 { x.trailing_zeros() }
        }
    };
}

pub(crate) use int_methods;

/// A signed or unsigned integer of up to 64 bits. The trait is sealed.
pub trait Int:
    Num
    + Shift
    + Eq
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// The width in bits.
    const BITS: u32;

    int_methods!(declare);
}

/// Shifts as kernels have them: the amount is taken modulo the width.
#[doc(hidden)]
pub trait Shift {
    fn shifted_left(self, amount: Self) -> Self;
    fn shifted_right(self, amount: Self) -> Self;
}

macro_rules! integers {
    ($($type:ident)+) => {$(
        impl Int for $type {
            const BITS: u32 = $type::BITS;

            int_methods!(define);
        }

        impl Shift for $type {
            #[inline(always)]
            fn shifted_left(self, amount: Self) -> Self {
                self.wrapping_shl(amount as u32)
            }
            #[inline(always)]
            fn shifted_right(self, amount: Self) -> Self {
                self.wrapping_shr(amount as u32)
            }
        }
    )+};
}

integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// A divisor that is safe to use. Zero is a fault, and becomes one.
#[inline]
#[track_caller]
pub(super) fn nonzero<T: Num>(divisor: T) -> T {
    if divisor == T::ZERO {
        raise(FaultKind::DivisionByZero, || "an integer was divided by zero".to_owned());
        return T::ONE;
    }
    divisor
}
