//! One fault: how it spreads through memory, and whom it is still to be reported to.

use std::collections::BTreeSet;
use std::ops::Range;

use super::spoiled::Spoiled;
use super::step::{Access, Sharing, Thread, Use};
use crate::error::Error;

pub(super) struct Fault {
    pub(super) error: Error,
    /// The stream of its launch; `None` on the CPU, or once that stream's device is gone.
    pub(super) lane: Option<usize>,
    pub(super) spoiled: Spoiled,
    /// The part of that which arguments lead to from its launch, with no guess. Only this halts
    /// a launch, so that one which merely counts as spoiled still runs to its end.
    pub(super) traced: Spoiled,
    /// If its launch is not in the log: all that was written before this step counts as spoiled.
    pub(super) guessed_until: Option<u64>,
    /// Whether other code can read what it spoiled, so that only a launch could report it.
    pub(super) has_escaped: bool,
    /// The threads that launched it, or passed what it spoiled to other code. Each is told,
    /// whoever else has been.
    pub(super) owners: BTreeSet<Thread>,
    told: BTreeSet<Thread>,
}

impl Fault {
    pub(super) fn new(error: Error, lane: Option<usize>) -> Self {
        let (spoiled, traced, owners, told) = Default::default();
        Self { error, lane, spoiled, traced, guessed_until: None, has_escaped: false, owners, told }
    }

    /// Takes in the step that faulted.
    pub(super) fn start(&mut self, thread: Thread, uses: impl Iterator<Item = Use>) {
        self.owners.insert(thread);
        for output in uses.filter(Use::writes) {
            self.spoil(thread, &output);
            self.traced.add(output.range(), output.sharing == Sharing::Foreign);
        }
    }

    /// Takes in a later step, and says whether to halt it.
    pub(super) fn follow(
        &mut self,
        thread: Thread,
        uses: impl Iterator<Item = Use> + Clone,
    ) -> bool {
        // A thread that knows of the fault and launches into its memory is redoing the work.
        let is_told = self.told.contains(&thread);
        let replaces = |each: &Use| each.access == Access::Overwrite || each.writes() && is_told;
        let halts = self.halts(thread, uses.clone().filter(|each| !replaces(each)));
        let mut is_derived = false;
        for input in uses.clone().filter(|each| !replaces(each)) {
            if self.taints(thread, &input) {
                is_derived = true;
                self.note_sharing(thread, &input);
            }
        }
        for output in uses.filter(Use::writes) {
            if is_derived {
                self.spoil(thread, &output);
            } else if replaces(&output) {
                self.spoiled.remove(output.range());
            }
            if halts {
                self.traced.add(output.range(), output.sharing == Sharing::Foreign);
            } else if replaces(&output) {
                self.traced.remove(output.range());
            }
        }
        halts
    }

    /// Whether a launch with these inputs is known to depend on the fault, and its thread is unaware.
    pub(super) fn halts(&self, thread: Thread, mut inputs: impl Iterator<Item = Use>) -> bool {
        inputs.any(|input| self.traced.surprises(thread, input.range()))
    }

    /// Whether the thread would read what may depend on the fault, and not know it.
    pub(super) fn taints(&self, thread: Thread, input: &Use) -> bool {
        // Other code may have computed any shared memory from what escaped to it.
        self.has_escaped && input.is_shared() && self.is_owed_to(thread)
            || self.spoiled.surprises(thread, input.range())
    }

    fn spoil(&mut self, thread: Thread, output: &Use) {
        self.spoiled.add(output.range(), output.sharing == Sharing::Foreign);
        self.note_sharing(thread, output);
    }

    fn note_sharing(&mut self, thread: Thread, spoiled: &Use) {
        if spoiled.is_shared() {
            self.has_escaped = true;
            self.owners.insert(thread);
        }
    }

    pub(super) fn is_unreported(&self) -> bool {
        self.told.is_empty()
    }

    pub(super) fn is_owed_to(&self, thread: Thread) -> bool {
        self.is_unreported() || self.owners.contains(&thread) && !self.told.contains(&thread)
    }

    pub(super) fn tell(&mut self, thread: Thread) {
        self.told.insert(thread);
        // A guess also covers memory that is right, and that nothing will ever write again.
        if self.guessed_until.is_some() {
            self.spoiled.warn(thread, 0..u64::MAX);
            self.traced.warn(thread, 0..u64::MAX);
        }
    }

    /// Tells the thread, and lets it read this memory from now on.
    pub(super) fn warn(&mut self, thread: Thread, range: Range<u64>) {
        self.tell(thread);
        self.spoiled.warn(thread, range.clone());
        self.traced.warn(thread, range);
    }

    pub(super) fn is_settled(&self) -> bool {
        self.spoiled.is_empty() && !self.is_unreported() && self.owners.is_subset(&self.told)
    }

    /// Stands for another unreported fault too.
    pub(super) fn absorb(&mut self, other: Self) {
        self.spoiled.absorb(other.spoiled);
        self.traced.absorb(other.traced);
        self.guessed_until = self.guessed_until.max(other.guessed_until);
        self.has_escaped |= other.has_escaped;
        self.owners.extend(other.owners);
    }
}
