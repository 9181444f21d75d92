//! The kernel language as plain Rust. The CPU device runs kernels through it, and editors read
//! its documentation.
//!
//! The macro knows the type of every expression, so nothing here is overloaded:
//!
//! | in a kernel | here |
//! | --- | --- |
//! | `a + b`, `a < b`, `!a` | [`ops`], on two scalars or two tiles |
//! | a scalar that meets a tile | `Tile::from(scalar)` |
//! | a method of a scalar | that of [`Element`], [`Num`], [`MinMax`], [`Int`] or [`Float`] |
//! | a method of a tuple of tiles | that of [`Tiles`] |
//! | `&[T]`, `&mut Tensor<T, RANK>`, .. | [`View`] |
//! | `x[i]`, `x[i] = v` | [`View::read`], [`View::write`] |
//! | `tile[i]` | [`Tile::read`] |
//! | `x.at(..)` | [`View::at`], or [`View::at_scalar`] if no index is a tile |
//! | a failed `assert!`, `println!` | [`fail`], [`print()`] |
//!
//! Nothing panics. A mistake is recorded as a [`Fault`], and the operation gives a harmless value.

mod access;
mod built_in;
mod dot;
mod element_wise;
mod fold;
mod grid;
mod helper;
mod memory;
pub mod ops;
mod part;
mod place;
mod program;
mod race;
mod rearrange;
mod selection;
mod shape;
mod steps;
#[cfg(test)]
mod tests;
mod tile;
mod tuple;
mod view;

pub use crate::fault::{Fault, FaultKind, fail, faulted};
pub use access::{Access, Shared, Writable};
pub use built_in::{built_in, built_in_type};
pub use dot::{dot, dot_fast_accum, dot_tf32};
pub use grid::{num_programs, program_id};
pub use helper::{Takes, called_a_helper};
pub use place::{Place, ScalarPlace};
pub use program::{print, run};
pub use shape::Sides;
pub use steps::{Order, steps};
pub use tile::{Tile, arange, full, zeros};
pub use tuple::Tiles;
pub use view::{Tensor, View};

pub use crate::element::{Element, Float, Int, MinMax, Num, bf16, f8e4m3, f8e5m2, f16};
