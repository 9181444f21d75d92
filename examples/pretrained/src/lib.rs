//! What the example models share: a model's [`Files`], in a folder or on Hugging Face, and the
//! [`Tensors`] in them.

mod files;
mod hub;
mod tensors;
mod text;

pub use files::Files;
pub use tensors::{StoredTensor, Tensors};
pub use text::decode_text;
