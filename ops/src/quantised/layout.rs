//! How a quantised matrix lies on the device. [`unpack`](super::unpack) reads what this writes.
//!
//! A row is cut into blocks of 256 weights. `codes` is `[block, row, word]` and `scales` is
//! `[block, word, row]`, so a tile of either is a run of memory. A thread's 16 bytes of codes are
//! the pairs that it holds of a tensor core's left operand, each pair in the two halves of a word.

use tile_kernel::prelude::*;

#[tile_const]
pub(super) const BLOCK: usize = 256;

/// `(code − zero) · scale`. A group's word is its scale as an `f32`, with the zero in its low 4 bits.
/// The value of each of these three is that of `GROUPS_32`, plus the doublings of its group.
#[tile_const]
pub(super) const GROUPS_32: usize = 0;
#[tile_const]
pub(super) const GROUPS_64: usize = 1;
#[tile_const]
pub(super) const GROUPS_128: usize = 2;
/// `(code − 8) · scale`, with an `f16` for each 32.
#[tile_const]
pub(super) const Q4_0: usize = 3;
/// `code · scale`, with signed bytes, and an `f16` for each 32.
#[tile_const]
pub(super) const Q8_0: usize = 4;
/// `code · d · factor − least · offset`. Four words hold a factor and an offset for each 32, a byte
/// each, and a fifth the `f16`s `d` and `least`.
#[tile_const]
pub(super) const Q4_K: usize = 5;
/// `(code − 32) · d · factor`. Of the words that `Q8_0` would have, each byte's low four bits come
/// first, and then its high two. Four words hold a signed factor for each 16, and a fifth the `f16` `d`.
#[tile_const]
pub(super) const Q6_K: usize = 6;

/// The words of codes and of scales in a block.
#[tile_fn]
pub(super) fn words_of(format: usize) -> (usize, usize) {
    if format <= GROUPS_128 {
        (32, 8 >> format)
    } else if format <= Q8_0 {
        (if format == Q8_0 { 64 } else { 32 }, 4)
    } else {
        (if format == Q6_K { 48 } else { 32 }, 5)
    }
}

/// One block of one row, as a reader of a file gives it.
pub(super) struct Block {
    pub(super) codes: [u8; BLOCK],
    pub(super) scales: [u32; 8],
    /// No weight is of greater magnitude.
    pub(super) bound: f32,
}

impl Block {
    pub(super) const ZEROS: Self = Self { codes: [0; BLOCK], scales: [0; 8], bound: 0.0 };

    /// Keeps a NaN, so that the caller can refuse it.
    pub(super) fn may_reach(&mut self, magnitude: f32) {
        self.bound = Num::maximum(self.bound, magnitude.abs());
    }

    pub(super) fn write_codes(&self, format: usize, words: &mut [u32]) {
        match format {
            Q8_0 => pack::<8>(&self.codes, words),
            Q6_K => {
                let mut bytes = [0; 64];
                pack::<8>(&self.codes, &mut bytes);
                words.fill(0);
                for (at, word) in bytes.into_iter().enumerate() {
                    let (vector, within) = (at / 16, at % 16);
                    words[vector / 2 * 16 + within] |= (word & 0x0f0f_0f0f) << (vector % 2 * 4);
                    words[32 + within] |= (word >> 4 & 0x0303_0303) << (vector * 2);
                }
            }
            _ => pack::<4>(&self.codes, words),
        }
    }
}

/// Packs the low `BITS` of each code.
fn pack<const BITS: usize>(codes: &[u8; BLOCK], words: &mut [u32]) {
    let (pairs, mask) = (16 / BITS, (1 << BITS) - 1);
    for (at, word) in words.iter_mut().enumerate() {
        let (vector, thread, within) = (at / 16, at / 4 % 4, at % 4);
        let field = |pair: usize| {
            let first = ((vector * 4 + within) * pairs + pair) * 8 + thread * 2;
            let [even, odd] = [codes[first], codes[first + 1]].map(|code| u32::from(code) & mask);
            (even | odd << 16) << (pair * BITS)
        };
        *word = (0..pairs).map(field).sum();
    }
}
