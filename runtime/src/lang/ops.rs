//! Rust's operators as kernels have them, on two scalars or two tiles.
//!
//! Integers wrap, a shift takes its amount modulo the width, and comparing tiles gives a tile.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::tile::Tile;
use crate::element::{Element, Int, Num};
use crate::fault::{blame_caller, faulted};

/// A scalar or a tile.
pub trait Operand: Sized {
    /// The type of its elements.
    type Element: Element;
    /// The same kind of value, with elements of type `U`.
    type With<U: Element>;

    /// Applies a function to each element.
    fn each(self, apply: impl FnMut(Self::Element) -> Self::Element) -> Self;

    /// Applies a function to each pair of elements.
    #[track_caller]
    fn pairwise(
        self,
        other: Self,
        apply: impl FnMut(Self::Element, Self::Element) -> Self::Element,
    ) -> Self;

    /// Tests each pair of elements.
    #[track_caller]
    fn compare(
        self,
        other: Self,
        test: impl FnMut(Self::Element, Self::Element) -> bool,
    ) -> Self::With<bool>;
}

impl<T: Element> Operand for T {
    type Element = T;
    type With<U: Element> = U;

    fn each(self, mut apply: impl FnMut(T) -> T) -> T {
        apply(self)
    }

    fn pairwise(self, other: T, mut apply: impl FnMut(T, T) -> T) -> T {
        let had_faulted = faulted();
        let result = apply(self, other);
        blame_caller(had_faulted);
        result
    }

    fn compare(self, other: T, mut test: impl FnMut(T, T) -> bool) -> bool {
        test(self, other)
    }
}

impl<T: Element> Operand for Tile<T> {
    type Element = T;
    type With<U: Element> = Tile<U>;

    fn each(self, apply: impl FnMut(T) -> T) -> Self {
        self.map(apply)
    }

    fn pairwise(self, other: Self, apply: impl FnMut(T, T) -> T) -> Self {
        self.zip(other, apply)
    }

    fn compare(self, other: Self, test: impl FnMut(T, T) -> bool) -> Tile<bool> {
        self.zip(other, test)
    }
}

macro_rules! binary {
    ($($name:ident $symbol:literal: $bound:path = $method:ident;)+) => {$(
        #[doc = concat!("`a ", $symbol, " b`")]
        #[track_caller]
        pub fn $name<T: $bound, V: Operand<Element = T>>(a: V, b: V) -> V {
            a.pairwise(b, T::$method)
        }
    )+};
}

binary! {
    add "+": Num = plus;
    sub "-": Num = minus;
    mul "*": Num = times;
    div "/": Num = over;
    rem "%": Num = modulo;
    and "&": BitAnd<Output = T> = bitand;
    or "|": BitOr<Output = T> = bitor;
    xor "^": BitXor<Output = T> = bitxor;
    shl "<<": Int = shifted_left;
    shr ">>": Int = shifted_right;
}

macro_rules! comparisons {
    ($($name:ident $operator:tt)+) => {$(
        #[doc = concat!("`a ", stringify!($operator), " b`")]
        #[track_caller]
        pub fn $name<V: Operand<Element: PartialOrd>>(a: V, b: V) -> V::With<bool> {
            a.compare(b, |a, b| a $operator b)
        }
    )+};
}

comparisons!(eq == ne != lt < le <= gt > ge >=);

/// `-a`
pub fn neg<T: Num, V: Operand<Element = T>>(a: V) -> V {
    a.each(T::negated)
}

/// `!a`
pub fn not<T: Not<Output = T>, V: Operand<Element = T>>(a: V) -> V {
    a.each(T::not)
}

/// `condition.select(if_true, if_false)` on a scalar condition.
pub fn select<V>(condition: bool, if_true: V, if_false: V) -> V {
    if condition { if_true } else { if_false }
}
