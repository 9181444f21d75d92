//! From the words of [`layout`](super::layout) to weights.

use tile_kernel::prelude::*;

use super::layout::{BLOCK, GROUPS_128, Q4_0, Q4_K, Q6_K, Q8_0, words_of};

/// Blocks of rows, whose weights are `codes · scales + offsets`. Past the edges they are 0.
#[tile_type]
pub(super) struct Unpacked<T: Float> {
    /// Small whole numbers, as `[block, row, BLOCK]`.
    pub(super) codes: Tile<T>,
    /// `[block, row, group]`.
    pub(super) scales: Tile<f32>,
    pub(super) offsets: Option<Tile<f32>>,
}

#[tile_impl]
impl<T: Float> Unpacked<T> {
    /// `[block, row, BLOCK]`.
    pub(super) fn weights(&self) -> Tile<T> {
        let (blocks, rows, groups) = (self.scales.dim(0), self.scales.dim(1), self.scales.dim(2));
        let codes = self.codes.reshape([blocks, rows, groups, BLOCK / groups]);
        let mut weights = codes * self.scales.cast::<T>().insert_axis(3);
        if let Some(offsets) = self.offsets {
            weights += offsets.cast::<T>().insert_axis(3);
        }
        weights.reshape([blocks, rows, BLOCK])
    }
}

#[tile_fn]
pub(super) fn unpack<T: Float>(
    (codes, scales): (&Tensor<u32, 3>, &Tensor<u32, 3>),
    format: usize,
    [block, row]: [usize; 2],
    [blocks, rows]: [usize; 2],
) -> Unpacked<T> {
    let all = blocks * rows;
    let code_words = |first: usize, count: usize| {
        codes.tile([block, row, first], [blocks, rows, count]).load().reshape([all, count])
    };
    let scale_words = |first: usize, count: usize| {
        scales.tile([block, first, row], [blocks, count, rows]).load().t().reshape([all, count])
    };
    let by_blocks = |values: Tile<f32>| values.reshape([blocks, rows, values.dim(1)]);
    let plain = |codes: Tile<T>, scales: Tile<f32>| Unpacked {
        codes: codes.reshape([blocks, rows, BLOCK]),
        scales: by_blocks(scales),
        offsets: None,
    };
    let low = || pairs(code_words(0, 32), 4) & 0x000f_000f;
    let less =
        |pairs: Tile<u32>, middle: u32| biased::<T>(pairs) - single::<T>(full([1, 1], middle));

    if format <= GROUPS_128 {
        let words = scale_words(0, words_of(format).1);
        let codes = biased::<T>(low()).reshape([all, words.dim(1), BLOCK / words.dim(1)]);
        plain(codes - single::<T>(words & 15).insert_axis(2), (words & !15).bit_cast::<f32>())
    } else if format == Q4_0 {
        plain(less(low(), 8), floats(halves(scale_words(0, 4))))
    } else if format == Q8_0 {
        // A half holds only 7 bits beside the bias, so the sign goes with the bias.
        let pairs = pairs(code_words(0, 64), 8);
        let signed = biased::<T>(pairs & 0x007f_007f) - biased::<T>(pairs & 0x0080_0080);
        plain(signed, floats(halves(scale_words(0, 4))))
    } else if format == Q4_K {
        let (both, bytes) = (scale_words(4, 1), halves(scale_words(0, 4)).cast::<u32>());
        let (d, least) = (floats(both.cast::<u16>()), floats((both >> 16).cast::<u16>()));
        let (scales, offsets) =
            ((bytes & 255).cast::<f32>() * d, (bytes >> 8).cast::<f32>() * least);
        // From the middle code, so that the rounding of the two terms is small beside their sum.
        let mut unpacked = plain(less(low(), 8), scales);
        unpacked.offsets = Some(by_blocks(scales.mul_add(8.0, -offsets)));
        unpacked
    } else {
        const { assert!(format == Q6_K) };
        let factors = bytes(scale_words(0, 4)).bit_cast::<i8>().cast::<f32>();
        // The two parts are joined four codes at a time.
        let shifts = arange(4).cast::<u32>().insert_axis(1) * 2;
        let high = code_words(32, 16).insert_axis(1) << (4 - shifts.min(4)) >> (shifts.max(4) - 4);
        let low = code_words(0, 32).reshape([all, 2, 1, 16])
            >> (4 * arange(2).cast::<u32>()).insert_axis(1);
        let words = low.reshape([all, 64]) & 0x0f0f_0f0f | high.reshape([all, 64]) & 0xf0f0_f0f0;
        plain(
            less(pairs(words, 8) & 0x003f_003f, 32),
            factors * floats(scale_words(4, 1).cast::<u16>()),
        )
    }
}

/// A word for each two codes of a block, which has them in the low `bits` of its halves.
#[tile_fn]
fn pairs(words: Tile<u32>, bits: usize) -> Tile<u32> {
    let (rows, vectors) = (words.dim(0), words.dim(1) / 16);
    let by_thread = words.reshape([rows, vectors, 4, 4]).t().insert_axis(3);
    let shifts = (arange(16 / bits) * bits).cast::<u32>().insert_axis(1);
    (by_thread >> shifts).reshape([rows, BLOCK / 2])
}

/// The bits of the half whose last bit is worth 1. A code among its low bits needs no conversion.
#[tile_fn]
fn bias<T: Float>() -> u32 {
    if T::PRECISION == bf16::PRECISION { 0x4300 } else { 0x6400 }
}

#[tile_fn]
fn from_bits<T: Float>(bits: Tile<u16>) -> Tile<T> {
    if T::PRECISION == bf16::PRECISION {
        bits.bit_cast::<bf16>().cast::<T>()
    } else {
        bits.bit_cast::<f16>().cast::<T>()
    }
}

/// Each code of each pair, plus the [`bias`].
#[tile_fn]
fn biased<T: Float>(pairs: Tile<u32>) -> Tile<T> {
    from_bits(halves(pairs | bias::<T>() * 0x1_0001))
}

/// The same for one code to a word.
#[tile_fn]
fn single<T: Float>(codes: Tile<u32>) -> Tile<T> {
    from_bits((codes | bias::<T>()).cast::<u16>())
}

#[tile_fn]
fn halves(words: Tile<u32>) -> Tile<u16> {
    let parts = (words.insert_axis(2) >> (16 * arange(2).cast::<u32>())).cast::<u16>();
    parts.reshape([words.dim(0), 2 * words.dim(1)])
}

#[tile_fn]
fn floats(bits: Tile<u16>) -> Tile<f32> {
    bits.bit_cast::<f16>().cast::<f32>()
}

#[tile_fn]
fn bytes(words: Tile<u32>) -> Tile<u8> {
    let parts = (words.insert_axis(2) >> (8 * arange(4).cast::<u32>())).cast::<u8>();
    parts.reshape([words.dim(0), 4 * words.dim(1)])
}
