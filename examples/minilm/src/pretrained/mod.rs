//! Models as sentence-transformers saves them, from a folder or from Hugging Face.

mod description;
mod hub;
mod tensors;
mod tokenizer;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use tile_kernel::Device;

use crate::{Encoder, Precision};
use description::Description;
use tensors::Tensors;
pub use tokenizer::Tokenizer;

/// All that is read of a model.
const FILES: [&str; 7] = [
    "config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "model.safetensors",
];

/// A model on a device, with its tokenizer.
pub struct Model {
    /// From a text to token ids.
    pub tokenizer: Tokenizer,
    /// From token ids to embeddings.
    pub encoder: Encoder,
}

impl Model {
    /// Loads the folder `name` or, if there is none, the model of that name on Hugging Face:
    /// `owner/model`, or `owner/model@revision` for a branch, tag or commit other than `main`.
    pub fn load(name: &str, device: &Device, precision: Precision) -> Result<Self> {
        let folder = if Path::new(name).is_dir() { name.into() } else { hub::fetch(name, &FILES)? };
        Self::load_folder(&folder, device, precision)
            .with_context(|| format!("cannot load the model in {}", folder.display()))
    }

    /// The embedding of each text, in their order.
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        let sentences = texts.iter().map(|text| self.tokenizer.tokenize(text.as_ref()));
        self.encoder.encode(&sentences.collect::<Result<Vec<_>>>()?)
    }

    fn load_folder(folder: &Path, device: &Device, precision: Precision) -> Result<Self> {
        let Description { config, max_tokens, lower_case } = Description::read(folder)?;
        let tokenizer = Tokenizer::new(&read(folder, "tokenizer.json")?, max_tokens, lower_case)?;
        let bytes = read(folder, "model.safetensors")?;
        let tensors = Tensors::new(&bytes)?;
        let tensor = |name: &str, shape: &[usize]| tensors.get(name, shape);
        Ok(Self { tokenizer, encoder: Encoder::new(device, config, precision, &tensor)? })
    }
}

fn read(folder: &Path, file: &str) -> Result<Vec<u8>> {
    fs::read(folder.join(file)).with_context(|| {
        format!("cannot read {file}; name a folder that sentence-transformers saved")
    })
}
