//! The order that acquire-release atomics put on the accesses of different programs.
//!
//! Vector clocks would cost the square of the number of programs. Programs run one after another
//! here, so each atomic only notes whose releases it acquired, and the order is searched for when
//! two accesses conflict.
//!
//! A *chain* is a stretch of time in which each release precedes the next. A program's releases are
//! one, and it continues that of the program before it if its first atomic acquires that one's last.
//! Programs that share a lock or a counter thus make one chain, and cost a few bits each.

use std::collections::{BinaryHeap, HashMap};

use super::action::{Action, Clock, Time};

/// A search of more steps leaves a shortcut, so that the next holder of a lock need not go as far.
const LONG_SEARCH: usize = 8;

/// Which of the releases that one atomic acquires are remembered after its program.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Edges {
    /// This may take an ordered access for a race, but never a race for an ordered access.
    Newest,
    /// A tile of atomics, as in a histogram, may acquire a release for each element.
    #[default]
    All,
}

#[derive(Default)]
pub(super) struct History {
    kept: Edges,
    has_dropped_edges: bool,
    /// A bit for each time: whether it ends in an acquire-release atomic.
    releases: Vec<u64>,
    chain_starts: Vec<Time>,
    /// In order: a release, and one of an earlier chain that precedes it.
    edges: Vec<(Time, Time)>,
    program_start: Time,
    last_release: Option<Time>,
    /// The release which, if the running atomic acquires it, joins the last two chains.
    joint: Option<Time>,
    /// For each chain, by its start, the last release found to precede the running program.
    reached: HashMap<Time, Time>,
    /// The last and first times of reached stretches whose edges are yet to be followed.
    frontier: BinaryHeap<(Time, Time)>,
}

impl History {
    pub(super) fn new(kept: Edges) -> Self {
        Self { kept, ..Self::default() }
    }

    pub(super) fn has_dropped_edges(&self) -> bool {
        self.has_dropped_edges
    }

    /// Begins an access by the running program.
    pub(super) fn advance(&mut self, Clock { now, program_start }: Clock, action: Action) {
        if program_start != self.program_start {
            self.program_start = program_start;
            // Clearing would cost every later program the capacity that one search needed.
            self.reached = HashMap::new();
            self.frontier.clear();
        }
        if action == Action::Atomic {
            self.releases.resize(now / 64 + 1, 0);
            self.releases[now / 64] |= 1 << (now % 64);
            let is_first = now == program_start;
            self.joint = self.last_release.replace(now).filter(|_| is_first);
            self.chain_starts.extend(is_first.then_some(now));
        }
    }

    /// Whether an atomic has published the accesses of this time.
    pub(super) fn is_release(&self, time: Time) -> bool {
        self.releases.get(time / 64).is_some_and(|word| word >> (time % 64) & 1 == 1)
    }

    /// Whether the earlier of two releases is sure to precede the later.
    pub(super) fn share_a_chain(&self, earlier: Time, later: Time) -> bool {
        self.chain_of(later) <= earlier
    }

    /// Notes that the running atomic acquires the release at `source`.
    pub(super) fn acquire(&mut self, source: Time) {
        if source >= self.program_start {
            return;
        }
        if self.joint.take_if(|joint| *joint == source).is_some() {
            // All that the atomic has acquired so far from that chain now goes without saying.
            self.chain_starts.pop();
            let own = self.edges.partition_point(|edge| edge.0 < self.program_start);
            let (edges, chain) = (self.edges.split_off(own), self.chain_of(source));
            self.edges.extend(edges.into_iter().filter(|edge| edge.1 < chain));
        }
        if !self.reach(source) {
            return;
        }
        match self.edges.last_mut() {
            Some((by, newest)) if self.kept == Edges::Newest && Some(*by) == self.last_release => {
                (*newest, self.has_dropped_edges) = (source.max(*newest), true);
            }
            _ => self.add_edge(source),
        }
    }

    /// As [`Self::precedes_now`], but false wherever that would search.
    pub(super) fn plainly_precedes_now(&self, time: Time) -> bool {
        let is_reached =
            || self.reached.get(&self.chain_of(time)).is_some_and(|&last| time <= last);
        time >= self.program_start || self.is_release(time) && is_reached()
    }

    /// Whether the accesses of this time happen before what the running program does now.
    pub(super) fn precedes_now(&mut self, time: Time) -> bool {
        let mut steps = 0;
        while !self.plainly_precedes_now(time) {
            // Edges lead to the past, so none from before `time` can lead to it.
            let Some(&(last, first)) = self.frontier.peek().filter(|next| next.0 > time) else {
                return false;
            };
            self.frontier.pop();
            self.follow_last_edges(first, last);
            steps += 1;
        }
        if steps > LONG_SEARCH {
            self.add_edge(time);
        }
        true
    }

    /// The start of a release's chain.
    fn chain_of(&self, release: Time) -> Time {
        let begun = &self.chain_starts[..self.chain_starts.partition_point(|&at| at <= release)];
        begun.last().copied().unwrap_or(0)
    }

    /// Notes that `source` precedes the last release.
    fn add_edge(&mut self, source: Time) {
        let release = self.last_release.filter(|&release| !self.share_a_chain(source, release));
        self.edges.extend(release.map(|release| (release, source)));
    }

    /// Notes that a release precedes the running program, and says whether that is news.
    fn reach(&mut self, release: Time) -> bool {
        let chain = self.chain_of(release);
        let first_new = self.reached.get(&chain).map_or(chain, |&last| last + 1);
        if first_new <= release {
            self.reached.insert(chain, release);
            self.frontier.push((release, first_new));
        }
        first_new <= release
    }

    /// Follows the edges of the last release in a stretch that has any, and leaves the rest for later.
    fn follow_last_edges(&mut self, first: Time, last: Time) {
        let end = self.edges.partition_point(|edge| edge.0 <= last);
        let Some(&(release, _)) = self.edges[..end].last().filter(|edge| edge.0 >= first) else {
            return;
        };
        for position in self.edges.partition_point(|edge| edge.0 < release)..end {
            self.reach(self.edges[position].1);
        }
        if release > first {
            self.frontier.push((release - 1, first));
        }
    }
}
