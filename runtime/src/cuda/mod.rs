//! The thin, unsafe layer over the CUDA driver.

mod cluster;
pub(crate) mod driver;
mod function;
mod graph;
mod stream;
mod tensor_map;

pub(crate) use function::Function;
pub(crate) use graph::{Capture, Executable};
pub(crate) use stream::Gpu;
pub(crate) use tensor_map::EncodedMap;
