//! What the tuner has found on one card.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::sync::{OnceMap, lock};
use crate::table::Variant;

/// What the tuner found. It is displayed as a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// The variant that launches take.
    pub best: &'static Variant,
    /// Every candidate, in the attribute's order.
    pub candidates: Vec<Candidate>,
    /// How launches run the best, if not in the usual way.
    pub alternative: Option<Alternative>,
    /// Each other way to run the best that was tried.
    pub alternatives: Vec<(Alternative, Outcome)>,
}

/// Another way to run a variant, of which only a trial can tell whether it is faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alternative {
    /// The lowering for any card, in place of Hopper's.
    Portable,
    /// Two blocks share the loads that both want.
    Multicast,
    /// Each block makes its own loads.
    NoMulticast,
    /// Two warpgroups do not take turns at the tensor cores.
    NoPingPong,
    /// A loop over a long row fetches its next tile into L2.
    Prefetch,
    /// It does not.
    NoPrefetch,
}

impl Alternative {
    pub(crate) const ALL: [Self; 6] = [
        Self::Portable,
        Self::Multicast,
        Self::NoMulticast,
        Self::NoPingPong,
        Self::Prefetch,
        Self::NoPrefetch,
    ];

    pub(crate) fn name(self) -> &'static str {
        [
            "without Hopper's instructions",
            "with multicast",
            "without multicast",
            "without ping-pong",
            "with prefetching",
            "without prefetching",
        ][self as usize]
    }
}

/// One row of a [`Tuning`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its constants.
    pub variant: &'static Variant,
    /// How it fared.
    pub outcome: Outcome,
}

/// How a [`Candidate`] fared.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was measured in full; this is its median.
    Timed(Duration),
    /// Its first samples were far behind the best; this is the fastest of them.
    Abandoned(Duration),
    /// It cannot run, for this reason.
    Dropped(String),
    /// There was no need: the device is the CPU, tuning is off, there is no choice, or the result
    /// is that of another size.
    NotTimed,
}

/// A card's results.
pub(crate) struct Tunings {
    pub(crate) results: OnceMap<6, Tuning>,
    pub(crate) sizes: OnceMap<4, TunedSizes>,
    /// What a device that never tunes takes, by a result's key and then [`TunedSizes::changes`].
    pub(crate) stand_ins: OnceMap<7, Option<Tuning>>,
    /// Held during a search, since two at once would time each other.
    pub(crate) searching: Mutex<()>,
}

impl Tunings {
    pub(crate) fn new() -> Self {
        let (results, sizes, stand_ins) = (OnceMap::new(), OnceMap::new(), OnceMap::new());
        Self { results, sizes, stand_ins, searching: Mutex::new(()) }
    }
}

/// What won at one size.
#[derive(Clone, PartialEq)]
pub(crate) struct TunedSize {
    /// Its position among the variants for those types and `at_least` and `exactly` choices.
    pub(crate) best: usize,
    pub(crate) alternative: Option<Alternative>,
    /// A hash of the kind of lowering that the arguments allowed.
    pub(crate) layout: u64,
    /// A hash of the tuning key.
    pub(crate) key: u64,
    /// The base-2 logarithm of each axis of each argument, rounded up.
    pub(crate) buckets: Vec<u64>,
}

/// The sizes at which some variants have been tuned, the latest first.
#[derive(Default)]
pub(crate) struct TunedSizes {
    all: Mutex<Vec<TunedSize>>,
    changes: AtomicU64,
}

impl TunedSizes {
    /// A kernel's own `key` may take any number of values.
    const MOST: usize = 1024;

    pub(crate) fn all(&self) -> Vec<TunedSize> {
        lock(&self.all).clone()
    }

    /// It grows whenever the list has changed.
    #[inline]
    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    /// Returns whether it is new.
    pub(crate) fn add(&self, size: TunedSize) -> bool {
        let mut all = lock(&self.all);
        let is_new = !all.contains(&size);
        if is_new {
            all.insert(0, size);
            all.truncate(Self::MOST);
            self.changes.fetch_add(1, Ordering::Release);
        }
        is_new
    }

    pub(crate) fn add_older(&self, sizes: impl Iterator<Item = TunedSize>) {
        let mut all = lock(&self.all);
        for size in sizes {
            if all.len() < Self::MOST && !all.contains(&size) {
                all.push(size);
            }
        }
        self.changes.fetch_add(1, Ordering::Release);
    }
}
