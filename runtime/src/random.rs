//! Counter-based random numbers, inside a kernel.
//!
//! Each number is a pure function of a seed and an offset, so it needs no state, does not depend on
//! the grid or the tile size, and can be made again in a backward pass. The generator is
//! Philox4x32-10 (Salmon et al., *Parallel random numbers: as easy as 1, 2, 3*), which is not
//! cryptographic. It makes four words at a time; the functions that end in `4` use them all.
//!
//! [`bits`] and [`uniform`] are the same on every device, and stay the same in later versions.
//!
//! ```
//! use tile_kernel::prelude::*;
//! use tile_kernel::random;
//!
//! #[tile_kernel]
//! fn dropout(x: &mut [f32], seed: u64, rate: f32) {
//!     let offsets = program_id(0) * 1024 + arange(1024);
//!     let keep = random::uniform(seed, offsets) >= rate;
//!     let place = x.at(offsets).clip();
//!     place.store(keep.select(place.load() / (1.0 - rate), 0.0));
//! }
//!
//! let device = Device::auto()?;
//! let mut x = device.upload(&[1.0; 4000])?;
//! dropout(&mut x, 42, 0.5).launch(&device, (4,))?;
//! let mean = x.to_vec()?.iter().sum::<f32>() / 4000.0;
//! assert!((mean - 1.0).abs() < 0.1);
//! # Ok::<(), tile_kernel::Error>(())
//! ```

use crate::prelude::*;

/// Philox4x32-10 itself. The low half of `key` is its first word, and the counter's four tiles have
/// one shape.
#[tile_fn]
pub fn philox(
    key: u64,
    counter: (Tile<u32>, Tile<u32>, Tile<u32>, Tile<u32>),
) -> (Tile<u32>, Tile<u32>, Tile<u32>, Tile<u32>) {
    let (first_factor, second_factor) = (0xd251_1f53u32, 0xcd9e_8d57u32);
    let mut words = counter;
    #[unroll]
    for round in 0..10u32 {
        let first_key = (key as u32).wrapping_add(round.wrapping_mul(0x9e37_79b9));
        let second_key = ((key >> 32) as u32).wrapping_add(round.wrapping_mul(0xbb67_ae85));
        let (a, b, c, d) = words;
        words = (
            c.mul_high(second_factor) ^ b ^ first_key,
            c * second_factor,
            a.mul_high(first_factor) ^ d ^ second_key,
            a * first_factor,
        );
    }
    words
}

/// Four random words for each offset: [`philox`] of the counter (low half, high half, 0, 0).
#[tile_fn]
pub fn bits4(seed: u64, offsets: Tile<usize>) -> (Tile<u32>, Tile<u32>, Tile<u32>, Tile<u32>) {
    let zero = zeros::<u32>(offsets.shape());
    philox(seed, (offsets.cast::<u32>(), (offsets >> 32).cast::<u32>(), zero, zero))
}

/// A random word for each offset: the first of [`bits4`].
#[tile_fn]
pub fn bits(seed: u64, offsets: Tile<usize>) -> Tile<u32> {
    bits4(seed, offsets).0
}

/// Four numbers for each offset, uniform over the multiples of 2⁻²⁴ in `0.0..1.0`.
#[tile_fn]
pub fn uniform4(seed: u64, offsets: Tile<usize>) -> (Tile<f32>, Tile<f32>, Tile<f32>, Tile<f32>) {
    let (a, b, c, d) = bits4(seed, offsets);
    (fraction(a), fraction(b), fraction(c), fraction(d))
}

/// A number in `0.0..1.0` for each offset: the first of [`uniform4`].
#[tile_fn]
pub fn uniform(seed: u64, offsets: Tile<usize>) -> Tile<f32> {
    fraction(bits(seed, offsets))
}

/// Four numbers for each offset, from the normal distribution with mean 0 and variance 1.
#[tile_fn]
pub fn normal4(seed: u64, offsets: Tile<usize>) -> (Tile<f32>, Tile<f32>, Tile<f32>, Tile<f32>) {
    let (a, b, c, d) = uniform4(seed, offsets);
    let (first, second) = (box_muller(a, b), box_muller(c, d));
    (first.0, first.1, second.0, second.1)
}

/// A standard normal number for each offset: the first of [`normal4`].
#[tile_fn]
pub fn normal(seed: u64, offsets: Tile<usize>) -> Tile<f32> {
    let (a, b, _, _) = bits4(seed, offsets);
    box_muller(fraction(a), fraction(b)).0
}

/// An `f32` holds 24 bits exactly, so this never rounds up to 1.
#[tile_fn]
fn fraction(word: Tile<u32>) -> Tile<f32> {
    (word >> 8).cast::<f32>() * (1.0 / 16_777_216.0)
}

#[tile_fn]
fn box_muller(u: Tile<f32>, v: Tile<f32>) -> (Tile<f32>, Tile<f32>) {
    // Under `fast_math`, the logarithm of a number just below 1 may come out just above 0.
    let radius = ((1.0 - u).ln().abs() * 2.0).sqrt();
    let angle = v * std::f32::consts::TAU;
    (radius * angle.cos(), radius * angle.sin())
}
