//! From text to token ids.

use anyhow::{Context, Error, Result, ensure};
use tokenizers::{PostProcessor, TruncationParams};

/// A model's tokenizer, set up as sentence-transformers does.
pub struct Tokenizer {
    pieces: tokenizers::Tokenizer,
    lower_case: bool,
}

impl Tokenizer {
    pub(super) fn new(json: &str, max_tokens: usize, lower_case: bool) -> Result<Self> {
        let mut pieces = tokenizers::Tokenizer::from_bytes(json)
            .map_err(Error::from_boxed)
            .context("tokenizer.json is malformed; download or save the model again")?;
        let markers = pieces.get_post_processor().map_or(0, |ends| ends.added_tokens(false));
        ensure!(
            max_tokens > markers,
            "a limit of {max_tokens} tokens leaves no room for text; raise `max_seq_length`"
        );
        // The file has a padding and a limit of its own, which sentence-transformers overrides.
        let truncation = TruncationParams { max_length: max_tokens, ..Default::default() };
        pieces.with_padding(None).with_truncation(Some(truncation)).map_err(Error::from_boxed)?;
        Ok(Self { pieces, lower_case })
    }

    /// The ids of a text, with the markers at its ends. A long text loses its end.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        let text = if self.lower_case { &text.to_lowercase() } else { text };
        Ok(self.pieces.encode_fast(text, true).map_err(Error::from_boxed)?.get_ids().to_vec())
    }
}
