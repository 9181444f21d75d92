//! The jobs that draw random numbers. Their seeds are in memory, so a graph does not repeat itself.

mod dropout;
mod truncated;
mod untruncated;

pub use dropout::{dropout, dropout_backward};
use tile_kernel::prelude::*;
use tile_kernel::{Error, IntoViewMut, ModelFloat, Variant, View};
use truncated::{LEADERS, chunk_leaders, draw_leader};
use untruncated::{chunk_winners, row_winner};

use crate::check::{require, shapes};

pub(crate) const KERNELS: &[&[Variant]] = &[
    dropout::step_seed::VARIANTS,
    dropout::drop_elements::VARIANTS,
    chunk_winners::VARIANTS,
    row_winner::VARIANTS,
    chunk_leaders::VARIANTS,
    draw_leader::VARIANTS,
];

/// The logits that one program takes.
#[tile_const]
const CHUNK: usize = 4096;
#[tile_const]
const MAX_VOCABULARY: usize = 1 << 21;

/// How [`sample`] draws. The default is the model's own distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// The logits are divided by this. At 0 the first of the greatest is taken, and the seeds stay.
    pub temperature: f32,
    /// Keeps only this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Of those, keeps the fewest whose probabilities reach this share of them all.
    pub top_p: f32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 1.0, top_k: None, top_p: 1.0 }
    }
}

/// Draws a token for each row of `logits`, with probability `exp(logit / temperature)` over their sum.
///
/// A row has up to 2²¹ logits, and a seed of its own, which the call steps. Of equal logits the earlier
/// counts as likelier. NaN is never drawn, and a row of nothing else gives token 0. A cut that keeps
/// more than 64 tokens takes several passes over the row.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{Sampling, sample};
///
/// let device = Device::auto()?;
/// let logits = device.upload(&[1.0f32, 3.0, 0.0, 2.9])?;
/// let (mut token, mut seed) = (device.zeros(1)?, device.upload(&[42])?);
/// let options = Sampling { temperature: 0.7, top_k: Some(2), ..Default::default() };
/// sample(&device, logits.view([1, 4])?, &mut token, &mut seed, options)?;
/// assert!(matches!(token.to_vec()?[0], 1 | 3));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn sample<'a, T: ModelFloat>(
    device: &Device,
    logits: View<'_, T, 2>,
    tokens: impl IntoViewMut<'a, u32, 1>,
    seeds: impl IntoViewMut<'a, u64, 1>,
    options: Sampling,
) -> Result<(), Error> {
    let ([rows, vocabulary], tokens, seeds) =
        (logits.shape(), tokens.into_view_mut(), seeds.into_view_mut());
    shapes("sample", [rows], &[("tokens", tokens.shape()), ("seeds", seeds.shape())])?;
    require!(
        "sample",
        (1..=MAX_VOCABULARY).contains(&vocabulary),
        "takes rows of 1 to {MAX_VOCABULARY} logits, not {vocabulary}"
    );
    options.check()?;

    let Sampling { temperature, top_k, top_p } = options;
    let (chunks, top_k) = (vocabulary.div_ceil(CHUNK), top_k.unwrap_or(vocabulary).min(vocabulary));
    let coldness = (temperature > 0.0 && top_k > 1).then(|| temperature.recip().min(f32::MAX));
    let mut pairs = device.scratch(rows * chunks * 2)?;
    let mut pairs = pairs.view_mut([rows, chunks, 2])?;
    if let Some(coldness) = coldness.filter(|_| top_k < vocabulary || top_p < 1.0) {
        let mut leaders = device.scratch(rows * chunks * LEADERS)?;
        let mut leaders = leaders.view_mut([rows, chunks * LEADERS])?;
        chunk_leaders(logits, &mut leaders, &mut pairs, coldness).run(device)?;
        draw_leader(logits, leaders, pairs, tokens, seeds, coldness, top_k, top_p).run(device)
    } else {
        let mut winners = device.scratch(rows * chunks)?;
        let mut winners = winners.view_mut([rows, chunks])?;
        chunk_winners(logits, &seeds, &mut pairs, &mut winners, coldness).run(device)?;
        row_winner(pairs, winners, tokens, seeds, coldness).run(device)
    }
}

impl Sampling {
    /// The error that [`sample`] would give for these options, if any.
    pub fn check(&self) -> Result<(), Error> {
        let Self { temperature, top_k, top_p } = *self;
        require!(
            "sample",
            (0.0..=1e30).contains(&temperature),
            "needs a `temperature` from 0 to 1e30, not {temperature}"
        );
        require!(
            "sample",
            top_k != Some(0),
            "needs a `top_k` of at least 1; to keep all, pass `None`"
        );
        require!(
            "sample",
            (0.0..=1.0).contains(&top_p),
            "needs a `top_p` from 0 to 1, not {top_p}"
        );
        Ok(())
    }
}

/// A step so large and odd that the streams from nearby seeds never meet.
#[tile_fn]
fn next_seed(seed: u64) -> u64 {
    seed.wrapping_add(0x9e37_79b9_7f4a_7c15)
}
