//! Quantises floats by rounding each to the nearest code.

use tile_kernel::{Device, Error, ModelFloat, f16};

use super::QuantisedMatrix;
use super::layout::{BLOCK, Block, GROUPS_128, Q8_0};
use crate::check::require;

/// What [`QuantisedMatrix::from_floats`] makes. A group is a run of weights in one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantisation {
    /// `(code − zero) · scale`, with codes of 4 bits in groups of 128. With `low` and `high` the
    /// extremes of a group and 0, `scale = (high − low) / 15` and `zero = round(−low / scale)`.
    Int4,
    /// `code · scale`, with signed bytes in groups of 32, and `scale = max |weight| / 127` as an
    /// `f16`. This is GGUF's `Q8_0`.
    Q8,
}

impl QuantisedMatrix {
    /// The `[n, k]` matrix nearest to `weights`, which are in row-major order.
    ///
    /// The work is done on the calling thread, so convert a model's matrices on several.
    ///
    /// ```
    /// use tile_kernel::prelude::*;
    /// use tile_kernel_ops::{Quantisation, QuantisedMatrix};
    ///
    /// let (device, weights) = (Device::auto()?, [-2.5f32, 0.1, 1.4, 5.0]);
    /// let w = QuantisedMatrix::from_floats(&device, Quantisation::Int4, &weights, [1, 4])?;
    /// let mut rounded = device.zeros::<f32>(4)?;
    /// w.dequantise(&device, rounded.view_mut([1, 4])?)?;
    /// assert_eq!(rounded.to_vec()?, [-2.5, 0.0, 1.5, 5.0]);
    /// # Ok::<(), tile_kernel::Error>(())
    /// ```
    pub fn from_floats<S: ModelFloat>(
        device: &Device,
        kind: Quantisation,
        weights: &[S],
        shape: [usize; 2],
    ) -> Result<Self, Error> {
        const NAME: &str = "QuantisedMatrix::from_floats";
        let [n, k] = shape;
        require!(
            NAME,
            n.checked_mul(k) == Some(weights.len()),
            "needs {n} × {k} weights for {shape:?}, but has {}",
            weights.len()
        );
        let (format, round): (_, fn(&[f32; BLOCK], &mut Block)) = match kind {
            Quantisation::Int4 => (GROUPS_128, round_to_int4),
            Quantisation::Q8 => (Q8_0, round_to_q8),
        };
        Self::build(NAME, device, format, shape, |row, at, block| {
            let mut floats = [0.0_f32; BLOCK];
            for (float, weight) in floats.iter_mut().zip(&weights[row * k..][at * BLOCK..k]) {
                *float = weight.cast();
            }
            // `build` refuses a block whose bound is NaN.
            if floats.iter().fold(false, |any, float| any | float.is_nan()) {
                block.may_reach(f32::NAN);
            }
            round(&floats, block);
        })
    }
}

fn round_to_int4(floats: &[f32; BLOCK], block: &mut Block) {
    for (group, floats) in floats.as_chunks::<128>().0.iter().enumerate() {
        let (low, high) = extremes(floats);
        let scale = f32::from_bits(((high - low) / 15.0).to_bits() & !15);
        let inverse = reciprocal(scale);
        let zero = nearest(-low * inverse).min(15);
        for (code, float) in block.codes[group * 128..].iter_mut().zip(floats) {
            *code = nearest((float * inverse + f32::from(zero)).clamp(0.0, 15.0));
        }
        block.scales[group] = scale.to_bits() | u32::from(zero);
        block.may_reach(scale * f32::from(zero.max(15 - zero)));
    }
}

fn round_to_q8(floats: &[f32; BLOCK], block: &mut Block) {
    for (group, floats) in floats.as_chunks::<32>().0.iter().enumerate() {
        let (low, high) = extremes(floats);
        let scale = f16::from_f32(high.max(-low) / 127.0);
        let inverse = reciprocal(scale.to_f32());
        for (code, float) in block.codes[group * 32..].iter_mut().zip(floats) {
            *code = nearest((float * inverse).clamp(-127.0, 127.0));
        }
        block.scales[group / 2] |= u32::from(scale.to_bits()) << (group % 2 * 16);
        block.may_reach(scale.to_f32() * 127.0);
    }
}

/// The least and the greatest of the floats and 0. Eight running pairs let the loop be vectorised.
fn extremes(floats: &[f32]) -> (f32, f32) {
    let least = |a: f32, b: f32| if a < b { a } else { b };
    let greatest = |a: f32, b: f32| if a > b { a } else { b };
    let (mut lows, mut highs) = ([0.0; 8], [0.0; 8]);
    for eight in floats.as_chunks::<8>().0 {
        lows = std::array::from_fn(|lane| least(lows[lane], eight[lane]));
        highs = std::array::from_fn(|lane| greatest(highs[lane], eight[lane]));
    }
    (lows.into_iter().fold(0.0, least), highs.into_iter().fold(0.0, greatest))
}

/// A group with no scale to speak of becomes zeros.
fn reciprocal(scale: f32) -> f32 {
    if scale.is_normal() { scale.recip() } else { 0.0 }
}

/// The low byte of the nearest integer. The sum has it in its last bits, and needs no call of `round`.
fn nearest(value: f32) -> u8 {
    (value + (3 << 22) as f32).to_bits() as u8
}
