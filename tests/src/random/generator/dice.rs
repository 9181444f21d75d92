//! Seeded choices.

use std::cell::Cell;

/// SplitMix64. It is written out so that a seed means the same whatever crates are updated.
#[derive(Debug)]
pub struct Dice(Cell<u64>);

impl Dice {
    /// Different `topic`s give unrelated sequences for one seed.
    pub fn new(seed: u64, topic: &str) -> Self {
        let dice = Self(Cell::new(seed));
        topic.bytes().for_each(|byte| dice.0.set(dice.word() ^ u64::from(byte)));
        dice
    }

    /// 64 random bits.
    pub fn word(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let z = self.0.get();
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    /// A number in `0..end`.
    pub fn below(&self, end: usize) -> usize {
        (self.word() % end as u64) as usize
    }

    /// True that many times in a hundred.
    pub fn percent(&self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// One of `choices`.
    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The numbers `0..len` in any order.
    pub fn permutation(&self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        (1..len).for_each(|i| order.swap(i, self.below(i + 1)));
        order
    }
}
