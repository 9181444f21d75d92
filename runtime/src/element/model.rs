//! The floats that models compute in.

use super::{Float, bf16, f16};

/// `f32`, [`struct@f16`] or [`bf16`].
///
/// A kernel whose one type parameter lists just these three supports any `T: ModelFloat`, so generic
/// host code needs no [`Supports`](crate::Supports) bound for it.
pub trait ModelFloat: Float {
    #[doc(hidden)]
    const POSITION: usize;
}

impl ModelFloat for f32 {
    const POSITION: usize = 0;
}

impl ModelFloat for f16 {
    const POSITION: usize = 1;
}

impl ModelFloat for bf16 {
    const POSITION: usize = 2;
}
