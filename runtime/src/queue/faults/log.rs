//! A card's latest steps, in rings that are allocated once.

use std::sync::Arc;

use super::step::{Script, Thread, Use};

/// More than the driver queues on a stream.
pub(super) const STEPS: usize = 2048;
const USES: usize = 4 * STEPS;

#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub(super) thread: Thread,
    /// The lane that runs it, if it can have a fault.
    pub(super) lane: Option<u32>,
    is_replay: bool,
    use_count: u16,
    first_use: u64,
}

pub(super) struct Log {
    /// The number of the next step. None has the number 0, which is what a stop word starts as.
    pub(super) next: u64,
    next_use: u64,
    steps: Box<[Step]>,
    uses: Box<[Use]>,
    /// Apart from the steps, so that a launch need not load the entry that it replaces.
    scripts: Box<[Option<Arc<Script>>]>,
}

impl Log {
    pub(super) fn new() -> Self {
        Self {
            next: 1,
            next_use: 0,
            steps: vec![Step::default(); STEPS].into(),
            uses: vec![Use::default(); USES].into(),
            scripts: vec![None; STEPS].into(),
        }
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        thread: Thread,
        lane: Option<u32>,
        uses: impl Iterator<Item = Use>,
    ) {
        let first_use = self.next_use;
        for each in uses {
            self.uses[self.next_use as usize % USES] = each;
            self.next_use += 1;
        }
        let use_count = (self.next_use - first_use) as u16;
        self.steps[slot(self.next)] = Step { thread, lane, is_replay: false, use_count, first_use };
        self.next += 1;
    }

    pub(super) fn push_replay(&mut self, thread: Thread, lane: Option<u32>, script: &Arc<Script>) {
        let position = slot(self.next);
        self.push(thread, lane, std::iter::empty());
        self.steps[position].is_replay = true;
        self.scripts[position] = Some(script.clone());
    }

    /// Whether this step, and so every later one, is still here.
    pub(super) fn reaches(&self, number: u64) -> bool {
        number >= self.next
            || self.next - number <= STEPS as u64
                && self.next_use - self.step(number).first_use <= USES as u64
    }

    /// The first step that it reaches.
    pub(super) fn oldest(&self) -> u64 {
        let first = self.next.saturating_sub(STEPS as u64).max(1);
        (first..self.next).find(|&number| self.reaches(number)).unwrap_or(self.next)
    }

    /// The number of the latest step that reports in this word.
    pub(super) fn latest_in(&self, slot: usize) -> Option<u64> {
        let last = self.next - 1;
        last.checked_sub(last.wrapping_sub(slot as u64) % STEPS as u64)
    }

    pub(super) fn step(&self, number: u64) -> Step {
        self.steps[slot(number)]
    }

    pub(super) fn script(&self, number: u64) -> Option<&Script> {
        self.scripts[slot(number)].as_deref().filter(|_| self.step(number).is_replay)
    }

    pub(super) fn uses(&self, number: u64) -> impl Iterator<Item = Use> + Clone {
        let Step { first_use, use_count, .. } = self.step(number);
        (first_use..first_use + u64::from(use_count)).map(|each| self.uses[each as usize % USES])
    }
}

/// A step's place in the ring, and the word of its lane in which it reports.
#[inline]
pub(super) fn slot(number: u64) -> usize {
    number as usize % STEPS
}
