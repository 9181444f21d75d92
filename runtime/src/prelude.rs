//! What a kernel and the code that launches it need: `use tile_kernel::prelude::*;`.
//!
//! A helper may not take the name of a function here, so these stay few; the rest of the language
//! is methods.

#[doc(inline)]
pub use crate::lang::{
    arange, dot, dot_fast_accum, dot_tf32, full, num_programs, program_id, zeros,
};
pub use crate::{Buffer, Device, Supports};
pub use crate::{Element, Float, Int, Num, Tensor, Tile, bf16, f8e4m3, f8e5m2, f16};
pub use crate::{specialize, tile_const, tile_fn, tile_kernel};
