//! How a tile is dealt to the threads.

use std::ops::Range;

use super::{BitMap, bits_of, mask_of};

/// The low bits of a thread's number, which tell its lane; the others tell its warp.
pub(crate) const LANE_BITS: u32 = 5;
const MAX_BITS: usize = 10 + Layout::MAX_STRIP_BITS as usize;

/// For each bit of a thread's number, the bit that it sets in the numbers of its elements.
/// Threads that differ only in bits that set none hold copies; the first of them is the owner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout([Option<u8>; MAX_BITS]);

impl Layout {
    /// Every thread holds everything, as with a scalar.
    pub(crate) const UNIFORM: Self = Self([None; MAX_BITS]);
    /// A tile is cut into no more strips than 2 to this power.
    pub(crate) const MAX_STRIP_BITS: u32 = 2;

    pub(crate) fn new(element_bits: impl IntoIterator<Item = Option<u32>>) -> Self {
        let mut layout = Self::UNIFORM;
        for (slot, bit) in layout.0.iter_mut().zip(element_bits) {
            *slot = bit.map(|bit| bit as u8);
        }
        layout
    }

    /// Deals out bits in `order`: up to `vector_bits` to each thread's registers, as far as the
    /// tile has enough to go round, then to lanes and warps, then to registers again.
    pub(crate) fn blocked(order: &[u32], vector_bits: u32, thread_bits: u32) -> Self {
        let kept = vector_bits.min((order.len() as u32).saturating_sub(thread_bits));
        Self::new(order[kept as usize..].iter().take(thread_bits as usize).map(|&bit| Some(bit)))
    }

    /// The same among `thread_bits`, with a strip's number after those to set the element `bits`.
    pub(crate) fn in_strips(self, bits: &[u32], thread_bits: u32) -> Self {
        let threads = (0..thread_bits).map(|thread_bit| self.element_bit(thread_bit));
        Self::new(threads.chain(bits.iter().copied().map(Some)))
    }

    pub(crate) fn element_bit(self, thread_bit: u32) -> Option<u32> {
        self.0[thread_bit as usize].map(u32::from)
    }

    /// Each thread bit's element bit, up to the last that has one.
    pub(crate) fn element_bits(self) -> Vec<Option<u32>> {
        let count = self.0.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        (0..count as u32).map(|thread_bit| self.element_bit(thread_bit)).collect()
    }

    pub(crate) fn thread_bit(self, element_bit: u32) -> Option<u32> {
        let mut thread_bit = 0;
        while thread_bit < MAX_BITS {
            match self.0[thread_bit] {
                Some(bit) if bit as u32 == element_bit => return Some(thread_bit as u32),
                _ => thread_bit += 1,
            }
        }
        None
    }

    /// The first of `bits`, as far as they number one thread's registers.
    pub(crate) fn within_thread(self, bits: &[u32]) -> &[u32] {
        &bits[..bits.iter().take_while(|&&bit| self.thread_bit(bit).is_none()).count()]
    }

    /// Those of `thread_bits` that set an element bit of the mask `along`.
    pub(crate) fn threads_along(self, thread_bits: Range<u32>, along: u32) -> Vec<u32> {
        let is_along =
            |&from: &u32| self.element_bit(from).is_some_and(|bit| along >> bit & 1 != 0);
        thread_bits.filter(is_along).collect()
    }

    /// The element bits that number a thread's registers, as a mask.
    pub(crate) fn register_mask(self, element_bits: u32) -> u32 {
        let mut mask = (1 << element_bits) - 1;
        for bit in &self.0 {
            if let Some(bit) = *bit {
                mask &= !(1 << bit);
            }
        }
        mask
    }

    /// The element bits that number a thread's registers: those in `first`, then the others.
    pub(crate) fn registers(self, element_bits: u32, first: &[u32]) -> Vec<u32> {
        let mask = self.register_mask(element_bits);
        if first.is_empty() {
            return bits_of(mask);
        }
        [first, &bits_of(mask & !mask_of(first.iter().copied()))].concat()
    }

    /// The thread bits that are zero in an owner, as a mask.
    pub(crate) fn copy_mask(self, thread_bits: u32) -> u32 {
        mask_of((0..thread_bits).filter(|&bit| self.element_bit(bit).is_none()))
    }

    /// The layout of a smaller tile in which each thread has what goes with its elements here.
    pub(crate) fn project(mut self, map: &BitMap) -> Self {
        for slot in &mut self.0 {
            if let Some(bit) = *slot {
                *slot = map.source_of(bit as u32).map(|bit| bit as u8);
            }
        }
        self
    }

    /// The layout of a larger tile that projects to this one, with the extra bits in registers.
    pub(crate) fn extend(self, map: &BitMap) -> Self {
        Self::new(self.0.map(|bit| Some(map.0[bit? as usize])))
    }
}

impl std::fmt::Debug for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bits = self.0.map(|bit| bit.map_or("-".to_owned(), |bit| bit.to_string()));
        let (lanes, warps) = bits.split_at(LANE_BITS as usize);
        write!(
            f,
            "<lanes {}; warps {}>",
            lanes.join(" "),
            warps.join(" ").trim_end_matches([' ', '-'])
        )
    }
}
