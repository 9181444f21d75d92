//! GPU kernels as Rust functions over tiles.

mod element;
#[doc(hidden)]
pub mod lang;
pub mod prelude;

pub use element::{Element, Float, Int, Num, bf16, f8e4m3, f8e5m2, f16};
pub use lang::{Tensor, Tile};
