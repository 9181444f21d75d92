//! Casts of whole tiles.

use std::any::Any;

use half::slice::HalfFloatSliceExt;

use super::processor::with_wide_vectors;
use super::{Tile, repeat_blocks};
use crate::element::{Element, bf16, f16};

impl<T: Element> Tile<T> {
    /// Converts each element as `as` does: integers wrap, and a float rounds towards zero and
    /// saturates on its way to an integer, with NaN becoming 0.
    ///
    /// A cast to `bool` is `!= 0`. A cast to a half or to fp8 goes through `f32` and rounds to
    /// nearest even; fp8 saturates at its largest finite value.
    pub fn cast<U: Element>(self) -> Tile<U> {
        if let Some(same) = (&self as &dyn Any).downcast_ref::<Tile<U>>() {
            return same.clone();
        }
        let mut converted = None;
        convert_halves(&self, &mut converted);
        match converted {
            Some(converted) => converted,
            None => self.map(T::cast),
        }
    }

    /// Reads each element's bits as another type of the same size. Neither type is `bool`.
    pub fn bit_cast<U: Element>(self) -> Tile<U> {
        self.map(T::bit_cast)
    }
}

/// Fills `to`, an `Option` of a tile, if the cast is between a half and `f32`.
///
/// A scalar `f16` looks for the processor's conversion instructions each time, and a slice only
/// once. This is not generic, so users' crates do not compile it.
fn convert_halves(from: &dyn Any, to: &mut dyn Any) {
    convert(from, to, <[f16]>::convert_to_f32_slice);
    convert(from, to, |wide, narrow: &mut [f16]| narrow.convert_from_f32_slice(wide));
    convert(from, to, <[bf16]>::convert_to_f32_slice);
    convert(from, to, |wide, narrow: &mut [bf16]| narrow.convert_from_f32_slice(wide));
}

fn convert<T: Element, U: Element>(from: &dyn Any, to: &mut dyn Any, all: impl Fn(&[T], &mut [U])) {
    let Some(from) = from.downcast_ref::<Tile<T>>() else { return };
    let Some(to) = to.downcast_mut::<Option<Tile<U>>>() else { return };
    let mut elements = repeat_blocks(&[U::ZERO], 1, from.len());
    with_wide_vectors(
        #[inline(always)]
        || all(from.elements(), &mut elements),
    );
    *to = Some(Tile::new(from.shape, elements));
}
