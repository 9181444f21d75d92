//! The thin, unsafe layer over the CUDA driver.

pub(crate) mod driver;
mod function;
mod graph;
mod stream;

pub(crate) use function::Function;
pub(crate) use graph::{Capture, Executable};
pub(crate) use stream::Gpu;
