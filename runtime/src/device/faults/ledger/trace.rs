//! From kernels' reports to the memory that their faults have spoiled.

use std::sync::atomic::Ordering;

use super::State;
use crate::device::card::decode_fault;
use crate::device::faults::fault::Fault;
use crate::device::faults::lane::{FOREIGN_SLOT, TRIAL_SLOT};
use crate::device::faults::log::STEPS;
use crate::error::Error;

impl State {
    /// Takes in what kernels have reported. With no fault, that costs one load.
    #[inline]
    pub(super) fn collect(&mut self) {
        if self.alarm.on_host()[0].load(Ordering::Acquire) != 0 {
            self.collect_reports();
        }
    }

    #[cold]
    fn collect_reports(&mut self) {
        // A report that the scan misses sets the alarm again.
        self.alarm.on_host()[0].swap(0, Ordering::SeqCst);
        let mut reports = Vec::new();
        for (lane, state) in self.lanes.iter().enumerate().filter(|(_, state)| state.is_open) {
            for (slot, word) in state.reports.on_host()[..TRIAL_SLOT].iter().enumerate() {
                if word.load(Ordering::Relaxed) != 0 {
                    reports.push((lane, slot, word.swap(0, Ordering::SeqCst)));
                }
            }
        }
        let trace = |(lane, slot, word)| (self.suspects(lane, slot), lane, slot, word);
        let mut reports: Vec<_> = reports.into_iter().map(trace).collect();
        reports
            .sort_by_key(|(suspects, ..)| suspects.as_ref().and_then(|all| all.first().copied()));
        for (suspects, lane, slot, word) in reports {
            let error = decode_fault(word);
            let fault = match suspects {
                Some(suspects) => self.trace(error, lane, slot, suspects),
                None => Some(self.guess(error, lane, slot)),
            };
            fault.into_iter().for_each(|fault| self.known.add(fault));
        }
    }

    /// The steps that may have written this word, or `None` if the log cannot tell. A graph's node
    /// has one word for all its replays, so each that had not finished is a suspect.
    fn suspects(&self, lane: usize, slot: usize) -> Option<Vec<u64>> {
        let pending = self.lanes[lane].pending.filter(|&number| self.log.reaches(number))?;
        let is_own =
            |number: &u64| *number >= pending && self.log.step(*number).lane == Some(lane as u32);
        let has_node = |number: &u64| {
            let mut nodes = self.log.script(*number).into_iter().flat_map(|script| &script.nodes);
            nodes.any(|node| node.slot == Some(slot))
        };
        let suspects: Vec<u64> = match slot {
            ..STEPS => self.log.latest_in(slot).into_iter().filter(is_own).collect(),
            _ => (pending..self.log.next).filter(is_own).filter(has_node).collect(),
        };
        (!suspects.is_empty()).then_some(suspects)
    }

    /// Replays the log from the first suspect, unless all were known to have faulted.
    fn trace(
        &mut self,
        error: Error,
        lane: usize,
        slot: usize,
        mut suspects: Vec<u64>,
    ) -> Option<Fault> {
        suspects.retain(|&number| self.lanes[lane].collected.insert((number, slot)));
        let mut fault = Fault::new(error, Some(lane));
        for number in *suspects.first()?..self.log.next {
            let thread = self.log.step(number).thread;
            let is_suspect = suspects.binary_search(&number).is_ok();
            match self.log.script(number) {
                None if is_suspect => fault.start(thread, self.log.uses(number)),
                None => fault.follow(thread, self.log.uses(number)),
                Some(script) => {
                    for node in &script.nodes {
                        if is_suspect && node.slot == Some(slot) {
                            fault.start(thread, node.uses.iter().copied());
                        } else {
                            fault.follow(thread, node.uses.iter().copied());
                        }
                    }
                }
            }
        }
        Some(fault)
    }

    /// Spoils every buffer computed from the lane's launches since they were last known to be sound.
    fn guess(&self, error: Error, lane: usize, slot: usize) -> Fault {
        let own = &self.lanes[lane];
        let since = own.pending.filter(|_| slot != FOREIGN_SLOT).unwrap_or(own.finished);
        let from = self.known.guessed_until(lane, &error).unwrap_or(since);
        let mut fault = Fault::new(error, Some(lane));
        fault.guessed_until = Some(self.log.next);
        fault.has_escaped = slot == FOREIGN_SLOT || self.last_shared >= since;
        for block in self.blocks.computed_since(from, lane) {
            fault.spoiled.add(block.range.clone(), false);
            fault.has_escaped |= block.is_written_unseen();
        }
        let logged = from.max(self.log.next.saturating_sub(STEPS as u64))..self.log.next;
        let steps = logged.map(|number| self.log.step(number));
        fault
            .owners
            .extend(steps.filter(|step| step.lane == Some(lane as u32)).map(|step| step.thread));
        fault
    }
}
