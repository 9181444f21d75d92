//! The sizes of a model, and which of them the kernels can run.

use anyhow::{Result, ensure};

use crate::kernels::{HEAD_SIZE, MAX_WIDTH};

/// What an encoder is made of. The names are those of Hugging Face's `config.json`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "pretrained", derive(serde::Deserialize))]
pub struct Config {
    /// The number of token ids.
    pub vocab_size: usize,
    /// The most tokens of one sentence.
    pub max_position_embeddings: usize,
    /// The number of segment embeddings, of which a lone sentence takes the first.
    pub type_vocab_size: usize,
    /// The features of a token, and of an embedding.
    pub hidden_size: usize,
    /// The features inside a feed-forward block.
    pub intermediate_size: usize,
    /// The number of layers.
    pub num_hidden_layers: usize,
    /// The number of attention heads.
    pub num_attention_heads: usize,
    /// What layer normalisation adds to a variance.
    pub layer_norm_eps: f32,
    /// Whether embeddings are scaled to length 1.
    #[cfg_attr(feature = "pretrained", serde(skip))]
    pub normalise: bool,
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { hidden_size, num_attention_heads, .. } = *self;
        ensure!(
            (1..=MAX_WIDTH).contains(&hidden_size)
                && num_attention_heads.checked_mul(HEAD_SIZE) == Some(hidden_size),
            "the model has {hidden_size} features in {num_attention_heads} heads, but the kernels \
             take up to {MAX_WIDTH} in heads of {HEAD_SIZE}; choose another model, or change \
             `MAX_WIDTH` and `HEAD_SIZE` in kernels.rs"
        );
        ensure!(
            self.layer_norm_eps >= 0.0,
            "`layer_norm_eps` is {}; set it to a small positive number, such as 1e-12",
            self.layer_norm_eps
        );
        Ok(())
    }
}
