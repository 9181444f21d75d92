//! Finds two programs that touch one element, one of them writing, with no atomic ordering them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::Location;

use super::fault::{FaultKind, raise};
use super::happens_before::{Event, History, Time};
use super::program::current_program;
use super::selection::Run;

/// What an access does to its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Read,
    Write,
    /// An acquire-release update.
    Atomic,
    RelaxedAtomic,
}

/// What has been done to some adjacent bytes since their last plain write.
#[derive(Clone, Copy, Default)]
struct Stretch {
    end: usize,
    write: Option<Time>,
    reads: List,
    atomics: List,
    /// The acquire-release atomic that the next one will be ordered after.
    release: Option<Time>,
}

/// The head of a list of times in [`Detector::links`]. Stretches share their tails.
type List = Option<usize>;

/// The state of one launch. It grows with the runs of adjacent elements that are touched, whatever
/// the size of their buffers.
#[derive(Default)]
pub(super) struct Detector {
    /// By their first address. They do not overlap.
    stretches: BTreeMap<usize, Stretch>,
    links: Vec<(Time, List)>,
    history: History,
}

thread_local! {
    static DETECTOR: RefCell<Option<Detector>> = const { RefCell::new(None) };
}

/// Sets this thread's detector, and returns the one that it had.
pub(super) fn replace(detector: Option<Detector>) -> Option<Detector> {
    DETECTOR.try_with(|current| current.replace(detector)).ok().flatten()
}

/// Notes an access to the argument `name`, whose view starts at `address`, and reports a race.
#[track_caller]
pub(super) fn check(name: &str, action: Action, address: usize, size: usize, runs: &[Run]) {
    let event = Event { program: current_program(), action, at: Location::caller() };
    let bytes = |run: &Run| address + run.offset * size..address + (run.offset + run.len) * size;
    let rival = DETECTOR.try_with(|detector| {
        let mut detector = detector.borrow_mut();
        let detector = detector.as_mut().filter(|_| !runs.is_empty())?;
        let now = detector.history.record(event);
        let rival = runs.iter().try_for_each(|run| detector.touch(bytes(run), now)).err()?;
        Some(detector.history.event(rival))
    });
    if let Ok(Some(rival)) = rival {
        raise(FaultKind::Race, || describe(name, event, rival));
    }
}

fn describe(name: &str, this: Event, rival: Event) -> String {
    let program = |event: Event| format!("program {:?}", <(_, _, _)>::from(event.program));
    let (does, did) = (verbs(this.action).0, verbs(rival.action).1);
    format!(
        "a race: {} {does} an element of `{name}` that {} {did} at {}:{}; give each program its \
         own elements, or order the two with atomics",
        program(this),
        program(rival),
        rival.at.file(),
        rival.at.line(),
    )
}

fn verbs(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Read => ("reads", "read"),
        Action::Write => ("writes", "wrote"),
        Action::Atomic | Action::RelaxedAtomic => ("atomically updates", "atomically updated"),
    }
}

impl Detector {
    /// Fails with the time of an access that races with this one.
    fn touch(&mut self, bytes: Range<usize>, now: Time) -> Result<(), Time> {
        let mut start = bytes.start;
        while start < bytes.end {
            let mut stretch = self.cut(start..bytes.end);
            self.update(&mut stretch, now)?;
            self.stretches.insert(start, stretch);
            start = stretch.end;
        }
        Ok(())
    }

    /// The longest start of `bytes` that has one past. No stretch in the map then crosses its ends.
    fn cut(&mut self, bytes: Range<usize>) -> Stretch {
        let around = self.stretches.range_mut(..=bytes.start).next_back();
        let Some((_, around)) = around.filter(|(_, around)| around.end > bytes.start) else {
            let next = self.stretches.range(bytes.clone()).next();
            return Stretch {
                end: next.map_or(bytes.end, |(&start, _)| start),
                ..Stretch::default()
            };
        };
        let whole = *around;
        around.end = bytes.start;
        if whole.end > bytes.end {
            self.stretches.insert(bytes.end, whole);
        }
        Stretch { end: whole.end.min(bytes.end), ..whole }
    }

    fn update(&mut self, stretch: &mut Stretch, now: Time) -> Result<(), Time> {
        let action = self.history.event(now).action;
        let mut acquired = None;
        if action == Action::Atomic {
            acquired = stretch.release.replace(now);
            acquired.into_iter().for_each(|release| self.history.acquire(release));
        }
        stretch.write.map_or(Ok(()), |write| self.require_order(write))?;
        match action {
            Action::Read => {
                self.require_order_of_all(stretch.atomics)?;
                stretch.reads = self.push(stretch.reads, now, None);
            }
            Action::Write => {
                self.require_order_of_all(stretch.atomics)?;
                self.require_order_of_all(stretch.reads)?;
                *stretch = Stretch { end: stretch.end, write: Some(now), ..Stretch::default() };
            }
            Action::Atomic | Action::RelaxedAtomic => {
                self.require_order_of_all(stretch.reads)?;
                stretch.atomics = self.push(stretch.atomics, now, acquired);
            }
        }
        Ok(())
    }

    fn require_order(&mut self, time: Time) -> Result<(), Time> {
        if self.history.precedes_now(time) { Ok(()) } else { Err(time) }
    }

    fn require_order_of_all(&mut self, mut list: List) -> Result<(), Time> {
        while let Some((time, rest)) = list.map(|head| self.links[head]) {
            self.require_order(time)?;
            list = rest;
        }
        Ok(())
    }

    /// Adds `now` to a list, in place of a head that is plainly before it: whatever is ordered
    /// after `now` is then ordered after that too.
    fn push(&mut self, list: List, now: Time, acquired: Option<Time>) -> List {
        let rest = match list.map(|head| self.links[head]) {
            Some((time, _)) if time == now => return list,
            Some((time, rest)) if self.history.is_own(time) || Some(time) == acquired => rest,
            _ => list,
        };
        if self.links.last() != Some(&(now, rest)) {
            self.links.push((now, rest));
        }
        Some(self.links.len() - 1)
    }
}
