//! From kernels' reports to the memory that their faults have spoiled.

use std::sync::atomic::Ordering;

use super::State;
use crate::error::Error;
use crate::queue::faults::fault::Fault;
use crate::queue::faults::lane::{FOREIGN_SLOT, TRIAL_SLOT};
use crate::queue::faults::log::{self, STEPS, Step};
use crate::queue::faults::spoiled::Spoiled;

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
            for slot in 0..TRIAL_SLOT {
                reports.extend(state.take_report(slot).map(|error| (lane, slot, error)));
            }
        }
        let trace = |(lane, slot, error)| (self.suspects(lane, slot), lane, slot, error);
        let mut reports: Vec<_> = reports.into_iter().map(trace).collect();
        reports
            .sort_by_key(|(suspects, ..)| suspects.as_ref().and_then(|all| all.first().copied()));
        for (suspects, lane, slot, error) in reports {
            let fault = match suspects {
                Some(mut suspects) => {
                    suspects.retain(|&number| self.lanes[lane].collected.insert((number, slot)));
                    let mut fault = Fault::new(error, Some(lane));
                    let Some(&first) = suspects.first() else { continue };
                    self.trace(&mut fault, first, slot, &suspects);
                    fault
                }
                None => self.guess(error, lane, slot),
            };
            self.known.add(fault);
        }
        self.halt_trials();
    }

    pub(super) fn halt_trials(&mut self) {
        for lane in &mut self.lanes {
            if let Some((number, thread, uses)) = &lane.trial
                && let Some(cause) = self.known.cause_to_halt(*thread, uses)
            {
                lane.halt(TRIAL_SLOT, *number, cause);
            }
        }
    }

    /// The steps that may have written this word, or `None` if the log cannot tell. A graph's node
    /// has one word for all its replays, so each that had not finished is a suspect.
    fn suspects(&self, lane: usize, slot: usize) -> Option<Vec<u64>> {
        let pending = self.lanes[lane].pending.filter(|&number| self.log.reaches(number))?;
        Some(self.suspects_since(pending, lane, slot)).filter(|suspects| !suspects.is_empty())
    }

    /// The log must reach back to `from`.
    fn suspects_since(&self, from: u64, lane: usize, slot: usize) -> Vec<u64> {
        let is_own =
            |number: &u64| *number >= from && self.log.step(*number).lane == Some(lane as u32);
        let has_node = |number: &u64| {
            let mut nodes = self.log.script(*number).into_iter().flat_map(|script| &script.nodes);
            nodes.any(|node| node.slot == Some(slot))
        };
        match slot {
            ..STEPS => self.log.latest_in(slot).into_iter().filter(is_own).collect(),
            _ => (from..self.log.next).filter(is_own).filter(has_node).collect(),
        }
    }

    /// Replays the log from a step on, and halts the launches that depend on the suspects.
    fn trace(&mut self, fault: &mut Fault, from: u64, slot: usize, suspects: &[u64]) {
        for number in from..self.log.next {
            let Step { thread, lane, .. } = self.log.step(number);
            let is_suspect = suspects.binary_search(&number).is_ok();
            let Some(script) = self.log.script(number) else {
                if is_suspect {
                    fault.start(thread, self.log.uses(number));
                } else if fault.follow(thread, self.log.uses(number))
                    && let Some(lane) = lane
                {
                    self.lanes[lane as usize].halt(log::slot(number), number, &fault.error);
                }
                continue;
            };
            for node in &script.nodes {
                let uses = node.uses.iter().copied();
                let halts = if is_suspect && node.slot == Some(slot) {
                    // It may wait for the lock that it left held in an earlier replay.
                    let halts = fault.halts(thread, uses.clone());
                    fault.start(thread, uses);
                    halts
                } else {
                    fault.follow(thread, uses)
                };
                if let (true, Some(lane), Some(slot)) = (halts, lane, node.slot) {
                    self.lanes[lane as usize].halt_node(slot, number, &fault.error);
                }
            }
        }
    }

    /// Halts what depends on the likeliest suspects, and gives the memory that they lead to. With
    /// no suspect, it starts from every buffer that the faulty launch may have written.
    fn trace_guess(&mut self, error: &Error, lane: usize, slot: usize, since: u64) -> Spoiled {
        let from = since.max(self.log.oldest());
        let suspects = self.suspects_since(from, lane, slot);
        let mut fault = Fault::new(error.clone(), Some(lane));
        if suspects.is_empty() {
            self.blocks
                .computed_since(since, lane)
                .filter(|block| slot != FOREIGN_SLOT || block.is_written_unseen())
                .for_each(|block| fault.traced.add(block.range.clone(), false));
        }
        self.trace(&mut fault, suspects.first().copied().unwrap_or(from), slot, &suspects);
        fault.traced
    }

    /// Spoils every buffer computed from the lane's launches since they were last known to be sound.
    fn guess(&mut self, error: Error, lane: usize, slot: usize) -> Fault {
        let own = &self.lanes[lane];
        let since = own.pending.filter(|_| slot != FOREIGN_SLOT).unwrap_or(own.finished);
        let from = self.known.guessed_until(lane, &error).unwrap_or(since);
        let mut fault = Fault::new(error, Some(lane));
        fault.traced = self.trace_guess(&fault.error, lane, slot, since);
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
