//! A BERT encoder's weights on a device.

use anyhow::Result;
use tile_kernel::prelude::*;

use crate::Config;

/// Gives the tensor that has this name in Hugging Face's `BertModel`, if it has this shape.
pub type ReadTensor<'a> = &'a dyn Fn(&str, &[usize]) -> Result<Vec<f32>>;

/// The weights of a linear layer or of a normalisation.
pub struct Affine<T: Element> {
    pub weight: Buffer<T>,
    pub bias: Buffer<T>,
}

pub struct Layer<T: Element> {
    /// The queries', keys' and values' projections, stacked so that they are one product.
    pub qkv: Affine<T>,
    pub merge_heads: Affine<T>,
    pub attention_norm: Affine<T>,
    pub expand: Affine<T>,
    pub contract: Affine<T>,
    pub output_norm: Affine<T>,
}

pub struct Weights<T: Element> {
    pub words: Buffer<T>,
    pub positions: Buffer<T>,
    pub segments: Buffer<T>,
    pub embedding_norm: Affine<T>,
    pub layers: Vec<Layer<T>>,
}

impl<T: Float> Weights<T> {
    pub fn upload(device: &Device, config: &Config, read: ReadTensor) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let stack = |prefix: &str, parts: &[&str], suffix: &str, shape: &[usize]| -> Result<_> {
            let mut values = Vec::new();
            for part in parts {
                let tensor = read(&format!("{prefix}.{part}.{suffix}"), shape)?;
                values.extend(tensor.into_iter().map(Element::cast::<T>));
            }
            Ok(device.upload(&values)?)
        };
        let affine = |prefix: &str, parts: &[&str], shape: &[usize]| -> Result<_> {
            let weight = stack(prefix, parts, "weight", shape)?;
            Ok(Affine { weight, bias: stack(prefix, parts, "bias", &shape[..1])? })
        };
        let table = |name, rows| stack("embeddings", &[name], "weight", &[rows, width]);
        let layer = |index| {
            let prefix = format!("encoder.layer.{index}");
            let affine = |parts: &[&str], shape: &[usize]| affine(&prefix, parts, shape);
            let qkv = ["attention.self.query", "attention.self.key", "attention.self.value"];
            Ok(Layer {
                qkv: affine(&qkv, &[width, width])?,
                merge_heads: affine(&["attention.output.dense"], &[width, width])?,
                attention_norm: affine(&["attention.output.LayerNorm"], &[width])?,
                expand: affine(&["intermediate.dense"], &[inner, width])?,
                contract: affine(&["output.dense"], &[width, inner])?,
                output_norm: affine(&["output.LayerNorm"], &[width])?,
            })
        };
        Ok(Self {
            words: table("word_embeddings", config.vocab_size)?,
            positions: table("position_embeddings", config.max_position_embeddings)?,
            segments: table("token_type_embeddings", config.type_vocab_size)?,
            embedding_norm: affine("embeddings", &["LayerNorm"], &[width])?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }
}
