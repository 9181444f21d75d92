//! The order that acquire-release atomics put on the accesses of different programs.
//!
//! Vector clocks would cost the square of the number of programs. Programs run one after another
//! here, so each atomic only notes whose releases it acquired, and the order is searched for when
//! two accesses conflict, which is rare.

use std::collections::{BinaryHeap, HashMap};
use std::panic::Location;

use super::race::Action;

/// An event's position in the history of a launch.
pub(super) type Time = usize;

/// The accesses of one line of one program, between two of its acquire-release atomics.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Event {
    pub(super) program: [usize; 3],
    pub(super) action: Action,
    pub(super) at: &'static Location<'static>,
}

struct Entry {
    event: Event,
    /// The time of its program's first event.
    program_start: Time,
    /// Its sources in [`History::sources`] run from here to where the next entry's begin.
    first_source: usize,
}

#[derive(Default)]
pub(super) struct History {
    entries: Vec<Entry>,
    /// Events of earlier programs that are known to precede an entry.
    sources: Vec<Time>,
    /// The time of the running program's first event, and of its last acquire-release atomic.
    program_start: Time,
    last_release: Time,
    /// For each earlier program, by its start, the last event found to precede the running one.
    reached: HashMap<Time, Time>,
    /// Events that precede the running program and whose own sources are yet to be followed.
    frontier: BinaryHeap<Time>,
}

impl History {
    /// Notes an access by the running program.
    pub(super) fn record(&mut self, event: Event) -> Time {
        let now = self.entries.len();
        if self.entries.last().is_none_or(|last| last.event.program != event.program) {
            (self.program_start, self.last_release) = (now, now);
            self.reached.clear();
            self.frontier.clear();
        }
        if event.action == Action::Atomic {
            self.last_release = now;
        } else if let Some(same) = (self.last_release..now).find(|&t| self.event(t) == event) {
            return same;
        }
        let (program_start, first_source) = (self.program_start, self.sources.len());
        self.entries.push(Entry { event, program_start, first_source });
        now
    }

    pub(super) fn event(&self, time: Time) -> Event {
        self.entries[time].event
    }

    /// Whether the running program made this event.
    pub(super) fn is_own(&self, time: Time) -> bool {
        time >= self.program_start
    }

    /// Notes that the event at `source` precedes the latest one.
    pub(super) fn acquire(&mut self, source: Time) {
        let first_source = self.entries.last().map_or(0, |last| last.first_source);
        if !self.is_own(source) && self.sources[first_source..].last() != Some(&source) {
            self.sources.push(source);
            self.frontier.push(source);
        }
    }

    /// Whether the event at `time` happens before what the running program does now.
    pub(super) fn precedes_now(&mut self, time: Time) -> bool {
        if self.is_own(time) || self.has_reached(time) {
            return true;
        }
        // Sources lie in the past, so nothing before `time` can lead to it.
        while let Some(next) = self.frontier.peek().copied().filter(|&next| next >= time) {
            self.frontier.pop();
            self.follow(next, time);
            if self.has_reached(time) {
                // A shortcut, so that the next holder of a lock need not search as far.
                self.acquire(time);
                return true;
            }
        }
        false
    }

    fn has_reached(&self, time: Time) -> bool {
        self.reached.get(&self.entries[time].program_start).is_some_and(|&last| time <= last)
    }

    /// Takes in the events of one program up to `time`.
    fn follow(&mut self, time: Time, wanted: Time) {
        let start = self.entries[time].program_start;
        let first_new = self.reached.get(&start).map_or(start, |&last| last + 1);
        if first_new > time {
            return;
        }
        self.reached.insert(start, time);
        // A later program is running, so there is an entry after this one.
        let sources = self.entries[first_new].first_source..self.entries[time + 1].first_source;
        self.frontier.extend(&self.sources[sources.clone()]);
        if self.sources[sources].contains(&wanted) {
            self.follow(wanted, wanted);
        }
    }
}
