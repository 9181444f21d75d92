//! Finds two programs that touch one element, one of them writing, with no atomic ordering them.
//!
//! A record of who did what to each element would dwarf the buffers. A launch is repeatable, so it
//! keeps little at first, and is undone and run again when more must be known:
//!
//! 1. The [`Footprint`], a few bits for each element, shows whether two programs conflict at all.
//!    Most launches end here.
//! 2. If they do, and atomics may have ordered them, the next run keeps each element's [`Past`].
//!    It notes only part of the order, and a further run notes all [`Edges`] if that is too little.
//!    Bytes are shared out among several such runs.
//! 3. After a race, a last run has a [`Witness`] watch that one element, to name the other access.

mod action;
mod footprint;
mod happens_before;
mod packed;
mod pages;
mod past;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::panic::Location;

use super::grid::PROGRAM;
use super::selection::Run;
use crate::fault::{FaultKind, faulted, raise};
pub(super) use action::Action;
use action::{Clock, Race, Time};
use footprint::Footprint;
use happens_before::Edges;
use pages::Span;
use past::Past;

/// An access, as a report names it.
#[derive(Clone, Copy)]
struct Event {
    program: [usize; 3],
    action: Action,
    at: &'static Location<'static>,
}

/// Looks for the other access of a race that an earlier run found.
struct Witness {
    race: Race,
    rival: Option<Event>,
}

impl Witness {
    /// Keeps the last write or, failing that, the last access that conflicts.
    fn watch(&mut self, event: Event, now: Time, mut spans: impl Iterator<Item = Span>) {
        let has_write = self.rival.is_some_and(|rival| rival.action == Action::Write);
        if self.race.rival_times.contains(&now)
            && event.action.conflicts_with(self.race.action)
            && (!has_write || event.action == Action::Write)
            && spans.any(|span| span.bytes().contains(&self.race.address))
        {
            self.rival = Some(event);
        }
    }
}

/// The state of one run of a launch.
#[derive(Default)]
pub(super) struct Detector {
    program: [usize; 3],
    clock: Clock,
    footprint: Footprint,
    past: Option<Past>,
    witness: Option<Witness>,
    /// The detector for another run, once this one has been cut short.
    next: Option<Box<Self>>,
}

thread_local! {
    static DETECTOR: RefCell<Option<Detector>> = const { RefCell::new(None) };
}

/// Sets this thread's detector, and returns the one that it had.
pub(super) fn replace(detector: Option<Detector>) -> Option<Detector> {
    DETECTOR.try_with(|current| current.replace(detector)).ok().flatten()
}

/// Whether the launch must run again, in which case its memory is now ready for that.
pub(super) fn rewind() -> bool {
    let Some(Detector { footprint, past, witness, next, .. }) = replace(None) else { return false };
    let others = past.filter(|_| witness.is_none()).and_then(|past| past.for_other_pages());
    let others = others.map(|past| Detector { past: Some(past), ..Detector::default() });
    let Some(next) = next.map(|next| *next).or(others) else { return false };
    // SAFETY: the callers of `check` promised that its elements outlive the launch.
    unsafe { footprint.undo() };
    replace(Some(next));
    true
}

/// Notes an access to the argument `name`, whose view begins at `start`, and reports a race.
///
/// # Safety
///
/// Until the launch ends, the elements of `runs` must be readable and, unless `action` is a read,
/// writable.
#[track_caller]
pub(super) unsafe fn check<T>(name: &str, action: Action, start: *mut T, runs: &[Run]) {
    if runs.is_empty() || faulted() {
        return;
    }
    let event = Event { program: PROGRAM.get(), action, at: Location::caller() };
    let (start, size) = (start.expose_provenance(), size_of::<T>());
    let stop = DETECTOR.try_with(|detector| {
        // SAFETY: the caller's promise.
        unsafe { detector.borrow_mut().as_mut()?.note(event, start, size, runs).err() }
    });
    if let Ok(Some(rival)) = stop {
        raise(FaultKind::Race, || describe(name, event, rival));
    }
}

fn describe(name: &str, this: Event, rival: Option<Event>) -> String {
    let program = |event: Event| format!("program {:?}", <(_, _, _)>::from(event.program));
    // Only a `map_ptx` closure that is not repeatable can hide the rival from the witness.
    let rival = rival.map_or("another program touched".into(), |rival| {
        let (did, at) = (rival.action.verbs().1, rival.at);
        format!("{} {did} at {}:{}", program(rival), at.file(), at.line())
    });
    format!(
        "a race: {} {} an element of `{name}` that {rival}; give each program its own elements, or \
         order the two with atomics",
        program(this),
        this.action.verbs().0,
    )
}

impl Detector {
    /// Fails if this run must stop, with the access that races with `event` if that is known.
    ///
    /// # Safety
    ///
    /// As for [`check`].
    unsafe fn note(
        &mut self,
        event: Event,
        start: usize,
        size: usize,
        runs: &[Run],
    ) -> Result<(), Option<Event>> {
        if event.program != self.program {
            self.program = event.program;
            self.clock = Clock { now: self.clock.now + 1, program_start: self.clock.now + 1 };
        }
        let (action, clock) = (event.action, self.clock);
        self.clock.now += usize::from(action == Action::Atomic);
        let span = |run: &Run| Span { address: start + run.offset * size, size, len: run.len };
        if let Some(witness) = &mut self.witness {
            witness.watch(event, clock.now, runs.iter().map(span));
        }

        let mut conflict = None;
        for run in runs {
            // SAFETY: the caller's promise.
            conflict = conflict.or(unsafe { self.footprint.mark(span(run), action, clock) });
        }
        let race = match &mut self.past {
            Some(past) => past.note(runs.iter().map(span), action, clock).err(),
            None => conflict.map(|address| Race {
                address,
                action,
                rival_times: 0..clock.program_start,
            }),
        };
        match (race, &self.witness) {
            (None, _) => Ok(()),
            (Some(race), Some(witness)) => Err(witness.rival.filter(|_| witness.race == race)),
            (Some(race), None) => {
                self.next = Some(Box::new(self.to_look_into(race)));
                Err(None)
            }
        }
    }

    /// A detector that will settle whether this is a race, or else name its other access.
    fn to_look_into(&self, race: Race) -> Self {
        let has_acquired = self.clock.now > self.clock.program_start;
        let witness = Some(Witness { race, rival: None });
        let (past, witness) = match &self.past {
            None if has_acquired => (Some(Past::new(Edges::Newest)), None),
            None => (None, witness),
            Some(past) if past.history().has_dropped_edges() => {
                (Some(past.again(Edges::All)), None)
            }
            Some(past) => (Some(past.again(Edges::All)), witness),
        };
        Self { past, witness, ..Self::default() }
    }
}
