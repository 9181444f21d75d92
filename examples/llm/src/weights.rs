//! A model's weights on a device.

use std::borrow::Cow;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tile_kernel::{Buffer, DType, Device, ModelFloat};
use tile_kernel_ops::{Quantisation, QuantisedMatrix};
use tile_kernel_pretrained::Tensors;

use crate::Config;
use crate::linear::Linear;

const EMBEDDINGS: &str = "model.embed_tokens.weight";

/// A tensor's name in transformers, and its shape.
pub type Part = (String, Vec<usize>);

/// Where weights come from. Each method gives several tensors end to end.
pub trait Source<T: ModelFloat>: Sync {
    /// Gives them on a device.
    fn upload(&self, device: &Device, parts: &[Part]) -> Result<Buffer<T>>;
    /// Gives them on the host, to be quantised.
    fn read(&self, parts: &[Part]) -> Result<Cow<'_, [T]>>;
}

impl<T: ModelFloat> Source<T> for Tensors {
    fn upload(&self, device: &Device, parts: &[Part]) -> Result<Buffer<T>> {
        let tensors = parts.iter().map(|(name, shape)| self.get(name, shape));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let mut buffer = device.zeros(tensors.iter().map(|tensor| tensor.elements()).sum())?;
        let mut start = 0;
        for tensor in tensors {
            tensor.write(device, buffer.slice_mut(start..start + tensor.elements())?)?;
            start += tensor.elements();
        }
        Ok(buffer)
    }

    fn read(&self, parts: &[Part]) -> Result<Cow<'_, [T]>> {
        let tensors = parts.iter().map(|(name, shape)| Ok(self.get(name, shape)?.to_vec()));
        Ok(tensors.collect::<Result<Vec<_>>>()?.concat().into())
    }
}

/// The type that a model was saved in, going by its embeddings.
pub fn stored_dtype(tensors: &Tensors, config: &Config) -> Result<DType> {
    Ok(tensors.get(EMBEDDINGS, &[config.vocabulary, config.width])?.dtype())
}

/// All the weights of a model.
pub(crate) struct Weights<T> {
    pub embeddings: Buffer<T>,
    pub layers: Vec<Layer<T>>,
    pub final_norm: Buffer<T>,
    /// None if the embeddings are tied to it.
    pub head: Option<Linear<T>>,
}

pub(crate) struct Layer<T> {
    pub attention_norm: Buffer<T>,
    /// The queries', keys' and values' projections, stacked so that they are one product.
    pub qkv: Linear<T>,
    /// Of the queries and of the keys.
    pub head_norms: Option<[Buffer<T>; 2]>,
    pub merge_heads: Linear<T>,
    pub feed_forward_norm: Buffer<T>,
    pub gate_up: Linear<T>,
    pub down: Linear<T>,
}

pub(crate) struct Loader<'a, T> {
    pub device: &'a Device,
    pub config: &'a Config,
    pub source: &'a dyn Source<T>,
    pub quantisation: Option<Quantisation>,
}

impl<T: ModelFloat> Loader<'_, T> {
    /// Loads the layers on all cores, since the host converts and quantises them.
    pub fn load(&self) -> Result<Weights<T>> {
        let Config { vocabulary, width, layers, ties_embeddings, .. } = *self.config;
        let table = [(EMBEDDINGS.into(), vec![vocabulary, width])];
        let embeddings = self.source.upload(self.device, &table)?;
        let (head, layers) = rayon::join(
            || (!ties_embeddings).then(|| self.linear("", &[("lm_head", vocabulary)], width)),
            || (0..layers).into_par_iter().map(|index| self.layer(index)).collect::<Result<_>>(),
        );
        let final_norm = self.norm("model.", "norm", width)?;
        Ok(Weights { embeddings, layers: layers?, final_norm, head: head.transpose()? })
    }

    fn layer(&self, index: usize) -> Result<Layer<T>> {
        let Config { width, inner_width, heads, key_heads, head_width, .. } = *self.config;
        let (queries, keys) = (heads * head_width, key_heads * head_width);
        let layer = &format!("model.layers.{index}.");
        let (attention, mlp) = (&format!("{layer}self_attn."), &format!("{layer}mlp."));
        let head_norm = |name| self.norm(attention, name, head_width);
        let qkv = [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)];
        let gate_up = [("gate_proj", inner_width), ("up_proj", inner_width)];
        Ok(Layer {
            attention_norm: self.norm(layer, "input_layernorm", width)?,
            qkv: self.linear(attention, &qkv, width)?,
            head_norms: match self.config.has_head_norms {
                true => Some([head_norm("q_norm")?, head_norm("k_norm")?]),
                false => None,
            },
            merge_heads: self.linear(attention, &[("o_proj", width)], queries)?,
            feed_forward_norm: self.norm(layer, "post_attention_layernorm", width)?,
            gate_up: self.linear(mlp, &gate_up, width)?,
            down: self.linear(mlp, &[("down_proj", width)], inner_width)?,
        })
    }

    fn norm(&self, prefix: &str, name: &str, width: usize) -> Result<Buffer<T>> {
        self.source.upload(self.device, &[(format!("{prefix}{name}.weight"), vec![width])])
    }

    /// Stacks matrices, each given by its name and its outputs.
    fn linear(&self, prefix: &str, stack: &[(&str, usize)], inputs: usize) -> Result<Linear<T>> {
        let part = |&(name, outputs)| (format!("{prefix}{name}.weight"), vec![outputs, inputs]);
        let parts: Vec<Part> = stack.iter().map(part).collect();
        let shape = [stack.iter().map(|(_, outputs)| outputs).sum(), inputs];
        let Some(kind) = self.quantisation else {
            return Ok(Linear::Floats(self.source.upload(self.device, &parts)?, shape));
        };
        QuantisedMatrix::from_floats(self.device, kind, &self.source.read(&parts)?, shape)
            .map(Linear::Quantised)
            .with_context(|| format!("cannot quantise `{}`", parts[0].0))
    }
}
