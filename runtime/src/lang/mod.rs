//! The kernel language as plain Rust. The CPU device runs kernels through it.

mod fault;

pub(crate) use fault::raise;
pub use fault::{Fault, FaultKind, faulted};

pub use crate::element::{Element, Float, Int, MinMax, Num, bf16, f8e4m3, f8e5m2, f16};
