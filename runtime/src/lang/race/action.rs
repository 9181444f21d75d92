//! What accesses do, when, and what it is for one to race.

use std::ops::Range;

/// What an access does to its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::lang) enum Action {
    Read,
    Write,
    /// An acquire-release update.
    Atomic,
    RelaxedAtomic,
}

impl Action {
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self == Self::Write || other == Self::Write || (self == Self::Read) != (other == Self::Read)
    }

    pub(super) fn verbs(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("reads", "read"),
            Self::Write => ("writes", "wrote"),
            Self::Atomic | Self::RelaxedAtomic => ("atomically updates", "atomically updated"),
        }
    }
}

/// It advances after each acquire-release atomic and each program. An access therefore has the time
/// of the first atomic that can publish it, if its program makes one.
pub(super) type Time = usize;

#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    pub(super) now: Time,
    pub(super) program_start: Time,
}

/// An access's race: the element, and the times at which the other access may have been made.
#[derive(Clone, PartialEq)]
pub(super) struct Race {
    pub(super) address: usize,
    pub(super) action: Action,
    pub(super) rival_times: Range<Time>,
}
