//! Runs requests as one batch, which they join and leave.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use tile_kernel::{Element, Graph, ModelFloat, Pinned};

use crate::rows::{Extent, Rows};
use crate::{Finish, Generation, Limits, Model, Output, Request};

/// Answers requests with a model.
///
/// The host stays one step ahead of what it has read, so the device always has work queued. A
/// request starts once a row and the pages for its longest answer are free, so none ever runs out.
pub struct Engine<'a, T> {
    model: &'a Model<T>,
    limits: Limits,
    stop_tokens: Vec<u32>,
    rows: Rows<'a, T>,
    submitted: usize,
    waiting: VecDeque<(usize, Request)>,
    /// Who has each row.
    running: Vec<Option<Running>>,
    graph: Option<(Extent, Graph)>,
    /// The tokens of the step that was queued last, and room for those of the next.
    unread: Drawn,
    spare: Drawn,
}

/// A request in a row, as it will be once all queued steps have run.
struct Running {
    request: usize,
    pages: Vec<u32>,
    /// Its tokens, with those drawn.
    length: usize,
    longest: usize,
}

/// One step's tokens, on their way to the host.
struct Drawn {
    tokens: Pinned<u32>,
    /// The rows that count, each with an output that lacks its token.
    outputs: Vec<(usize, Output)>,
}

impl<'a, T: ModelFloat> Engine<'a, T> {
    /// Makes the cache, and an engine with nothing to do.
    pub fn new(model: &'a Model<T>, limits: Limits, generation: &Generation) -> Result<Self> {
        generation.sampling.check()?;
        let Limits { batch, context, chunk, .. } = limits;
        ensure!(batch > 0 && chunk > 0, "`batch` and `chunk` must be at least 1 in {limits:?}");
        let trained = model.config.context;
        ensure!(
            context <= trained,
            "a context of {context} is over the model's; lower it to {trained}"
        );
        let drawn =
            || anyhow::Ok(Drawn { tokens: model.device.pinned(batch)?, outputs: Vec::new() });
        Ok(Self {
            model,
            limits,
            stop_tokens: generation.stop_tokens.clone(),
            rows: Rows::new(model, limits, generation.sampling)
                .context("cannot make the cache; lower --cache, --batch or --max-tokens")?,
            submitted: 0,
            waiting: VecDeque::new(),
            running: (0..batch).map(|_| None).collect(),
            graph: None,
            unread: drawn()?,
            spare: drawn()?,
        })
    }

    /// Queues a request, at any time, and gives its number. They count from 0.
    pub fn submit(&mut self, request: Request) -> Result<usize> {
        self.limits.check(&request, &self.model.config)?;
        self.waiting.push_back((self.submitted, request));
        self.submitted += 1;
        Ok(self.submitted - 1)
    }

    /// Whether any answer is unfinished.
    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty()
            || !self.unread.outputs.is_empty()
            || self.running.iter().any(Option::is_some)
    }

    /// Queues a step: the next prompt if there is room for it, or else a token for every row. Then
    /// waits for the step before, and gives that one's tokens.
    pub fn step(&mut self) -> Result<Vec<Output>> {
        let rows = match self.admit()? {
            Some(row) => vec![row],
            None => self.decode()?,
        };
        self.note_drawn(rows)?;
        std::mem::swap(&mut self.unread, &mut self.spare);
        self.read_drawn()
    }

    /// Steps until every answer is finished, and gives the tokens that came, by request.
    pub fn finish(&mut self) -> Result<Vec<Vec<u32>>> {
        let mut answers = vec![Vec::new(); self.submitted];
        while self.is_busy() {
            for Output { request, token, .. } in self.step()? {
                answers[request].push(token);
            }
        }
        Ok(answers)
    }

    /// The logits of each row's latest step, once that has run. A request takes the first free row.
    pub fn logits(&self) -> Result<Vec<Vec<f32>>> {
        let all = self.rows.logits.to_vec()?;
        let rows = all.chunks(self.model.config.vocabulary);
        Ok(rows.map(|row| row.iter().copied().map(Element::cast).collect()).collect())
    }

    /// Starts the request that has waited longest, if there is room, and gives its row.
    fn admit(&mut self) -> Result<Option<usize>> {
        if let Some(row) = self.running.iter().position(Option::is_none)
            && let Some((request, next)) = self.waiting.front()
            && let Some(pages) = self.rows.cache.take(next.longest())
        {
            self.rows.prefill(row, next, &pages, self.limits.chunk)?;
            let (length, longest) = (next.prompt.len(), next.longest());
            self.running[row] = Some(Running { request: *request, pages, length, longest });
            self.waiting.pop_front();
            return Ok(Some(row));
        }
        Ok(None)
    }

    /// Queues one token for each running request, and gives their rows.
    fn decode(&mut self) -> Result<Vec<usize>> {
        let rows =
            Vec::from_iter((0..self.limits.batch).filter(|&row| self.running[row].is_some()));
        let longest = self.running.iter().flatten().map(|running| running.length).max();
        let Some((last, longest)) = rows.last().zip(longest) else { return Ok(rows) };
        let (device, extent) = (&self.model.device, self.rows.extent(last + 1, longest));
        match &self.graph {
            Some((recorded, graph)) if *recorded == extent => graph.launch()?,
            _ => {
                // A capture cannot tune, so the first step of an extent is launched kernel by kernel.
                self.rows.decode(device, extent)?;
                self.graph =
                    Some((extent, device.capture(|device| self.rows.decode(device, extent))?));
            }
        }
        Ok(rows)
    }

    /// Sends for the tokens that these rows will draw, and frees the rows that need no more.
    fn note_drawn(&mut self, rows: Vec<usize>) -> Result<()> {
        self.model.device.copy_to_pinned(&self.rows.tokens, &mut self.spare.tokens, 0)?;
        for row in rows {
            let Some(running) = &mut self.running[row] else { continue };
            running.length += 1;
            let finish = (running.length == running.longest).then_some(Finish::Length);
            let request = running.request;
            self.spare.outputs.push((row, Output { request, token: 0, finish }));
            if finish.is_some() {
                self.release(row, request)?;
            }
        }
        Ok(())
    }

    fn read_drawn(&mut self) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for (row, mut output) in std::mem::take(&mut self.spare.outputs) {
            output.token = self.spare.tokens.as_slice()?[row];
            if self.stop_tokens.contains(&output.token) {
                output.finish = Some(Finish::Stop);
                // The step that is already queued draws one token too many.
                self.unread.outputs.retain(|(_, later)| later.request != output.request);
                self.release(row, output.request)?;
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    /// Frees a row and its pages, unless the request has left it already.
    fn release(&mut self, row: usize, request: usize) -> Result<()> {
        if let Some(running) = self.running[row].take_if(|running| running.request == request) {
            self.rows.vacate(row, running.pages)?;
        }
        Ok(())
    }
}
