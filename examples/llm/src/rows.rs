//! The running sequences as the device holds them, and the two kinds of work on them.

use std::ops::Range;

use tile_kernel::{Buffer, Device, Error, ModelFloat};
use tile_kernel_ops::{self as ops, Sampling};

use crate::cache::{Cache, PAGE};
use crate::model::Batch;
use crate::rope::RopeTables;
use crate::{Limits, Model, Request};

/// Attention divides its work by the width of the page table, so a step gets only the pages in use.
/// They are rounded up to a multiple of this, so that one graph serves many steps.
const PAGES_AT_A_TIME: usize = 4;

/// The part of the page table that a step covers. A graph is for one extent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Extent {
    rows: usize,
    pages: usize,
}

/// Each sequence has a row of each buffer. A step reads its inputs here, and leaves the next step's.
pub(crate) struct Rows<'a, T> {
    model: &'a Model<T>,
    sampling: Sampling,
    rope: RopeTables,
    pub cache: Cache<T>,
    table_shape: [usize; 2],
    page_table: Buffer<u32>,
    /// The tokens in the cache, or 0 for an idle row.
    lengths: Buffer<u32>,
    seeds: Buffer<u64>,
    pub logits: Buffer<T>,
    /// The newest token, which is not yet in the cache.
    pub tokens: Buffer<u32>,
}

impl<'a, T: ModelFloat> Rows<'a, T> {
    pub fn new(model: &'a Model<T>, limits: Limits, sampling: Sampling) -> Result<Self, Error> {
        let (Model { device, config, .. }, rows) = (model, limits.batch);
        let table_shape = [rows, limits.context.div_ceil(PAGE).next_multiple_of(PAGES_AT_A_TIME)];
        Ok(Self {
            model,
            sampling,
            cache: Cache::new(device, config, limits.cache.div_ceil(PAGE))?,
            rope: RopeTables::new(device, &config.rope, [limits.context, config.head_width / 2])?,
            table_shape,
            page_table: device.zeros(rows.saturating_mul(table_shape[1]))?,
            lengths: device.zeros(rows)?,
            seeds: device.zeros(rows)?,
            logits: device.zeros(rows.saturating_mul(config.vocabulary))?,
            tokens: device.zeros(rows)?,
        })
    }

    /// One that covers this many rows, and sequences of this length.
    pub fn extent(&self, rows: usize, length: usize) -> Extent {
        let pages = length.div_ceil(PAGE).next_multiple_of(PAGES_AT_A_TIME);
        Extent { rows: rows.next_power_of_two().min(self.table_shape[0]), pages }
    }

    /// Reads a prompt into a row, `chunk` tokens at a time, and draws the first token of its answer.
    pub fn prefill(
        &mut self,
        row: usize,
        Request { prompt, seed, .. }: &Request,
        pages: &[u32],
        chunk: usize,
    ) -> Result<(), Error> {
        let (device, only) = (&self.model.device, row..row + 1);
        let listed = self.page_table.view_mut(self.table_shape)?.index_axis(0, row)?;
        device.write(listed.slice(..pages.len())?, pages)?;
        device.write(self.seeds.slice_mut(only.clone())?, &[*seed])?;
        let mut length = 0;
        for ids in prompt.chunks(chunk) {
            length += ids.len();
            device.write(self.lengths.slice_mut(only.clone())?, &[length as u32])?;
            let (pages, is_start) = (self.extent(1, length).pages, length == ids.len());
            self.forward(device, only.clone(), pages, Some(&device.upload(ids)?), is_start)?;
        }
        self.sample(device, only)
    }

    /// Feeds each row its newest token, and draws the next. The host has no part in it.
    pub fn decode(&mut self, device: &Device, Extent { rows, pages }: Extent) -> Result<(), Error> {
        ops::advance_lengths(device, self.lengths.slice_mut(..rows)?)?;
        self.forward(device, 0..rows, pages, None, false)?;
        self.sample(device, 0..rows)
    }

    /// Makes a row idle, so that later steps leave its pages alone.
    pub fn vacate(&mut self, row: usize, pages: Vec<u32>) -> Result<(), Error> {
        self.cache.give_back(pages);
        self.model.device.clear(self.lengths.slice_mut(row..=row)?)
    }

    /// Runs the model on a part of a `prompt`, or else on the newest tokens.
    fn forward(
        &mut self,
        device: &Device,
        rows: Range<usize>,
        pages: usize,
        prompt: Option<&Buffer<u32>>,
        is_start: bool,
    ) -> Result<(), Error> {
        let ids = prompt.map_or(self.tokens.slice(rows.clone())?, Buffer::as_view);
        let table = self.page_table.view(self.table_shape)?.slice_axis(0, rows.clone())?;
        let batch = Batch {
            ids: ids.reshape([rows.len(), ids.len() / rows.len()])?,
            pages: table.slice_axis(1, ..pages)?,
            lengths: self.lengths.slice(rows.clone())?,
            is_start,
            rotary: self.rope.rotary()?,
        };
        let logits = self.logits.view_mut([self.tokens.len(), self.model.config.vocabulary])?;
        self.model.forward(device, &batch, &mut self.cache, logits.slice_axis(0, rows)?)
    }

    fn sample(&mut self, device: &Device, rows: Range<usize>) -> Result<(), Error> {
        let logits = self.logits.view([self.tokens.len(), self.model.config.vocabulary])?;
        let (tokens, seeds) =
            (self.tokens.slice_mut(rows.clone())?, self.seeds.slice_mut(rows.clone())?);
        ops::sample(device, logits.slice_axis(0, rows)?, tokens, seeds, self.sampling)
    }
}
