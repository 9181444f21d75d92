//! Groups sentences into padded batches, and runs each as a graph.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use tile_kernel::Graph;
use tile_kernel::prelude::*;

use crate::bert::{Bert, Forward, matrix};
use crate::{Config, ReadTensor};

/// The most tokens of one batch, padding included.
const BATCH_TOKENS: usize = 1 << 15;
/// Sentences are padded to a multiple of this, so that few graphs serve all lengths.
const LENGTH_STEP: usize = 16;
const BATCH_SENTENCES: usize = BATCH_TOKENS / LENGTH_STEP;
const MAX_GRAPHS: usize = 256;

/// The type of the weights and the activations. Sums are `f32` in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `f32`, without tensor cores.
    F32,
    /// `f16`.
    F16,
}

/// A model on a device.
pub struct Encoder {
    device: Device,
    config: Config,
    bert: Box<dyn Forward>,
    ids: Buffer<u32>,
    lengths: Buffer<u32>,
    embeddings: Buffer<f32>,
    /// By the number of sentences and their padded length.
    graphs: HashMap<[usize; 2], Graph>,
}

impl Encoder {
    /// Uploads the weights that `read` gives.
    pub fn new(
        device: &Device,
        config: Config,
        precision: Precision,
        read: ReadTensor,
    ) -> Result<Self> {
        config.check()?;
        let bert: Box<dyn Forward> = match precision {
            Precision::F32 => Box::new(Bert::<f32>::new(device, config, read, BATCH_TOKENS)?),
            Precision::F16 => Box::new(Bert::<f16>::new(device, config, read, BATCH_TOKENS)?),
        };
        Ok(Self {
            device: device.clone(),
            config,
            bert,
            ids: device.zeros(BATCH_TOKENS)?,
            lengths: device.zeros(BATCH_SENTENCES)?,
            embeddings: device.zeros(BATCH_SENTENCES * config.hidden_size)?,
            graphs: HashMap::new(),
        })
    }

    /// The embedding of each list of token ids, in their order.
    pub fn encode(&mut self, sentences: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        sentences.iter().enumerate().try_for_each(|(index, ids)| self.check(index, ids))?;
        let positions = self.config.max_position_embeddings;
        let padded =
            |index: usize| sentences[index].len().next_multiple_of(LENGTH_STEP).min(positions);
        let mut order = Vec::from_iter(0..sentences.len());
        order.sort_by_key(|&index| Reverse(padded(index)));

        let (mut embeddings, mut rest) = (vec![Vec::new(); sentences.len()], &order[..]);
        while let Some(&longest) = rest.first() {
            // A much shorter sentence starts a new batch, rather than be mostly padding.
            let length = padded(longest);
            let alike = rest.partition_point(|&index| 2 * padded(index) >= length);
            let batch;
            (batch, rest) = rest.split_at(alike.min(BATCH_TOKENS / length).min(BATCH_SENTENCES));
            let members = Vec::from_iter(batch.iter().map(|&index| &sentences[index][..]));
            let rows = self.run(&members, length)?;
            for (&index, row) in batch.iter().zip(rows.chunks(self.config.hidden_size)) {
                embeddings[index] = row.to_vec();
            }
        }
        if let Some(index) = embeddings.iter().position(|row| !all_finite(row)) {
            bail!(
                "the embedding of sentence {index} is not finite, so the model overflowed; \
                 use f32 if this was f16, or else check its weights"
            );
        }
        Ok(embeddings)
    }

    fn check(&self, index: usize, ids: &[u32]) -> Result<()> {
        let Config { vocab_size, max_position_embeddings, .. } = self.config;
        let most = max_position_embeddings.min(BATCH_TOKENS);
        ensure!(
            (1..=most).contains(&ids.len()),
            "sentence {index} has {} tokens; give it from 1 to {most}",
            ids.len()
        );
        if let Some(id) = ids.iter().find(|&&id| id as usize >= vocab_size) {
            bail!(
                "sentence {index} has the token {id}, but the model knows {vocab_size}; \
                 use the model's own tokenizer"
            );
        }
        Ok(())
    }

    fn run(&mut self, batch: &[&[u32]], length: usize) -> Result<Vec<f32>> {
        let shape = [batch.len(), length];
        let mut ids = vec![0; batch.len() * length];
        for (row, sentence) in ids.chunks_mut(length).zip(batch) {
            row[..sentence.len()].copy_from_slice(sentence);
        }
        let lengths = Vec::from_iter(batch.iter().map(|sentence| sentence.len() as u32));
        self.device.write(self.ids.slice_mut(..ids.len())?, &ids)?;
        self.device.write(self.lengths.slice_mut(..batch.len())?, &lengths)?;

        if !self.graphs.contains_key(&shape) {
            self.record(shape)?;
        }
        self.graphs[&shape].launch()?;
        Ok(self.device.download(self.embeddings.slice(..batch.len() * self.config.hidden_size)?)?)
    }

    fn record(&mut self, shape @ [sentences, length]: [usize; 2]) -> Result<()> {
        let ids = self.ids.slice(..sentences * length)?.reshape(shape)?;
        let lengths = self.lengths.slice(..sentences)?;
        let mut launch = |device: &Device| {
            let out = matrix(&mut self.embeddings, sentences, self.config.hidden_size)?;
            self.bert.launch(device, ids, lengths, out)
        };
        // A capture cannot tune, so a first run does.
        if self.device.is_gpu() {
            launch(&self.device)?;
        }
        if self.graphs.len() == MAX_GRAPHS {
            self.graphs.clear();
        }
        self.graphs.insert(shape, self.device.capture(launch)?);
        Ok(())
    }
}

/// It has no early exit, so that it is vectorised.
fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}
