//! The arithmetic of a kernel's host expressions, which neither panics nor wraps in any profile.

use std::cell::Cell;

use super::Failure;
use crate::element::{bf16, f16};

/// Does one expression's arithmetic, and keeps its first failure.
///
/// A failed operation gives 1 and does not return early, since it may be inside a closure.
#[derive(Default)]
pub struct Guard(Cell<Option<Failure>>);

/// A primitive number. An operation gives `None` where Rust's own would panic or wrap.
#[diagnostic::on_unimplemented(
    message = "a kernel's attributes do no arithmetic on `{Self}`",
    label = "convert this to a primitive number"
)]
#[allow(missing_docs)]
pub trait Number: Copy + Default + PartialOrd {
    const ONE: Self;
    fn add(self, other: Self) -> Option<Self>;
    fn sub(self, other: Self) -> Option<Self>;
    fn mul(self, other: Self) -> Option<Self>;
    fn div(self, other: Self) -> Option<Self>;
    fn rem(self, other: Self) -> Option<Self>;
    fn neg(self) -> Option<Self>;
}

/// A number or a reference to one, as Rust's operators take.
#[diagnostic::on_unimplemented(
    message = "expected `{T}` in this arithmetic, found `{Self}`",
    label = "convert this with `as`"
)]
pub trait Operand<T> {
    /// The number.
    fn number(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T: Number> Operand<T> for T {
    fn number(self) -> T {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Number> Operand<T> for &T {
    fn number(self) -> T {
        *self
    }
}

/// What `as` converts to an integer.
pub trait Whole {
    /// The value rounded towards zero, unless it is NaN.
    fn whole(self) -> Option<i128>;
}

#[allow(missing_docs)]
pub trait Integer: Number {
    fn shl(self, bits: u32) -> Option<Self>;
    fn shr(self, bits: u32) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ident)+) => {$(
        impl Number for $type {
            const ONE: Self = 1;
            #[inline] fn add(self, other: Self) -> Option<Self> { self.checked_add(other) }
            #[inline] fn sub(self, other: Self) -> Option<Self> { self.checked_sub(other) }
            #[inline] fn mul(self, other: Self) -> Option<Self> { self.checked_mul(other) }
            #[inline] fn div(self, other: Self) -> Option<Self> { self.checked_div(other) }
            #[inline] fn rem(self, other: Self) -> Option<Self> { self.checked_rem(other) }
            #[inline] fn neg(self) -> Option<Self> { self.checked_neg() }
        }

        impl Integer for $type {
            #[inline]
            fn shl(self, bits: u32) -> Option<Self> {
                self.checked_shl(bits).filter(|shifted| shifted >> bits == self)
            }
            #[inline] fn shr(self, bits: u32) -> Option<Self> { self.checked_shr(bits) }
        }

        impl Whole for $type {
            #[inline] fn whole(self) -> Option<i128> { self.try_into().ok() }
        }
    )+};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! floats {
    ($($type:ident: $one:expr),+) => {$(
        impl Number for $type {
            const ONE: Self = $one;
            #[inline] fn add(self, other: Self) -> Option<Self> { Some(self + other) }
            #[inline] fn sub(self, other: Self) -> Option<Self> { Some(self - other) }
            #[inline] fn mul(self, other: Self) -> Option<Self> { Some(self * other) }
            #[inline] fn div(self, other: Self) -> Option<Self> { Some(self / other) }
            #[inline] fn rem(self, other: Self) -> Option<Self> { Some(self % other) }
            #[inline] fn neg(self) -> Option<Self> { Some(-self) }
        }

        impl Whole for $type {
            #[inline]
            fn whole(self) -> Option<i128> {
                (!self.is_nan()).then_some(f64::from(self) as i128)
            }
        }
    )+};
}

floats!(f16: f16::ONE, bf16: bf16::ONE, f32: 1.0, f64: 1.0);

impl Whole for bool {
    #[inline]
    fn whole(self) -> Option<i128> {
        Some(self.into())
    }
}

#[allow(missing_docs)]
impl Guard {
    #[inline]
    pub fn failure(&self) -> Option<Failure> {
        self.0.get()
    }

    /// The result of one of `std`'s `checked_` methods.
    #[inline]
    pub fn checked<T: Number>(&self, result: Option<T>) -> T {
        result.unwrap_or_else(|| self.fail(Failure::Overflow))
    }

    /// The argument of a method such as `div_ceil`.
    #[inline]
    pub fn divisor<T: Number>(&self, divisor: T) -> T {
        let divides = T::ONE.div(divisor).is_some();
        if divides { divisor } else { self.fail(Failure::DivisionByZero) }
    }

    #[inline]
    pub fn add<T: Number>(&self, a: impl Operand<T>, b: impl Operand<T>) -> T {
        self.checked(a.number().add(b.number()))
    }

    #[inline]
    pub fn sub<T: Number>(&self, a: impl Operand<T>, b: impl Operand<T>) -> T {
        self.checked(a.number().sub(b.number()))
    }

    #[inline]
    pub fn mul<T: Number>(&self, a: impl Operand<T>, b: impl Operand<T>) -> T {
        self.checked(a.number().mul(b.number()))
    }

    #[inline]
    pub fn div<T: Number>(&self, a: impl Operand<T>, b: impl Operand<T>) -> T {
        self.checked(a.number().div(self.divisor(b.number())))
    }

    #[inline]
    pub fn rem<T: Number>(&self, a: impl Operand<T>, b: impl Operand<T>) -> T {
        self.checked(a.number().rem(self.divisor(b.number())))
    }

    /// `divide` is `div_euclid` or `rem_euclid`, which fail where `/` does.
    #[inline]
    pub fn euclid<T: Number>(&self, a: impl Operand<T>, b: T, divide: fn(T, T) -> T) -> T {
        let (a, b) = (a.number(), self.divisor(b));
        self.checked(a.div(b).map(|_| divide(a, b)))
    }

    #[inline]
    pub fn neg<T: Number>(&self, a: impl Operand<T>) -> T {
        self.checked(a.number().neg())
    }

    #[inline]
    pub fn abs<T: Number>(&self, a: impl Operand<T>) -> T {
        let a = a.number();
        if a < T::default() { self.neg(a) } else { a }
    }

    #[inline]
    pub fn clamp<T: Number>(&self, a: impl Operand<T>, least: T, most: T) -> T {
        match a.number() {
            _ if least.partial_cmp(&most).is_none_or(|order| order.is_gt()) => {
                self.fail(Failure::EmptyRange)
            }
            a if a < least => least,
            a if a > most => most,
            a => a,
        }
    }

    #[inline]
    pub fn shl<T: Integer>(&self, a: impl Operand<T>, bits: impl Whole) -> T {
        self.checked(a.number().shl(self.cast(bits)))
    }

    #[inline]
    pub fn shr<T: Integer>(&self, a: impl Operand<T>, bits: impl Whole) -> T {
        self.checked(a.number().shr(self.cast(bits)))
    }

    #[inline]
    pub fn cast<T: Integer + TryFrom<i128>>(&self, value: impl Whole) -> T {
        self.checked(value.whole().and_then(|value| value.try_into().ok()))
    }

    #[inline]
    fn fail<T: Number>(&self, failure: Failure) -> T {
        self.0.set(self.0.get().or(Some(failure)));
        T::ONE
    }
}
