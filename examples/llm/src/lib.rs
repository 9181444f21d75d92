//! Text from Llama and Qwen3. From token ids to the sampled token, every operation is a function of
//! [`tile_kernel_ops`].
//!
//! In reading order: a [`Config`] and a [`Source`] of weights make a [`Model`], which gives the logits of a
//! batch. An [`Engine`] runs requests through it, over a paged cache. A [`Chat`] turns text into
//! tokens and back.

mod cache;
mod chat;
mod config;
mod engine;
mod generation;
mod linear;
mod model;
mod request;
mod rope;
mod rows;
mod weights;

pub use chat::Chat;
pub use config::Config;
pub use engine::Engine;
pub use generation::Generation;
pub use model::Model;
pub use request::{Finish, Limits, Output, Request};
pub use rope::{Llama3Scaling, Rope};
pub use weights::{Part, Source, stored_dtype};

/// The example in the manual is compiled as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/llm.md")]
struct Manual;
