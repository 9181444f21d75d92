//! The back end of tile-kernel: tile IR in, CUDA C out.
//!
//! `ir` is the input, `pipeline` lists the `passes` that lower it, and `emit` prints the text.
//! `docs/internals` describes each layer, and `tests/tests/layers.rs` holds their order.

mod analysis;
pub mod archive;
mod codegen_plan;
mod emit;
mod headers;
pub mod ir;
mod layout;
pub mod output;
mod passes;
mod pipeline;
mod plan;
mod ptxas;
pub mod source;
mod target;
mod types;
mod verify;

pub use headers::HEADERS;
pub use output::{Compiled, Error, Header, Lowering, Need, Purpose, TensorMap, Tier};

/// Differs between any two compilers that could lower a kernel differently.
pub const IDENTITY: &str = env!("TILE_KERNEL_COMPILER_IDENTITY");

/// Lowers one variant for the usual launches: those with row-major, aligned arguments, on Hopper and
/// on any card. Last comes the lowering that needs nothing of the arguments.
pub fn compile(kernel: &ir::Kernel) -> Result<Compiled, Error> {
    pipeline::compile(kernel, None)
}

/// As [`compile`], and shows `observe` the name and the IR of each stage.
pub fn compile_observed(
    kernel: &ir::Kernel,
    observe: &mut dyn FnMut(&str, &str),
) -> Result<Compiled, Error> {
    pipeline::compile(kernel, Some(observe))
}

/// Every lowering that fits a card, the fastest first, for arguments whose stride is 1 on these axes.
/// `None` is for a scalar, or for memory with no such axis. [`compile`]'s last lowering is left out.
pub fn compile_for(
    kernel: &ir::Kernel,
    unit_axes: &[Option<usize>],
) -> Result<Vec<Lowering>, Error> {
    pipeline::compile_for(kernel, unit_axes)
}
