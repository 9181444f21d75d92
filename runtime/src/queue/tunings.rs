//! What the tuner has found on one card.

use std::sync::Mutex;
use std::time::Duration;

use crate::sync::OnceMap;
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
}

impl Alternative {
    pub(crate) const ALL: [Self; 4] =
        [Self::Portable, Self::Multicast, Self::NoMulticast, Self::NoPingPong];

    pub(crate) fn name(self) -> &'static str {
        [
            "without Hopper's instructions",
            "with multicast",
            "without multicast",
            "without ping-pong",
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
    /// There was no need: the device is the CPU, tuning is off, or there is no choice.
    NotTimed,
}

/// A card's results.
pub(crate) struct Tunings {
    pub(crate) results: OnceMap<6, Tuning>,
    /// Held during a search, since two at once would time each other.
    pub(crate) searching: Mutex<()>,
}

impl Tunings {
    pub(crate) fn new() -> Self {
        Self { results: OnceMap::new(), searching: Mutex::new(()) }
    }
}
