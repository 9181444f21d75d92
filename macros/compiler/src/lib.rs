//! The back end of tile-kernel: tile IR in, CUDA C out.
//!
//! `ir` is the input, `passes` lists what is done to it, and `emit` writes the text. `analysis`
//! and `layout` serve both, and `plan` says which lowerings a kernel gets.

mod analysis;
mod emit;
mod headers;
pub mod ir;
mod layout;
pub mod output;
mod passes;
mod plan;

pub use headers::HEADERS;
pub use output::{Error, Header, Lowering, Need, TensorMap};

/// Lowers one variant. The launcher takes the first lowering that the card and the arguments
/// allow; the last one needs nothing of the arguments.
pub fn compile(kernel: &ir::Kernel) -> Result<Vec<Lowering>, Error> {
    passes::compile(kernel, None)
}

/// As [`compile`], and shows `observe` the name and the IR of each stage.
pub fn compile_observed(
    kernel: &ir::Kernel,
    observe: &mut dyn FnMut(&str, &str),
) -> Result<Vec<Lowering>, Error> {
    passes::compile(kernel, Some(observe))
}
