//! The transformer: from token ids to logits.

use tile_kernel::{Device, Error, ModelFloat, View, ViewMut};
use tile_kernel_ops::{self as ops, AttentionOptions, HeadNorms, PagedCache, Sequences};
use tile_kernel_ops::{Input, Quantisation, Rotary};

use crate::cache::Cache;
use crate::weights::{Layer, Loader, Weights};
use crate::{Config, Source};

/// A Llama or a Qwen3 on a device, which computes in `T`. An [`Engine`](crate::Engine) runs it.
pub struct Model<T> {
    pub(crate) device: Device,
    pub(crate) config: Config,
    weights: Weights<T>,
}

/// The newest tokens of some sequences, as many of each.
pub(crate) struct Batch<'a> {
    /// `[sequence, token]`.
    pub ids: View<'a, u32, 2>,
    /// Each sequence's pages.
    pub pages: View<'a, u32, 2>,
    /// Each sequence's length with these tokens, or 0 for an idle row.
    pub lengths: View<'a, u32>,
    /// No token comes before these, so attention need not gather its keys from the pages.
    pub is_start: bool,
    pub rotary: Rotary<'a>,
}

/// What a layer computes, with a row for each token.
struct Activations<'a, T> {
    residual: ViewMut<'a, T, 2>,
    qkv: ViewMut<'a, T, 2>,
    attended: ViewMut<'a, T, 2>,
    inner: ViewMut<'a, T, 2>,
}

impl<T: ModelFloat> Model<T> {
    /// Puts the weights on a device. A `quantisation` is for every matrix but the embeddings.
    pub fn load(
        device: &Device,
        config: &Config,
        source: &dyn Source<T>,
        quantisation: Option<Quantisation>,
    ) -> anyhow::Result<Self> {
        config.check()?;
        let weights = Loader { device, config, source, quantisation }.load()?;
        Ok(Self { device: device.clone(), config: config.clone(), weights })
    }

    /// Adds the batch to the cache, and writes the logits that follow each sequence's last token.
    pub(crate) fn forward(
        &self,
        device: &Device,
        batch: &Batch,
        cache: &mut Cache<T>,
        logits: ViewMut<T, 2>,
    ) -> Result<(), Error> {
        let Config {
            vocabulary, width, inner_width, heads, key_heads, head_width, epsilon, ..
        } = self.config;
        let Weights { embeddings, layers, final_norm, head } = &self.weights;
        let ([sequences, tokens], rows) = (batch.ids.shape(), batch.ids.len());
        let widths = [width, (heads + 2 * key_heads) * head_width, heads * head_width, inner_width];
        let [residual, qkv, attended, inner] = widths.map(|cols| device.scratch(rows * cols));
        let mut buffers = [residual?, qkv?, attended?, inner?];
        let [residual, qkv, attended, inner] =
            buffers.each_mut().map(|buffer| buffer.view_mut([rows, buffer.len() / rows]));
        let mut x =
            Activations { residual: residual?, qkv: qkv?, attended: attended?, inner: inner? };

        let table = embeddings.view([vocabulary, width])?;
        ops::embedding(device, table, batch.ids.reshape([rows])?, x.residual.reborrow())?;
        for (index, layer) in layers.iter().enumerate() {
            self.layer(device, layer, batch, cache.layer(index)?, &mut x)?;
        }

        let last = x.residual.reshape([sequences, tokens, width])?.index_axis(1, tokens - 1)?;
        let normed = Input::rms_norm(last.as_view(), final_norm, epsilon)?;
        match head {
            Some(head) => head.apply(device, normed, logits),
            None => ops::matmul(device, normed, table.t(), logits, Default::default()),
        }
    }

    fn layer(
        &self,
        device: &Device,
        layer: &Layer<T>,
        batch: &Batch,
        cached: [ViewMut<T, 4>; 2],
        Activations { residual, qkv, attended, inner }: &mut Activations<T>,
    ) -> Result<(), Error> {
        let epsilon = self.config.epsilon;
        let normed = Input::rms_norm(residual.as_view(), &layer.attention_norm, epsilon)?;
        layer.qkv.apply(device, normed, qkv.reborrow())?;
        self.attend(device, layer, batch, cached, qkv.reborrow(), attended.reborrow())?;
        layer.merge_heads.add_to(device, attended.as_view().into(), residual.reborrow())?;

        let normed = Input::rms_norm(residual.as_view(), &layer.feed_forward_norm, epsilon)?;
        layer.gate_up.swiglu(device, normed, inner.reborrow())?;
        layer.down.add_to(device, inner.as_view().into(), residual.reborrow())
    }

    /// Turns the queries and keys, caches the keys and values, and attends to all that is cached.
    fn attend(
        &self,
        device: &Device,
        layer: &Layer<T>,
        &Batch { ids, pages, lengths, is_start, rotary }: &Batch,
        [mut keys, mut values]: [ViewMut<T, 4>; 2],
        qkv: ViewMut<T, 2>,
        out: ViewMut<T, 2>,
    ) -> Result<(), Error> {
        let Config { heads, key_heads, head_width, epsilon, .. } = self.config;
        let shape = |heads| [ids.dim(0), ids.dim(1), heads, head_width];
        let mut qkv = qkv.reshape(shape(heads + 2 * key_heads))?;
        let norms = layer.head_norms.as_ref().map(|[query, key]| HeadNorms {
            query: query.as_view(),
            key: key.as_view(),
            epsilon,
        });
        let cache = PagedCache { keys: keys.reborrow(), values: values.reborrow(), pages, lengths };
        ops::rope_and_cache(device, qkv.reborrow(), norms, rotary, cache)?;

        let (q, fresh) = qkv.as_view().split_at(2, heads)?;
        let ((k, v), keys) = match is_start {
            true => (fresh.split_at(2, key_heads)?, Sequences::Full),
            false => ((keys.as_view(), values.as_view()), Sequences::Paged { pages, lengths }),
        };
        let options = AttentionOptions { causal: true, keys, ..Default::default() };
        ops::attention(device, q, k, v, out.reshape(shape(heads))?, options)
    }
}
