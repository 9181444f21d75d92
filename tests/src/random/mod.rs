//! Random kernels: the CPU device, which shares no lowering with the CUDA C, is their reference.
//! That of a kernel with `fast_math` is the same kernel without.

mod case;
mod fast_math;
pub mod generator;
mod trial;
mod workers;

pub use case::{Agreement, Case, Kernels, Subject};
pub use trial::{FirstAxis, Operand, Parameter, Trial};
pub use workers::run;
