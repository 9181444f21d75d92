//! The methods that tiles share with scalars.

use super::tile::Tile;
use crate::element::{Element, Float, Int, Num, float_methods, int_methods};

macro_rules! tile_of {
    (Self) => { Self };
    ($element:ty) => { Tile<$element> };
}

macro_rules! each_element {
    ($apply:expr, $a:expr) => {
        $a.map($apply)
    };
    ($apply:expr, $a:expr, $b:expr) => {
        $a.zip($b, $apply)
    };
    ($apply:expr, $a:expr, $b:expr, $c:expr) => {
        $a.zip3($b, $c, $apply)
    };
}

macro_rules! lift {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($x:ident $(, $arg:ident: $ty:tt)*) -> $out:tt $body:block
    )+) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self $(, $arg: tile_of!($ty))*) -> tile_of!($out) {
            each_element!(T::$name, self $(, $arg)*)
        }
    )+};
}

/// Element-wise methods of integers.
impl<T: Int> Tile<T> {
    int_methods!(lift);
}

/// Element-wise methods of floats. Halves compute in `f32` and round once for each operation.
impl<T: Float> Tile<T> {
    float_methods!(lift);
}

/// Element-wise methods of integers and floats.
impl<T: Num> Tile<T> {
    /// The lesser of each pair. NaN is skipped, and −0.0 is less than 0.0.
    #[track_caller]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, T::min)
    }

    /// The greater of each pair. NaN is skipped, and 0.0 is greater than −0.0.
    #[track_caller]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, T::max)
    }

    /// The lesser of each pair, or NaN if either is. −0.0 is less than 0.0.
    #[track_caller]
    pub fn minimum(self, other: Self) -> Self {
        self.zip(other, T::minimum)
    }

    /// The greater of each pair, or NaN if either is. 0.0 is greater than −0.0.
    #[track_caller]
    pub fn maximum(self, other: Self) -> Self {
        self.zip(other, T::maximum)
    }

    /// `low` where the element is below it, else `high` where it is above that, else the element.
    #[track_caller]
    pub fn clamp(self, low: Self, high: Self) -> Self {
        self.zip3(low, high, T::clamp)
    }

    /// The magnitude. The lowest signed integer wraps to itself.
    pub fn abs(self) -> Self {
        self.map(T::abs)
    }

    /// 1 or −1 by the sign. An integer zero gives 0, a float zero goes by its sign bit, and NaN
    /// stays NaN.
    pub fn signum(self) -> Self {
        self.map(T::signum)
    }

    /// The quotient that leaves a remainder of zero or more. An integer zero divisor is a fault.
    #[track_caller]
    pub fn div_euclid(self, divisor: Self) -> Self {
        self.zip(divisor, T::div_euclid)
    }

    /// The remainder that is zero or more. An integer zero divisor is a fault.
    #[track_caller]
    pub fn rem_euclid(self, divisor: Self) -> Self {
        self.zip(divisor, T::rem_euclid)
    }
}

impl Tile<bool> {
    /// `if_true` where this mask holds, and `if_false` elsewhere. Both are computed in full.
    #[track_caller]
    pub fn select<T: Element>(self, if_true: Tile<T>, if_false: Tile<T>) -> Tile<T> {
        self.zip3(if_true, if_false, super::ops::select)
    }
}

impl<T: Element> Tile<T> {
    /// Runs PTX on each element: `%0` is the result and `%1` the element. The CPU device calls
    /// `on_cpu` instead, which is any Rust and also declares the types.
    ///
    /// # Safety
    ///
    /// The PTX must compute its result from its operands alone, with no other effect.
    pub unsafe fn map_ptx<U: Element>(self, ptx: &str, on_cpu: impl FnMut(T) -> U) -> Tile<U> {
        let _ = ptx;
        self.map(on_cpu)
    }
}
