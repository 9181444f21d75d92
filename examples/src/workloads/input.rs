//! Random inputs, the same on every run and made on every core.

use std::f32::consts::TAU;
use std::ops::Deref;

use rayon::prelude::*;
use tile_kernel::prelude::*;

use super::Outcome;

/// The `index`th word of the stream `seed`, by SplitMix64.
pub fn random_bits(seed: u64, index: usize) -> u64 {
    let mut bits = (seed << 40 | index as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// The `index`th standard normal number of the stream `seed`.
pub(super) fn normal_sample(seed: u64, index: usize) -> f32 {
    let bits = random_bits(seed, index);
    let [u, v] = [bits >> 40, bits & 0xff_ffff].map(|n| (n + 1) as f32 / (1 << 24) as f32);
    (-2.0 * u.ln()).sqrt() * (TAU * v).cos()
}

/// `0..len` in a random order.
pub(super) fn shuffled(len: usize, seed: u64) -> Vec<usize> {
    let mut numbers: Vec<usize> = (0..len).collect();
    numbers.sort_by_key(|&number| random_bits(seed, number));
    numbers
}

/// A buffer, to which it dereferences, and a copy of it on the host.
#[derive(Debug)]
pub struct Input<T: Element> {
    buffer: Buffer<T>,
    /// The buffer's values, exactly.
    pub host: Vec<f32>,
}

impl<T: Element> Input<T> {
    /// Standard normal values.
    pub fn normal(device: &Device, len: usize, seed: u64) -> Outcome<Self> {
        Self::scaled(device, len, seed, 1.0)
    }

    /// Normal values of the given standard deviation.
    pub fn scaled(device: &Device, len: usize, seed: u64, deviation: f32) -> Outcome<Self> {
        let sample = |index| (deviation * normal_sample(seed, index)).cast::<T>();
        let values: Vec<T> = (0..len).into_par_iter().map(sample).collect();
        let host = values.par_iter().map(|value| value.cast()).collect();
        Ok(Self { buffer: device.upload(&values)?, host })
    }

    /// Its size on the device.
    pub fn bytes(&self) -> usize {
        self.host.len() * size_of::<T>()
    }

    /// One element.
    pub fn at(&self, index: usize) -> f64 {
        self.host[index].into()
    }

    /// One row, taking it as rows of `width` elements.
    pub fn row(&self, row: usize, width: usize) -> impl Iterator<Item = f64> + Clone {
        self.host[row * width..][..width].iter().map(|&value| value.into())
    }
}

impl<T: Element> Deref for Input<T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.buffer
    }
}
