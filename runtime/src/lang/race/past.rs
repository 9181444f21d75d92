//! When each element was accessed since its last plain write, for launches whose programs hand
//! elements to each other through atomics.

use std::collections::HashMap;

use super::action::{Action, Clock, Race, Time};
use super::happens_before::{Edges, History};
use super::packed::Packed;
use super::pages::{PAGE, Pages, Span};

/// Accesses of a kind that do not conflict with each other.
#[derive(Clone, Copy, Default, PartialEq)]
struct Crowd {
    latest: Option<Time>,
    /// Those that are not known to precede `latest`.
    older: Option<List>,
}

/// One time, doubled; or a position in [`Past::links`], doubled and plus 1.
type List = usize;

/// The past of one element.
#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    write: Option<Time>,
    /// The last acquire-release atomic, which is ordered after all the others.
    release: Option<Time>,
    reads: Crowd,
    relaxed: Crowd,
}

/// The fields of [`State`], each packed apart, since most pages use only one or two.
#[derive(Default)]
struct Page([Packed; 6]);

impl Page {
    fn get(&self, at: usize) -> State {
        let [write, release, read, older_reads, relaxed, older_relaxed] = &self.0;
        State {
            write: write.get(at),
            release: release.get(at),
            reads: Crowd { latest: read.get(at), older: older_reads.get(at) },
            relaxed: Crowd { latest: relaxed.get(at), older: older_relaxed.get(at) },
        }
    }
}

impl State {
    fn fields(self) -> [Option<usize>; 6] {
        let Self { write, release, reads, relaxed } = self;
        [write, release, reads.latest, reads.older, relaxed.latest, relaxed.older]
    }
}

/// The past of a byte can be several times its size, so a run keeps it for one page in this many.
const BYTE_SHARES: usize = 3;

#[derive(Default)]
pub(super) struct Past {
    /// The pages of bytes that this run looks at.
    share: usize,
    has_skipped_pages: bool,
    pages: Pages<Page>,
    history: History,
    /// The head and tail of each list of several times. Elements share them.
    links: Vec<(Time, List)>,
    /// The lists that the running access has made.
    fresh_links: HashMap<(Time, List), List>,
}

impl Past {
    pub(super) fn new(edges: Edges) -> Self {
        Self { history: History::new(edges), ..Self::default() }
    }

    /// For another run over the same pages.
    pub(super) fn again(&self, edges: Edges) -> Self {
        Self { share: self.share, ..Self::new(edges) }
    }

    /// For a run over the pages that no run has looked at yet, if there are any.
    pub(super) fn for_other_pages(&self) -> Option<Self> {
        let share = self.share + 1;
        (self.has_skipped_pages && share < BYTE_SHARES)
            .then(|| Self { share, ..Self::new(Edges::Newest) })
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    /// Notes an access, and fails at its first element that has a race.
    pub(super) fn note(
        &mut self,
        spans: impl Iterator<Item = Span>,
        action: Action,
        clock: Clock,
    ) -> Result<(), Race> {
        self.history.advance(clock, action);
        self.fresh_links = HashMap::new();
        // Neighbours mostly have one past, whose change is then worked out once.
        let (mut before, mut changes) = (None, Vec::new());
        for mut span in spans {
            while span.len > 0 {
                let part = span.take_within(PAGE);
                // No atomic is of a byte, so the order of accesses is the same without these.
                if part.size == 1 && part.address / PAGE % BYTE_SHARES != self.share {
                    self.has_skipped_pages = true;
                    continue;
                }
                let first = part.position_in(PAGE);
                let mut page = self.pages.of(part);
                for at in first..first + part.len {
                    let old = page.get(at);
                    if before != Some(old) {
                        let address = part.address + (at - first) * part.size;
                        let race = |rival| Race { address, action, rival_times: rival..rival + 1 };
                        let new = self.update(old, action, clock.now).map_err(race)?;
                        let (old_fields, fields) = (old.fields(), new.fields().into_iter());
                        changes.clear();
                        changes.extend(fields.enumerate().filter(|&(i, new)| new != old_fields[i]));
                        (before, page) = (Some(old), self.pages.of(part));
                    }
                    changes.iter().for_each(|&(field, new)| page.0[field].set(at, new));
                }
            }
        }
        Ok(())
    }

    /// Fails with the time of an access that races with this one.
    fn update(&mut self, state: State, action: Action, now: Time) -> Result<State, Time> {
        if let (Action::Atomic, Some(release)) = (action, state.release) {
            self.history.acquire(release);
        }
        self.require_order(state.write)?;
        if action.conflicts_with(Action::Atomic) {
            self.require_order(state.release)?;
            self.require_order_of_all(state.relaxed)?;
        }
        if action.conflicts_with(Action::Read) {
            self.require_order_of_all(state.reads)?;
        }
        Ok(match action {
            Action::Read => State { reads: self.join(state.reads, now), ..state },
            Action::Write => State { write: Some(now), ..State::default() },
            Action::Atomic => State { release: Some(now), ..state },
            Action::RelaxedAtomic => State { relaxed: self.join(state.relaxed, now), ..state },
        })
    }

    fn require_order(&mut self, time: Option<Time>) -> Result<(), Time> {
        time.filter(|&time| !self.history.precedes_now(time)).map_or(Ok(()), Err)
    }

    fn require_order_of_all(&mut self, crowd: Crowd) -> Result<(), Time> {
        self.require_order(crowd.latest)?;
        let mut list = crowd.older;
        while let Some((time, rest)) = list.map(|list| self.split(list)) {
            self.require_order(Some(time))?;
            list = rest;
        }
        Ok(())
    }

    fn split(&self, list: List) -> (Time, Option<List>) {
        match list % 2 {
            0 => (list / 2, None),
            _ => (self.links[list / 2].0, Some(self.links[list / 2].1)),
        }
    }

    /// Adds `now` to a crowd. An access is forgotten if whatever races with it must also race with
    /// one that is kept.
    fn join(&mut self, crowd: Crowd, now: Time) -> Crowd {
        let older = match crowd.latest {
            Some(time) if !self.history.plainly_precedes_now(time) => {
                Some(self.push(time, crowd.older))
            }
            _ => crowd.older,
        };
        Crowd { latest: Some(now), older }
    }

    /// `time` is of a program that has ended, and is after all those of `list`.
    fn push(&mut self, time: Time, list: Option<List>) -> List {
        // An access that no atomic published races with every later conflict, so it stands for all.
        let Some(list) = list.filter(|_| self.history.is_release(time)) else { return 2 * time };
        let (head, rest) = self.split(list);
        if !self.history.is_release(head) {
            return list;
        }
        let tail = if self.history.share_a_chain(head, time) { rest } else { Some(list) };
        let Some(tail) = tail else { return 2 * time };
        *self.fresh_links.entry((time, tail)).or_insert_with(|| {
            self.links.push((time, tail));
            2 * self.links.len() - 1
        })
    }
}
