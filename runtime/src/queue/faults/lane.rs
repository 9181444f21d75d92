//! The words through which one stream's kernels report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use super::log::STEPS;
use super::step::{Thread, Use};
use crate::error::Error;
use crate::queue::card::decode_fault;

/// A lane has a slot for each step of the log, and then these. Graphs' nodes take theirs in turn.
pub(super) const NODE_SLOTS: usize = 2046;
/// The slot of every launch that other code captures.
pub(super) const FOREIGN_SLOT: usize = STEPS + NODE_SLOTS;
/// The slot of the tuner's trials, whose faults are no launch's.
pub(super) const TRIAL_SLOT: usize = FOREIGN_SLOT + 1;
/// A slot is two words: the kernel's report, and the highest number of a launch that is to halt.
pub(crate) const LANE_WORDS: usize = 2 * (TRIAL_SLOT + 1);
/// The report of a launch that has halted.
const HALTED: u64 = u64::MAX;

/// Several, since threads can interleave the parts of their launches on one stream.
pub(super) const STOP_WORDS: usize = 64;
/// A lane's words on the device: those, and its queue of programs.
pub(crate) const DEVICE_WORDS: usize = STOP_WORDS + 1;

/// Where one launch reports: the start of `tk::Launch`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Ticket {
    pub(super) report: u64,
    pub(super) alarm: u64,
    pub(crate) stop: u64,
    pub(super) number: u64,
    /// The word by which resident blocks take programs. A stream's launches run one at a time, so
    /// they share one.
    pub(super) queue: u64,
}

impl Ticket {
    /// For a launch whose programs are dealt out evenly.
    pub(crate) fn without_queue(self) -> Self {
        Self { queue: 0, ..self }
    }
}

/// Zeroed memory of the host's that kernels can write to.
pub(crate) enum Words {
    /// For an emulator, or the CPU.
    Plain(Box<[AtomicU64]>),
    /// With its address on the GPU.
    Mapped(&'static [AtomicU64], u64),
}

impl Words {
    pub(crate) fn plain(count: usize) -> Self {
        Self::Plain((0..count).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    pub(super) fn on_host(&self) -> &[AtomicU64] {
        match self {
            Self::Plain(words) => words,
            Self::Mapped(words, _) => words,
        }
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        match self {
            Self::Plain(words) => words.as_ptr().expose_provenance() as u64,
            Self::Mapped(_, address) => *address,
        }
    }
}

/// A stream's handle to its part of the ledger.
pub(crate) struct Lane {
    pub(super) index: usize,
    /// The device's address of its [`DEVICE_WORDS`] words.
    pub(crate) stops: u64,
    /// How many of its logged launches and replays the stream has been given, in two parts. The
    /// first counts those that began with no other under way, so one thread at a time writes it.
    enqueued: [AtomicU64; 2],
}

impl Lane {
    pub(super) fn new(index: usize, stops: u64) -> Self {
        Self { index, stops, enqueued: Default::default() }
    }

    #[inline]
    pub(super) fn enqueued(&self) -> u64 {
        self.enqueued[0].load(Ordering::Acquire) + self.enqueued[1].load(Ordering::Acquire)
    }

    /// The usual case needs no atomic addition, which a warm launch would feel.
    #[inline]
    pub(super) fn count_enqueued(&self, began_alone: bool) {
        let [alone, others] = &self.enqueued;
        if began_alone {
            alone.store(alone.load(Ordering::Relaxed) + 1, Ordering::Release);
        } else {
            others.fetch_add(1, Ordering::Release);
        }
    }
}

/// What the ledger keeps for a lane.
pub(super) struct LaneState {
    pub(super) reports: Words,
    pub(super) is_open: bool,
    /// How many launches and replays it has logged.
    pub(super) logged: u64,
    /// Its work before this step has finished, and its reports have been collected.
    pub(super) finished: u64,
    /// None of its launches or replays before this step can still report; `None` if none can.
    pub(super) pending: Option<u64>,
    /// The steps whose faults are known, each with its word. A running kernel reports many times.
    pub(super) collected: BTreeSet<(u64, usize)>,
    /// The fault for which each slot was last halted.
    causes: BTreeMap<usize, Error>,
    /// The slots of halted nodes, each with the last replay that needs it.
    pub(super) halted_nodes: BTreeMap<usize, u64>,
    /// The tuner's last launch, which the log lacks: its number, thread and memory.
    pub(super) trial: Option<(u64, Thread, Vec<Use>)>,
}

impl LaneState {
    pub(super) fn new(reports: Words, finished: u64) -> Self {
        let (logged, pending, collected, causes, halted_nodes, trial) = Default::default();
        let is_open = true;
        Self { reports, is_open, logged, finished, pending, collected, causes, halted_nodes, trial }
    }

    #[inline]
    pub(super) fn address(&self, slot: usize) -> u64 {
        self.reports.address() + 16 * slot as u64
    }

    pub(super) fn take_report(&self, slot: usize) -> Option<Error> {
        let word = &self.reports.on_host()[2 * slot];
        if word.load(Ordering::Relaxed) == 0 {
            return None;
        }
        let report = word.swap(0, Ordering::SeqCst);
        let cause = self.causes.get(&slot).filter(|_| report == HALTED);
        Some(cause.cloned().unwrap_or_else(|| decode_fault(report)))
    }

    /// Ends the long loops of the launch with this slot and number.
    pub(super) fn halt(&mut self, slot: usize, number: u64, cause: &Error) {
        self.causes.insert(slot, cause.clone());
        self.reports.on_host()[2 * slot + 1].fetch_max(number, Ordering::Relaxed);
    }

    /// The same for a node, in all its replays until this one is known to have finished.
    pub(super) fn halt_node(&mut self, slot: usize, replay: u64, cause: &Error) {
        self.halt(slot, u64::MAX, cause);
        let last = self.halted_nodes.entry(slot).or_default();
        *last = replay.max(*last);
    }

    /// Lets the nodes run again that only finished replays needed to halt.
    pub(super) fn release_nodes(&mut self) {
        self.halted_nodes.retain(|slot, replay| {
            if *replay < self.finished {
                self.reports.on_host()[2 * slot + 1].store(0, Ordering::Relaxed);
            }
            *replay >= self.finished
        });
    }
}
