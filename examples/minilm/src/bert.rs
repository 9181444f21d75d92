//! The launches that take a padded batch of token ids to its embeddings.

use tile_kernel::prelude::*;
use tile_kernel::{Error, View, ViewMut};

use crate::kernels::{HEAD_SIZE, add_norm, attend, embed, linear, pool};
use crate::weights::{Affine, Weights};
use crate::{Config, ReadTensor};

/// A [`Bert`] of any element type.
pub trait Forward {
    /// `ids` is `[sentence, token]`, and `out` is `[sentence, feature]`.
    fn launch(
        &mut self,
        device: &Device,
        ids: View<u32, 2>,
        lengths: View<u32>,
        out: ViewMut<f32, 2>,
    ) -> Result<(), Error>;
}

/// The weights, and activations that batches of every shape share.
pub struct Bert<T: Element> {
    config: Config,
    weights: Weights<T>,
    hidden: Buffer<T>,
    /// The queries, keys and values, and later the inside of the feed-forward block.
    wide: Buffer<T>,
    attended: Buffer<T>,
    update: Buffer<T>,
}

impl<T: Float> Bert<T> {
    /// A batch may have up to `tokens` tokens, padding included.
    pub fn new(
        device: &Device,
        config: Config,
        read: ReadTensor,
        tokens: usize,
    ) -> anyhow::Result<Self> {
        let width = config.hidden_size;
        Ok(Self {
            config,
            weights: Weights::upload(device, &config, read)?,
            hidden: device.zeros(tokens * width)?,
            wide: device.zeros(tokens.saturating_mul(config.intermediate_size.max(3 * width)))?,
            attended: device.zeros(tokens * width)?,
            update: device.zeros(tokens * width)?,
        })
    }
}

impl<T: Float> Forward for Bert<T>
where
    embed: Supports<T>,
    linear: Supports<T>,
    attend: Supports<T>,
    add_norm: Supports<T>,
    pool: Supports<T>,
{
    fn launch(
        &mut self,
        device: &Device,
        ids: View<u32, 2>,
        lengths: View<u32>,
        out: ViewMut<f32, 2>,
    ) -> Result<(), Error> {
        let (config, weights) = (&self.config, &self.weights);
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        let (tokens, [sentences, length]) = (ids.len(), ids.shape());
        let mut hidden = matrix(&mut self.hidden, tokens, width)?;
        let mut attended = matrix(&mut self.attended, tokens, width)?;
        let mut update = matrix(&mut self.update, tokens, width)?;

        let project = |x: &ViewMut<T, 2>, with: &Affine<T>, out: &mut ViewMut<T, 2>, gelu| {
            let weight = with.weight.view([out.dim(1), x.dim(1)])?;
            linear(x.as_view(), weight, &with.bias, out, gelu).run(device)
        };
        let add = |hidden: &mut ViewMut<T, 2>, update: &ViewMut<T, 2>, norm: &Affine<T>| {
            add_norm(hidden, update.as_view(), &norm.weight, &norm.bias, config.layer_norm_eps)
                .run(device)
        };

        embed(
            ids,
            weights.words.view([config.vocab_size, width])?,
            weights.positions.view([config.max_position_embeddings, width])?,
            weights.segments.slice(..width)?,
            &weights.embedding_norm.weight,
            &weights.embedding_norm.bias,
            hidden.reborrow().reshape([sentences, length, width])?,
            config.layer_norm_eps,
        )
        .run(device)?;

        for layer in &weights.layers {
            let mut qkv = matrix(&mut self.wide, tokens, 3 * width)?;
            project(&hidden, &layer.qkv, &mut qkv, false)?;
            let qkv = qkv.as_view().reshape([sentences, length, 3 * heads, HEAD_SIZE])?;
            let by_head = attended.reborrow().reshape([sentences, length, heads, HEAD_SIZE])?;
            attend(qkv.permute([0, 2, 1, 3])?, lengths, by_head.permute([0, 2, 1, 3])?)
                .run(device)?;
            project(&attended, &layer.merge_heads, &mut update, false)?;
            add(&mut hidden, &update, &layer.attention_norm)?;

            let mut expanded = matrix(&mut self.wide, tokens, config.intermediate_size)?;
            project(&hidden, &layer.expand, &mut expanded, true)?;
            project(&expanded, &layer.contract, &mut update, false)?;
            add(&mut hidden, &update, &layer.output_norm)?;
        }

        let hidden = hidden.as_view().reshape([sentences, length, width])?;
        pool(hidden, lengths, out, config.normalise).run(device)
    }
}

/// The start of a buffer as a matrix.
pub fn matrix<T: Element>(
    buffer: &mut Buffer<T>,
    rows: usize,
    cols: usize,
) -> Result<ViewMut<'_, T, 2>, Error> {
    buffer.slice_mut(..rows * cols)?.reshape([rows, cols])
}
