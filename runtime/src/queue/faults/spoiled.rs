//! The memory whose contents one fault has left undefined.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::step::Thread;

/// Disjoint pieces, by their first address.
#[derive(Default)]
pub(super) struct Spoiled(BTreeMap<u64, Piece>);

#[derive(Clone)]
struct Piece {
    end: u64,
    is_foreign: bool,
    /// The threads that have had the error for this piece, and so may read what it holds.
    warned: BTreeSet<Thread>,
}

impl Spoiled {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn ranges(&self) -> Vec<Range<u64>> {
        self.0.iter().map(|(&start, piece)| start..piece.end).collect()
    }

    pub(super) fn add(&mut self, range: Range<u64>, is_foreign: bool) {
        if !range.is_empty() {
            self.remove(range.clone());
            let piece = Piece { end: range.end, is_foreign, warned: BTreeSet::new() };
            self.0.insert(range.start, piece);
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(start, piece)| self.add(start..piece.end, piece.is_foreign));
    }

    pub(super) fn remove(&mut self, range: Range<u64>) {
        self.split_around(&range);
        while let Some((&start, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&start);
        }
    }

    pub(super) fn remove_foreign(&mut self) {
        self.0.retain(|_, piece| !piece.is_foreign);
    }

    /// Whether the range holds any that the thread has not been warned of.
    pub(super) fn surprises(&self, thread: Thread, range: Range<u64>) -> bool {
        let before_end = self.0.range(..range.end).rev().map(|(_, piece)| piece);
        let mut overlapping = before_end.take_while(|piece| piece.end > range.start);
        !range.is_empty() && overlapping.any(|piece| !piece.warned.contains(&thread))
    }

    pub(super) fn warn(&mut self, thread: Thread, range: Range<u64>) {
        self.split_around(&range);
        self.0.range_mut(range).for_each(|(_, piece)| _ = piece.warned.insert(thread));
    }

    /// Leaves each piece wholly inside the range, or wholly outside.
    fn split_around(&mut self, range: &Range<u64>) {
        for address in [range.start, range.end] {
            if let Some((_, piece)) = self.0.range_mut(..address).next_back()
                && piece.end > address
            {
                let rest = piece.clone();
                piece.end = address;
                self.0.insert(address, rest);
            }
        }
    }
}
