//! What goes into an engine, what comes out, and what fits.

use anyhow::{Result, ensure};

use crate::Config;
use crate::cache::PAGE;

/// A prompt to continue.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its token ids.
    pub prompt: Vec<u32>,
    /// The answer is cut at this many tokens.
    pub max_tokens: usize,
    /// That of its own random draws, which other requests do not disturb.
    pub seed: u64,
}

/// The next token of one answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output {
    /// What [`Engine::submit`](crate::Engine::submit) gave for the request.
    pub request: usize,
    /// The token's id.
    pub token: u32,
    /// Why it is the last, if it is.
    pub finish: Option<Finish>,
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// Its last token is a stop token.
    Stop,
    /// It reached `max_tokens`.
    Length,
}

/// The sizes of an engine.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most requests that run at once.
    pub batch: usize,
    /// The most tokens of one prompt and its answer.
    pub context: usize,
    /// The tokens that the cache holds, of all requests together.
    pub cache: usize,
    /// A prompt is read this many tokens at a time, which bounds the activations.
    pub chunk: usize,
}

impl Request {
    /// The most tokens that it can come to.
    pub(crate) fn longest(&self) -> usize {
        self.prompt.len().saturating_add(self.max_tokens)
    }
}

impl Limits {
    /// The least that let any `batch` of these requests run at once, within the model's context.
    pub fn fitting(requests: &[Request], batch: usize, config: &Config) -> Self {
        let mut lengths = Vec::from_iter(requests.iter().map(|r| r.longest().min(config.context)));
        lengths.sort_unstable_by(|a, b| b.cmp(a));
        lengths.truncate(batch);
        Self {
            batch: lengths.len(),
            context: lengths.first().copied().unwrap_or(0),
            cache: lengths.iter().map(|length| length.next_multiple_of(PAGE)).sum(),
            chunk: 4096,
        }
    }

    /// Refuses a request that could never run.
    pub fn check(&self, request: &Request, config: &Config) -> Result<()> {
        let Request { prompt, max_tokens, .. } = request;
        ensure!(!prompt.is_empty(), "the prompt has no tokens; give some text");
        ensure!(*max_tokens > 0, "an answer of 0 tokens is no answer; raise --max-tokens");
        let greatest = prompt.iter().fold(0, |greatest, &id| greatest.max(id as usize));
        ensure!(
            greatest < config.vocabulary,
            "the prompt has token {greatest}, but the model has only {}; use the model's own tokenizer",
            config.vocabulary
        );
        for (room, place, or) in
            [(self.context, "context", ""), (self.cache, "cache", ", or raise --cache")]
        {
            ensure!(
                request.longest() <= room,
                "a prompt of {} tokens and an answer of up to {max_tokens} do not fit the {place} of \
                 {room} tokens; shorten the prompt or lower --max-tokens{or}",
                prompt.len()
            );
        }
        Ok(())
    }
}
