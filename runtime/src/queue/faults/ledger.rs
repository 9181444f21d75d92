//! A card's record of work and faults, which all its streams share.

mod trace;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use super::blocks::Blocks;
use super::fault::Fault;
use super::known::Known;
use super::lane::{FOREIGN_SLOT, LaneState, NODE_SLOTS, STOP_WORDS, TRIAL_SLOT};
use super::log::{self, Log, STEPS};
use super::step::Thread;
use super::{Access, Lane, Script, Sharing, Ticket, Use, Words};
use crate::error::{Error, Result};
use crate::sync::lock;

/// The numbers of launches that are not steps of the log start here.
const FIRST_UNLOGGED: u64 = 1 << 63;

pub(crate) struct Ledger(Mutex<State>);

/// A point in a lane's work: the number of the next step, and how many the lane had logged.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    next: u64,
    logged: u64,
}

struct State {
    /// One word, which a kernel sets after it has written its report.
    alarm: Words,
    known: Known,
    log: Log,
    lanes: Vec<LaneState>,
    blocks: Blocks,
    /// The last step to use memory that other code can reach.
    last_shared: u64,
    /// How many tickets have gone to launches that are not steps.
    unlogged: u64,
}

impl Ledger {
    pub(crate) fn new(alarm: Words) -> Self {
        let (known, lanes, blocks) = Default::default();
        let (log, last_shared, unlogged) = (Log::new(), 0, 0);
        let state = State { alarm, known, log, lanes, blocks, last_shared, unlogged };
        Self(Mutex::new(state))
    }

    /// A GPU's alarm.
    pub(super) fn mapped_alarm(&self) -> Option<&'static AtomicU64> {
        if let Words::Mapped(words, _) = lock(&self.0).alarm { words.first() } else { None }
    }

    /// Takes in what kernels have reported, and halts the launches that depend on it.
    pub(crate) fn collect(&self) {
        lock(&self.0).collect();
    }

    /// A new lane, which reports in these [`LANE_WORDS`](super::LANE_WORDS) words.
    pub(crate) fn open(&self, stops: u64, reports: Words) -> Lane {
        let state = &mut *lock(&self.0);
        state.lanes.push(LaneState::new(reports, state.log.next));
        Lane::new(state.lanes.len() - 1, stops)
    }

    /// A lane with the words of one that has closed, since pinning memory is slow.
    pub(crate) fn reopen(&self, stops: u64) -> Option<Lane> {
        let state = &mut *lock(&self.0);
        let index = state.lanes.iter().position(|lane| !lane.is_open)?;
        let reports = std::mem::replace(&mut state.lanes[index].reports, Words::plain(0));
        state.lanes[index] = LaneState::new(reports, state.log.next);
        Some(Lane::new(index, stops))
    }

    /// Ends a lane whose work has finished, and gives a fault that nobody has heard of.
    pub(crate) fn close(&self, lane: &Lane) -> Result<()> {
        let mut state = lock(&self.0);
        state.collect();
        state.lanes[lane.index].is_open = false;
        state.known.close(lane.index)
    }

    /// Notes a new buffer, and gives its number.
    pub(crate) fn add_block(&self, range: Range<u64>) -> u32 {
        let state = &mut *lock(&self.0);
        let block = state.blocks.add(range);
        state.renew(block);
        block
    }

    /// This must come before the free, after which another buffer may have the addresses.
    pub(crate) fn remove_block(&self, block: u32) {
        let state = &mut *lock(&self.0);
        state.renew(block);
        state.blocks.remove(block);
    }

    /// Notes that other code may write to a buffer at any time.
    pub(crate) fn lose_track_of(&self, block: u32) {
        lock(&self.0).blocks.lose_track_of(block);
    }

    /// Logs work that reports no fault through a lane, and says whether a launch of it would halt.
    pub(crate) fn note(&self, uses: impl Iterator<Item = Use> + Clone) -> bool {
        lock(&self.0).push(None, uses)
    }

    /// Logs a launch, has `enqueue` give it to the stream, and reports what a launch reports.
    #[inline]
    pub(crate) fn launch(
        &self,
        lane: &Lane,
        uses: impl Iterator<Item = Use> + Clone,
        enqueue: impl FnOnce(Ticket) -> Result<()>,
    ) -> Result<()> {
        let mut state = lock(&self.0);
        let (is_alone, number) = (state.begin(lane), state.log.next);
        state.push(Some(lane.index as u32), uses);
        let ticket = state.ticket(lane, log::slot(number), number);
        let has_faults = !state.known.is_empty();
        drop(state);
        self.end(lane, is_alone, has_faults, enqueue(ticket))
    }

    /// The same for a graph's replay. `exposed` are its outputs that other code can now read,
    /// and `finish` waits for the stream.
    pub(crate) fn replay(
        &self,
        lane: &Lane,
        script: &Arc<Script>,
        exposed: impl Iterator<Item = Use>,
        finish: impl FnOnce() -> Result<()>,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut state = lock(&self.0);
        // A node that was halted for an earlier replay would halt in this one too.
        if !state.lanes[lane.index].halted_nodes.is_empty() {
            drop(state);
            self.wait(lane, finish)?;
            state = lock(&self.0);
        }
        let is_alone = state.begin(lane);
        state.push_replay(lane, script);
        exposed.for_each(|each| _ = state.push(None, [each].into_iter()));
        let has_faults = !state.known.is_empty();
        drop(state);
        self.end(lane, is_alone, has_faults, enqueue())
    }

    #[inline]
    fn end(
        &self,
        lane: &Lane,
        began_alone: bool,
        has_faults: bool,
        enqueued: Result<()>,
    ) -> Result<()> {
        lane.count_enqueued(began_alone);
        if has_faults && enqueued.is_ok() {
            return lock(&self.0).known.report_to_launch(Thread::current(), lane.index);
        }
        enqueued
    }

    /// For a launch that one of our graphs records, with the word in which it reports.
    pub(crate) fn node_ticket(&self, lane: &Lane) -> (Ticket, usize) {
        let mut state = lock(&self.0);
        let slot = STEPS + state.unlogged as usize % NODE_SLOTS;
        (state.unlogged_ticket(lane, slot), slot)
    }

    /// For a launch that other code's graph records, whose replays we do not see. They may run
    /// beside the stream's own launches, so they cannot share its queue.
    pub(crate) fn foreign_ticket(&self, lane: &Lane) -> Ticket {
        lock(&self.0).unlogged_ticket(lane, FOREIGN_SLOT).without_queue()
    }

    pub(crate) fn trial_ticket(&self, lane: &Lane, uses: impl Iterator<Item = Use>) -> Ticket {
        let mut state = lock(&self.0);
        let ticket = state.unlogged_ticket(lane, TRIAL_SLOT);
        state.lanes[lane.index].trial = Some((ticket.number, Thread::current(), uses.collect()));
        state.collect();
        state.halt_trials();
        ticket
    }

    /// Takes the fault of the trials that have finished.
    pub(crate) fn report_to_trial(&self, lane: &Lane) -> Result<()> {
        lock(&self.0).lanes[lane.index].take_report(TRIAL_SLOT).map_or(Ok(()), Err)
    }

    /// Calls `wait`, which must return only when the lane's work so far has finished.
    pub(crate) fn wait(&self, lane: &Lane, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let mark = self.mark(lane);
        wait()?;
        self.reach(lane, mark);
        Ok(())
    }

    /// The end of the lane's work so far. There is none while another thread has logged work but
    /// not yet enqueued it, since a wait would miss that.
    pub(crate) fn mark(&self, lane: &Lane) -> Option<Mark> {
        let state = lock(&self.0);
        let (next, logged) = (state.log.next, state.lanes[lane.index].logged);
        (lane.enqueued() == logged).then_some(Mark { next, logged })
    }

    /// Notes that the lane's work before the mark has finished.
    pub(crate) fn reach(&self, lane: &Lane, mark: Option<Mark>) {
        let mut state = lock(&self.0);
        state.collect();
        let own = &mut state.lanes[lane.index];
        if let Some(Mark { next, logged }) = mark.filter(|mark| own.finished <= mark.next) {
            own.finished = next;
            own.pending = own.pending.filter(|_| own.logged > logged).map(|from| from.max(next));
            own.collected.retain(|&(number, _)| number >= next);
            own.release_nodes();
        }
    }

    /// Reports a fault that this memory depends on. The work that wrote it must have finished.
    pub(crate) fn report_to_read(&self, memory: Use) -> Result<()> {
        let mut state = lock(&self.0);
        state.collect();
        state.known.report_to_read(Thread::current(), memory)
    }

    pub(crate) fn report_to_synchronize(&self, lane: &Lane) -> Result<()> {
        let is_own = |fault: &Fault| fault.lane == Some(lane.index);
        lock(&self.0).known.report_to_wait(Thread::current(), is_own)
    }

    /// Notes the fault of a launch that has just run on the CPU, for [`Self::report_on_cpu`].
    pub(crate) fn fail_on_cpu(&self, error: Error, uses: impl Iterator<Item = Use>) {
        let mut fault = Fault::new(error, None);
        fault.start(Thread::current(), uses);
        // The launch itself returns the error, before other code can read anything.
        fault.has_escaped = false;
        lock(&self.0).known.add(fault);
    }

    /// Notes that this thread is being given the error of its launch or replay on the CPU.
    pub(crate) fn report_on_cpu(&self) {
        let thread = Thread::current();
        let is_new = |fault: &Fault| fault.is_unreported() && fault.owners.contains(&thread);
        let _ = lock(&self.0).known.report_to_wait(thread, is_new);
    }
}

impl State {
    /// Counts a step that can have a fault, and says whether all before it are enqueued.
    #[inline]
    fn begin(&mut self, lane: &Lane) -> bool {
        self.collect();
        let own = &mut self.lanes[lane.index];
        own.logged += 1;
        own.pending.get_or_insert(self.log.next);
        lane.enqueued() + 1 == own.logged
    }

    /// Logs a step, and says whether it is to halt.
    #[inline]
    fn push(&mut self, lane: Option<u32>, uses: impl Iterator<Item = Use> + Clone) -> bool {
        let (thread, number) = (Thread::current(), self.log.next);
        let halts = !self.known.is_empty() && self.follow(thread, lane, uses.clone());
        if self.blocks.follow(number, lane, uses.clone()) {
            self.last_shared = number;
        }
        self.log.push(thread, lane, uses);
        halts
    }

    /// Has the known faults take in the next step, and halts it if it depends on one.
    #[cold]
    fn follow(
        &mut self,
        thread: Thread,
        lane: Option<u32>,
        uses: impl Iterator<Item = Use> + Clone,
    ) -> bool {
        let (number, cause) = (self.log.next, self.known.follow(thread, uses));
        if let (Some(lane), Some(cause)) = (lane, &cause) {
            self.lanes[lane as usize].halt(log::slot(number), number, cause);
        }
        cause.is_some()
    }

    fn push_replay(&mut self, lane: &Lane, script: &Arc<Script>) {
        let (thread, number) = (Thread::current(), self.log.next);
        if !self.known.is_empty() {
            for node in &script.nodes {
                let cause = self.known.follow(thread, node.uses.iter().copied());
                if let (Some(slot), Some(cause)) = (node.slot, cause) {
                    self.lanes[lane.index].halt_node(slot, number, &cause);
                }
            }
        }
        if self.blocks.follow(number, Some(lane.index as u32), script.summary.iter().copied()) {
            self.last_shared = number;
        }
        self.log.push_replay(thread, Some(lane.index as u32), script);
    }

    /// Logs that a buffer's addresses hold nothing of what they held.
    fn renew(&mut self, block: u32) {
        let Range { start, end } = self.blocks.range(block);
        let (access, sharing) = (Access::Overwrite, Sharing::Private);
        self.push(None, [Use { start, end, block, access, sharing }].into_iter());
    }

    #[inline]
    fn ticket(&self, lane: &Lane, slot: usize, number: u64) -> Ticket {
        Ticket {
            report: self.lanes[lane.index].address(slot),
            alarm: self.alarm.address(),
            stop: lane.stops + 8 * (number % STOP_WORDS as u64),
            number,
            queue: lane.stops + 8 * STOP_WORDS as u64,
        }
    }

    fn unlogged_ticket(&mut self, lane: &Lane, slot: usize) -> Ticket {
        self.unlogged += 1;
        self.ticket(lane, slot, FIRST_UNLOGGED + self.unlogged)
    }
}
