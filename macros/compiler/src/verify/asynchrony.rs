//! The rules of channels and of `wgmma` waits. `docs/internals/mbarriers.md` says what rests on
//! them.

use super::{Verdict, violation};
use crate::ir::*;

pub(super) fn check(kernel: &Kernel) -> Verdict {
    for (ring, _) in kernel.buffers.iter().enumerate().filter(|(id, ring)| ring.is_channel(*id)) {
        has_both_ends(kernel, ring)?;
    }
    if kernel.stage < Stage::Scheduled {
        return Ok(());
    }
    let (slots, enclosing, arrivals) = Default::default();
    Tracer { kernel, slots, enclosing, arrivals }.block(&kernel.body, State::default(), Location(0))
}

/// One operation of the producer fills a channel, and the consumers wait for it.
fn has_both_ends(kernel: &Kernel, ring: BufferId) -> Verdict {
    let (mut starts, mut ends) = (0, 0);
    for producer in &kernel.producers {
        producer.program.walk(&mut |op| match op.kind {
            _ if op.buffer() != Some(ring) => {}
            OpKind::TmaIssue { .. } => (starts, ends) = (starts + 1, ends + 1),
            OpKind::ProducerAcquire(_) => starts += 1,
            OpKind::ProducerCommit(_) => ends += 1,
            _ => {}
        });
    }
    if let Some(count) = [starts, ends].into_iter().find(|&count| count != 1) {
        return violation(Location(0), format!("the producer fills ring {ring} in {count} places"));
    }
    if !kernel.body.any(&mut |op| op.kind == OpKind::ConsumerWait(ring)) {
        return violation(Location(0), format!("no consumer waits for ring {ring}"));
    }
    Ok(())
}

/// What a consumer has under way at one point of one path.
#[derive(Clone, Default, PartialEq)]
struct State {
    /// The slots that it has waited for, and not released.
    held: Vec<(BufferId, Value)>,
    /// The `wgmma`s in flight, the oldest first: each one's result, the slots that it reads, and
    /// whether it widens the one before.
    flights: Vec<(Value, Vec<Value>, bool)>,
}

/// Follows every path through the consumers' program.
struct Tracer<'a> {
    kernel: &'a Kernel,
    /// The slot of each shared tile, and the accumulator behind each view of one in flight.
    slots: ValueMap<Value>,
    enclosing: Vec<Construct>,
    /// For each enclosing operation, the states that leave it and those that repeat it.
    arrivals: Vec<[Vec<State>; 2]>,
}

impl Tracer<'_> {
    fn block(&mut self, block: &Block, mut state: State, at: Location) -> Verdict {
        for (position, op) in block.ops.iter().enumerate() {
            if op.widens_wgmma() && !block.ops[..position].last().is_some_and(Op::is_wgmma) {
                return violation(
                    op.at,
                    "it does not follow the `wgmma` that it widens".to_owned(),
                );
            }
            if !op.is_control() {
                self.step(op, &mut state)?;
            } else if !self.control(op, &mut state)? {
                return Ok(());
            }
        }
        let Some((target, repeats)) = block.exit.destination(&self.enclosing) else {
            return is_idle(&state, at);
        };
        self.rename(&mut state, &block.outputs, block.exit.receivers(&self.enclosing));
        let known = &mut self.arrivals[target][usize::from(repeats)];
        if !known.contains(&state) {
            known.push(state);
        }
        Ok(())
    }

    fn step(&mut self, op: &Op, state: &mut State) -> Verdict {
        let values = &self.kernel.values;
        let is_produced = |tile| values.buffer(tile).is_some_and(|id| self.is_produced(id));
        let read = op.operands.iter().filter(|&&tile| is_produced(tile) && !op.kind.is_view());
        let read: Vec<Value> = read.map(|&tile| self.slots.resolve(tile)).collect();
        if let Some(slot) = read.iter().find(|slot| state.held.iter().all(|held| held.1 != **slot))
        {
            return violation(op.at, format!("slot %{} is read but not held", slot.index()));
        }
        match op.kind {
            OpKind::SharedTile(_) => _ = self.slots.insert(op.result(), op.slot()),
            _ if op.kind.is_view() => {
                self.slots.insert(op.result(), self.slots.resolve(op.source()));
            }
            OpKind::ConsumerWait(ring) => state.held.push((ring, op.result())),
            OpKind::ConsumerRelease(ring) => {
                return release(state, ring, op, values[op.slot()].interval.min >= 0);
            }
            OpKind::Wgmma { widens, .. } => state.flights.push((op.result(), read, widens)),
            OpKind::WgmmaWait { pending, .. } => {
                let groups = state.flights.chunk_by(|_, &(.., widens)| widens);
                let landed: usize = groups.rev().skip(pending as usize).map(<[_]>::len).sum();
                state.flights.drain(..landed);
                let mut left = state.flights.iter().map(|flight| flight.0);
                if let Some(early) = left.find(|result| op.operands.contains(result)) {
                    let problem = "may still be in flight after its wait";
                    return violation(op.at, format!("%{} {problem}", early.index()));
                }
            }
            OpKind::ProducerDone => return is_idle(state, op.at),
            _ => {}
        }
        Ok(())
    }

    fn is_produced(&self, id: BufferId) -> bool {
        self.kernel.buffers[id].is_produced()
    }

    /// Returns whether any path comes out of it. Those that do may differ in the slots that they
    /// hold, if the others have -1 there; `state` becomes the busiest.
    fn control(&mut self, op: &Op, state: &mut State) -> Result<bool, super::Violation> {
        let (starts, params) = op.carried();
        self.rename(state, starts, params);
        self.enclosing.push(op.construct());
        self.arrivals.push([Vec::new(), vec![state.clone()]]);
        let depth = self.arrivals.len() - 1;
        for tried in 0.. {
            let Some(entry) = self.arrivals[depth][1].get(tried).cloned() else { break };
            if entry.held.len() + entry.flights.len() > state.held.len() + MAX_CARRIED {
                violation(op.at, "work piles up from one iteration to the next".to_owned())?;
            }
            op.blocks.iter().try_for_each(|inner| self.block(inner, entry.clone(), op.at))?;
        }
        self.enclosing.pop();
        let [mut leaving, repeating] = self.arrivals.pop().unwrap_or_default();
        if let OpKind::For(_) = op.kind {
            for mut last in repeating {
                self.rename(&mut last, params, &op.results);
                leaving.push(last);
            }
        }
        let busiest = leaving.into_iter().max_by_key(|each| each.held.len() + each.flights.len());
        Ok(busiest.map(|busiest| *state = busiest).is_some())
    }

    /// Follows values that control flow hands on.
    fn rename(&self, state: &mut State, sources: &[Value], receivers: &[Value]) {
        let follow = |value: &mut Value| {
            let position = sources.iter().position(|&source| self.slots.resolve(source) == *value);
            *value = position.map_or(*value, |position| receivers[position]);
        };
        state.held.iter_mut().for_each(|(_, slot)| follow(slot));
        state.held.sort_unstable();
        for (result, slots, _) in &mut state.flights {
            follow(result);
            slots.iter_mut().for_each(follow);
        }
    }
}

/// More than any loop has under way, so that the search ends.
const MAX_CARRIED: usize = 1024;

/// A slot that `is_real` cannot be -1.
fn release(state: &mut State, ring: BufferId, op: &Op, is_real: bool) -> Verdict {
    let slot = op.slot();
    if state.flights.iter().any(|(_, slots, _)| slots.contains(&slot)) {
        return violation(op.at, format!("a slot of ring {ring} is released while it is read"));
    }
    let count = state.held.len();
    state.held.retain(|&held| held != (ring, slot));
    if state.held.len() == count && is_real {
        return violation(op.at, format!("a slot of ring {ring} is released twice"));
    }
    Ok(())
}

fn is_idle(state: &State, at: Location) -> Verdict {
    match (state.held.first(), state.flights.first()) {
        (Some((ring, _)), _) => violation(at, format!("a slot of ring {ring} is never released")),
        (_, Some((result, ..))) => violation(at, format!("%{} is never awaited", result.index())),
        (None, None) => Ok(()),
    }
}
