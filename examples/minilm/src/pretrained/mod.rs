//! Models as sentence-transformers saves them, from a folder or from Hugging Face.

mod description;
mod tokenizer;

use anyhow::{Context, Result};
use tile_kernel::Device;
use tile_kernel_pretrained::{Files, Tensors};

use crate::{Encoder, Precision};
use description::Description;
pub use tokenizer::Tokenizer;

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
        let files = Files::open(name, "sentence-transformers")?;
        Self::load_files(&files, device, precision)
            .with_context(|| format!("cannot load the model in {}", files.folder().display()))
    }

    /// The embedding of each text, in their order.
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        let sentences = texts.iter().map(|text| self.tokenizer.tokenize(text.as_ref()));
        self.encoder.encode(&sentences.collect::<Result<Vec<_>>>()?)
    }

    fn load_files(files: &Files, device: &Device, precision: Precision) -> Result<Self> {
        let Description { config, max_tokens, lower_case } = Description::read(files)?;
        let tokenizer = Tokenizer::new(&files.text("tokenizer.json")?, max_tokens, lower_case)?;
        let tensors = Tensors::open(files)?;
        let tensor = |name: &str, shape: &[usize]| Ok(tensors.get(name, shape)?.to_vec());
        Ok(Self { tokenizer, encoder: Encoder::new(device, config, precision, &tensor)? })
    }
}
