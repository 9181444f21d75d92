//! The words through which one stream's kernels report.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use super::log::STEPS;

/// A lane has a word for each step of the log, and then these. Graphs' nodes take theirs in turn.
pub(super) const NODE_SLOTS: usize = 2046;
/// The word of every launch that other code captures.
pub(super) const FOREIGN_SLOT: usize = STEPS + NODE_SLOTS;
/// The word of the tuner's trials, whose faults are no launch's.
pub(super) const TRIAL_SLOT: usize = FOREIGN_SLOT + 1;
pub(crate) const LANE_WORDS: usize = TRIAL_SLOT + 1;

/// Several, since threads can interleave the parts of their launches on one stream.
pub(crate) const STOP_WORDS: usize = 64;

/// Where one launch reports: the start of `tk::Launch`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Ticket {
    pub(super) report: u64,
    pub(super) alarm: u64,
    pub(crate) stop: u64,
    pub(super) number: u64,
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
    /// The device's address of its [`STOP_WORDS`] words.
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
}

impl LaneState {
    pub(super) fn new(reports: Words, finished: u64) -> Self {
        let collected = BTreeSet::new();
        Self { reports, is_open: true, logged: 0, finished, pending: None, collected }
    }
}
