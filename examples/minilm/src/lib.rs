//! Sentence embeddings from BERT encoders such as `sentence-transformers/all-MiniLM-L6-v2`.
//!
//! An [`Encoder`] turns token ids into embeddings, with nothing but the [`kernels`]. The feature
//! `pretrained` adds the module of that name, which reads or downloads a model and its tokenizer.

mod bert;
mod config;
mod encoder;
pub mod kernels;
#[cfg(feature = "pretrained")]
pub mod pretrained;
mod weights;

pub use config::Config;
pub use encoder::{Encoder, Precision};
pub use weights::ReadTensor;

/// The example in the manual is compiled as a doctest.
#[cfg(all(doctest, feature = "pretrained"))]
#[doc = include_str!("../../../docs/model.md")]
struct Manual;
