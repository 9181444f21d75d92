//! What a kernel and the code that launches it need: `use tile_kernel::prelude::*;`.
//!
//! A helper may not take the name of a function here, so these stay few; the rest of the language
//! is methods.

pub use crate::device::{Buffer, Device};
pub use crate::element::{Element, Float, Int, Num, bf16, f8e4m3, f8e5m2, f16};
pub use crate::kernel::Supports;
pub use crate::lang::{Tensor, Tile};
#[doc(inline)]
pub use crate::lang::{
    arange, dot, dot_fast_accum, dot_tf32, full, num_programs, program_id, zeros,
};
pub use tile_kernel_macros::{specialize, tile_const, tile_fn, tile_impl, tile_kernel, tile_type};
