//! From the words of [`layout`](super::layout) to weights.

use tile_kernel::prelude::*;

use super::layout::{BLOCK, GROUPS_128, Q4_0, Q4_K, Q6_K, Q8_0, words_of};

/// The weights of `blocks` blocks of `rows` rows, as `[blocks · rows, BLOCK]`. Past the edges they are 0.
#[tile_fn]
pub(super) fn weights<T: Float>(
    (codes, scales): (&Tensor<u32, 3>, &Tensor<u32, 3>),
    format: usize,
    [block, row]: [usize; 2],
    [blocks, rows]: [usize; 2],
) -> Tile<T> {
    let all = blocks * rows;
    let code_words = |first: usize, count: usize| {
        codes.tile([block, row, first], [blocks, rows, count]).load().reshape([all, count])
    };
    let scale_words = |first: usize, count: usize| {
        scales.tile([block, first, row], [blocks, count, rows]).load().t().reshape([all, count])
    };
    let in_groups =
        |pairs: Tile<u32>, groups: usize| biased::<T>(pairs).reshape([all, groups, BLOCK / groups]);
    let per_group = |values: Tile<f32>| values.cast::<T>().insert_axis(2);
    let bias = bias::<T>();

    let weights = if format == Q8_0 {
        // A half holds only 7 bits beside the bias, so the sign goes with the bias.
        let pairs = pairs(code_words(0, 64), 8);
        let signed = in_groups(pairs & 0x007f_007f, 8) - in_groups(pairs & 0x0080_0080, 8);
        signed * per_group(floats(scale_words(0, 4)))
    } else {
        let low = pairs(code_words(0, 32), 4) & 0x000f_000f;
        if format <= GROUPS_128 {
            let groups = words_of(format).1;
            let words = scale_words(0, groups);
            let zeros = per_group((words & 15).cast::<f32>() + bias);
            (in_groups(low, groups) - zeros) * per_group((words & !15).bit_cast::<f32>())
        } else if format == Q4_0 {
            (in_groups(low, 8) - (bias + 8.0).cast::<T>()) * per_group(floats(scale_words(0, 4)))
        } else if format == Q4_K {
            let (both, pairs) = (scale_words(4, 1), halves(scale_words(0, 4)));
            let (d, least) = (low_float(both), low_float(both >> 16));
            let (factors, offsets) = ((pairs & 255).cast::<f32>(), (pairs >> 8).cast::<f32>());
            // From the middle code, so that the rounding of the two terms is small beside their sum.
            let (scale, centred) = (factors * d, in_groups(low, 8) - (bias + 8.0).cast::<T>());
            centred * per_group(scale) + per_group(scale.mul_add(8.0, -(offsets * least)))
        } else {
            const { assert!(format == Q6_K) };
            let d = low_float(scale_words(4, 1));
            let factors = bytes(scale_words(0, 4)).bit_cast::<i8>().cast::<f32>();
            let high = pairs(code_words(32, 16), 2) << 4 & 0x0030_0030;
            (in_groups(low | high, 16) - (bias + 32.0).cast::<T>()) * per_group(factors * d)
        }
    };
    weights.reshape([all, BLOCK])
}

/// A word for each two codes of a block, which has them in the low `bits` of its halves.
#[tile_fn]
fn pairs(words: Tile<u32>, bits: usize) -> Tile<u32> {
    let (rows, vectors) = (words.dim(0), words.dim(1) / 16);
    let by_thread = words.reshape([rows, vectors, 4, 4]).t().insert_axis(3);
    let shifts = (arange(16 / bits) * bits).cast::<u32>().insert_axis(1);
    (by_thread >> shifts).reshape([rows, BLOCK / 2])
}

/// What [`biased`] adds: the half whose last bit is worth 1.
#[tile_fn]
fn bias<T: Float>() -> f32 {
    if T::PRECISION == bf16::PRECISION { 128.0 } else { 1024.0 }
}

/// Each code plus [`bias`], which takes no conversion.
#[tile_fn]
fn biased<T: Float>(pairs: Tile<u32>) -> Tile<T> {
    if T::PRECISION == bf16::PRECISION {
        halves(pairs | 0x4300_4300).bit_cast::<bf16>().cast::<T>()
    } else {
        halves(pairs | 0x6400_6400).bit_cast::<f16>().cast::<T>()
    }
}

#[tile_fn]
fn halves(words: Tile<u32>) -> Tile<u16> {
    let parts = (words.insert_axis(2) >> (16 * arange(2).cast::<u32>())).cast::<u16>();
    parts.reshape([words.dim(0), 2 * words.dim(1)])
}

/// The `f16`s that `words` hold.
#[tile_fn]
fn floats(words: Tile<u32>) -> Tile<f32> {
    halves(words).bit_cast::<f16>().cast::<f32>()
}

#[tile_fn]
fn low_float(words: Tile<u32>) -> Tile<f32> {
    words.cast::<u16>().bit_cast::<f16>().cast::<f32>()
}

#[tile_fn]
fn bytes(words: Tile<u32>) -> Tile<u8> {
    let parts = (words.insert_axis(2) >> (8 * arange(4).cast::<u32>())).cast::<u8>();
    parts.reshape([words.dim(0), 4 * words.dim(1)])
}
