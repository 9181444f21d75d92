//! The cheapest way to move a tile from one layout to another.

use super::{LANE_BITS, Layout, Swizzle, VECTOR_BYTES, bits_of};
use crate::types::Type;

/// Larger tiles cross shared memory in several rounds.
const ROUND_BYTES: u32 = 32 << 10;
/// Each such bit doubles the shuffles.
const MAX_CHOICE_BITS: usize = 1;

pub(crate) enum Exchange {
    /// Each warp has what it needs.
    WithinWarps {
        /// Whether a thread needs another's elements.
        shuffles: bool,
        /// The bits that go from registers to threads, so that a thread must choose a register.
        choices: Vec<u32>,
    },
    ThroughShared {
        swizzle: Swizzle,
        /// The bits that move in one access.
        vector: Vec<u32>,
        /// The bits that number the rounds.
        rounds: Vec<u32>,
    },
}

impl Exchange {
    /// Element `e` of the result is the source's `e ^ flip`. With `from_owners`, only the first
    /// copy of each element is valid.
    pub(crate) fn plan(
        ty: Type,
        [from, to]: [Layout; 2],
        flip: u32,
        from_owners: bool,
        thread_bits: u32,
    ) -> Self {
        let crosses = |thread_bit: u32| match from.element_bit(thread_bit) {
            Some(bit) => to.element_bit(thread_bit) != Some(bit) || flip >> bit & 1 != 0,
            None => from_owners,
        };
        let bits = ty.shape.bits();
        let (source, destination) = (from.register_mask(bits), to.register_mask(bits));
        let (shuffles, choices) = ((0..LANE_BITS).any(crosses), bits_of(source & !destination));
        let is_cheap = choices.len() <= if shuffles { MAX_CHOICE_BITS } else { 3 };
        if is_cheap && !(LANE_BITS..thread_bits).any(crosses) {
            return Self::WithinWarps { shuffles, choices };
        }

        let common = bits_of(source & destination & !flip);
        // A round is free of predicates if its bits are in registers on both sides.
        let mut rounds: Vec<u32> = (0..bits).filter(|bit| !common.contains(bit)).collect();
        rounds.extend(&common);
        rounds.reverse();
        rounds.truncate((ty.bytes() / ROUND_BYTES).max(1).ilog2() as usize);
        let stored: Vec<u32> = (0..bits).filter(|bit| !rounds.contains(bit)).collect();
        let most = (VECTOR_BYTES / ty.element.bytes()).ilog2() as usize;
        let vector: Vec<u32> =
            common.into_iter().filter(|bit| stored.contains(bit)).take(most).collect();
        Self::ThroughShared {
            swizzle: Swizzle::between(ty, &stored, &vector, from, to),
            vector,
            rounds,
        }
    }

    pub(crate) fn scratch_bytes(&self) -> u32 {
        match self {
            Self::WithinWarps { .. } => 0,
            Self::ThroughShared { swizzle, .. } => swizzle.bytes(),
        }
    }
}
