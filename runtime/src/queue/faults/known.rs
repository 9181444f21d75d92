//! The faults that the host has seen, and which call reports which.

use super::fault::Fault;
use super::step::{Thread, Use};
use crate::error::{Error, Result};

/// Every step is checked against every fault, so beyond this many they are merged.
const MOST_FAULTS: usize = 64;

/// Oldest first.
#[derive(Default)]
pub(super) struct Known(Vec<Fault>);

impl Known {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, fault: Fault) {
        if self.0.len() >= MOST_FAULTS {
            // These wait only for threads that may have ended.
            self.0.retain(|known| known.is_unreported() || !known.spoiled.is_empty());
        }
        let is_guess = fault.guessed_until.is_some();
        let is_alike = |known: &&mut Fault| {
            known.is_unreported()
                && known.lane == fault.lane
                && known.guessed_until.is_some() == is_guess
                && known.error.location() == fault.error.location()
        };
        let merges = fault.is_unreported() && (is_guess || self.0.len() >= MOST_FAULTS);
        match self.0.iter_mut().rfind(is_alike).filter(|_| merges) {
            Some(known) => known.absorb(fault),
            None => self.0.push(fault),
        }
    }

    /// The step up to which an unreported guess already covers what this lane may have spoiled.
    pub(super) fn guessed_until(&self, lane: usize, error: &Error) -> Option<u64> {
        let alike = self.0.iter().filter(|fault| {
            fault.is_unreported()
                && fault.lane == Some(lane)
                && fault.error.location() == error.location()
        });
        alike.filter_map(|fault| fault.guessed_until).max()
    }

    /// Takes in a step, and gives the fault for which to halt it.
    #[cold]
    pub(super) fn follow(
        &mut self,
        thread: Thread,
        uses: impl Iterator<Item = Use> + Clone,
    ) -> Option<Error> {
        let mut cause = None;
        for fault in &mut self.0 {
            if fault.follow(thread, uses.clone()) {
                cause.get_or_insert_with(|| fault.error.clone());
            }
        }
        self.0.retain(|fault| !fault.is_settled());
        cause
    }

    /// The fault for which to halt a launch that is no step.
    pub(super) fn cause_to_halt(&self, thread: Thread, uses: &[Use]) -> Option<&Error> {
        let fault = self.0.iter().find(|fault| fault.halts(thread, uses.iter().copied()))?;
        Some(&fault.error)
    }

    /// A read reports the faults that its memory depends on.
    pub(super) fn report_to_read(&mut self, thread: Thread, memory: Use) -> Result<()> {
        let mut first = None;
        for fault in self.0.iter_mut().filter(|fault| fault.taints(thread, &memory)) {
            fault.warn(thread, memory.range());
            first.get_or_insert_with(|| {
                fault.error.with_note(match fault.guessed_until {
                    None => "What was read depends on that launch; compute it again",
                    Some(_) => "What was read may depend on that launch; compute it again",
                })
            });
        }
        first.map_or(Ok(()), Err)
    }

    /// A launch reports the faults that other code could read without our knowing.
    #[cold]
    pub(super) fn report_to_launch(&mut self, thread: Thread, lane: usize) -> Result<()> {
        let first = self.tell(thread, |fault| {
            fault.has_escaped && (fault.lane == Some(lane) || fault.owners.contains(&thread))
        });
        let note = "That was an earlier launch, whose results other code can read; \
                    this one has been started";
        first.map_or(Ok(()), |(error, _)| Err(error.with_note(note)))
    }

    /// `synchronize` reports its lane's faults, as does the CPU's launch, whose lane is `None`.
    /// The memory of the one that it returns may be read from then on.
    pub(super) fn report_to_wait(
        &mut self,
        thread: Thread,
        concerns: impl Fn(&Fault) -> bool,
    ) -> Result<()> {
        let Some((error, position)) = self.tell(thread, concerns) else { return Ok(()) };
        for range in self.0[position].spoiled.ranges() {
            for fault in &mut self.0 {
                if fault.spoiled.surprises(thread, range.clone()) {
                    fault.warn(thread, range.clone());
                }
            }
        }
        Err(error)
    }

    /// Tells the thread of those that it is owed, and gives the first with its position.
    fn tell(
        &mut self,
        thread: Thread,
        concerns: impl Fn(&Fault) -> bool,
    ) -> Option<(Error, usize)> {
        let mut first = None;
        for (position, fault) in self.0.iter_mut().enumerate() {
            if fault.is_owed_to(thread) && concerns(fault) {
                fault.tell(thread);
                // Its owner may reuse these addresses, which must not spoil their next contents.
                fault.spoiled.remove_foreign();
                fault.traced.remove_foreign();
                first.get_or_insert_with(|| (fault.error.clone(), position));
            }
        }
        first
    }

    /// Parts the faults from their lane, and gives the first that nobody has heard of.
    pub(super) fn close(&mut self, lane: usize) -> Result<()> {
        let mut first = None;
        for fault in self.0.iter_mut().filter(|fault| fault.lane == Some(lane)) {
            fault.lane = None;
            if fault.is_unreported() {
                first.get_or_insert_with(|| fault.error.clone());
            }
        }
        self.0
            .retain(|fault| fault.lane.is_some() || fault.has_escaped || !fault.spoiled.is_empty());
        first.map_or(Ok(()), Err)
    }
}
