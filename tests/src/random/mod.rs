//! Random kernels: the CPU device, which shares no lowering with the CUDA C, is their reference.

mod case;
pub mod generator;
mod trial;
mod workers;

pub use case::{Agreement, Case, Subject};
pub use trial::{FirstAxis, Operand, Parameter, Trial};
pub use workers::run;
