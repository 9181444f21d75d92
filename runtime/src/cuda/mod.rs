//! The thin, unsafe layer over the CUDA driver.

mod alias;
pub(crate) mod driver;
mod function;
mod graph;
mod launch_config;
mod library;
mod mapped;
mod peers;
mod pinned;
mod relaxed;
mod staging;
mod stream;
mod tensor_map;

pub(crate) use function::Function;
pub(crate) use graph::{Capture, Capturing, Executable};
pub(crate) use mapped::map_words;
pub(crate) use peers::Peers;
pub(crate) use pinned::{Direction, Fence, Transfer};
pub(crate) use relaxed::Relaxed;
pub(crate) use staging::Staging;
pub(crate) use stream::{Gpu, is_capturing};
pub(crate) use tensor_map::{DataType, EncodedMap, Geometry};
