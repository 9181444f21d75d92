//! The types that buffers and tiles hold, and the meaning of each operation on one value.

mod dtype;
mod float;
mod fp8;
mod int;
mod methods;
mod model;
mod num;

use std::fmt::{Debug, Display};

pub use dtype::DType;
use dtype::HasDType;
pub use float::Float;
pub(crate) use float::float_methods;
pub use fp8::{f8e4m3, f8e5m2};
pub use half::{bf16, f16};
pub use int::Int;
pub(crate) use int::int_methods;
pub use model::ModelFloat;
pub use num::{MinMax, Num};

/// A type that buffers and tiles can hold: `bool`, an integer of up to 64 bits, a [`Float`],
/// [`f8e4m3`] or [`f8e5m2`]. The trait is sealed.
pub trait Element:
    Convert + HasDType + Copy + Default + Debug + Display + PartialEq + Send + Sync + 'static
{
    /// Zero, or `false`. All of its bits are zero.
    const ZERO: Self;

    /// The type's name in Rust.
    #[doc(hidden)]
    const NAME: &'static str;

    /// Converts as `as` does: integers wrap, and a float rounds towards zero and saturates on its
    /// way to an integer, with NaN becoming 0.
    ///
    /// A cast to `bool` is `!= 0`. A cast to a half or to fp8 goes through `f32` and rounds to
    /// nearest even; fp8 saturates at its largest finite value.
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        self.convert()
    }

    /// Reads the bits as another type of the same size. Neither type is `bool`.
    #[inline(always)]
    fn bit_cast<U: Element>(self) -> U {
        U::from_word(self.to_word())
    }
}

/// Casts, each by way of the widest type of its kind. Users cannot name it, so it seals
/// [`Element`].
#[doc(hidden)]
pub trait Convert: Sized {
    fn convert<U: Element>(self) -> U;
    fn from_signed(value: i64) -> Self;
    fn from_unsigned(value: u64) -> Self;
    fn from_float(value: f64) -> Self;
    /// The bits, in the low end of a word.
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! element {
    ($type:ident, $zero:expr) => {
        impl Element for $type {
            const ZERO: Self = $zero;
            const NAME: &'static str = stringify!($type);
        }
    };
}

/// Types that `as` converts.
macro_rules! primitives {
    ($($type:ident)+: $from_widest:ident,
     |$x:ident| $to_word:expr, |$word:ident| $from_word:expr) => {$(
        element!($type, 0 as $type);

        impl Convert for $type {
            #[inline(always)]
            fn convert<U: Element>(self) -> U {
                U::$from_widest(self as _)
            }
            #[inline(always)]
            fn from_signed(value: i64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn from_unsigned(value: u64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn from_float(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn to_word(self) -> u64 {
                let $x = self;
                $to_word as u64
            }
            #[inline(always)]
            fn from_word($word: u64) -> Self {
                $from_word
            }
        }
    )+};
}

primitives!(i8 i16 i32 i64 isize: from_signed, |x| x.cast_unsigned(), |word| word as Self);
primitives!(u8 u16 u32 u64 usize: from_unsigned, |x| x, |word| word as Self);
primitives!(f32 f64: from_float, |x| x.to_bits(), |word| Self::from_bits(word as _));

/// Floats narrower than `f32`.
macro_rules! narrow_floats {
    ($($type:ident)+) => {$(
        element!($type, $type::from_bits(0));

        impl Convert for $type {
            #[inline]
            fn convert<U: Element>(self) -> U {
                // A cast to the same type must not saturate an infinite fp8.
                if size_of::<U>() == 1 && U::NAME == Self::NAME {
                    return self.bit_cast();
                }
                U::from_float(self.to_f32() as f64)
            }
            #[inline]
            fn from_signed(value: i64) -> Self {
                Self::from_f32(value as f32)
            }
            #[inline]
            fn from_unsigned(value: u64) -> Self {
                Self::from_f32(value as f32)
            }
            #[inline]
            fn from_float(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
            #[inline]
            fn to_word(self) -> u64 {
                self.to_bits().into()
            }
            #[inline]
            fn from_word(word: u64) -> Self {
                Self::from_bits(word as _)
            }
        }
    )+};
}

narrow_floats!(f16 bf16 f8e4m3 f8e5m2);

element!(bool, false);

impl Convert for bool {
    fn convert<U: Element>(self) -> U {
        U::from_unsigned(self.into())
    }
    fn from_signed(value: i64) -> Self {
        value != 0
    }
    fn from_unsigned(value: u64) -> Self {
        value != 0
    }
    fn from_float(value: f64) -> Self {
        value != 0.0
    }
    fn to_word(self) -> u64 {
        self.into()
    }
    fn from_word(word: u64) -> Self {
        word != 0
    }
}
