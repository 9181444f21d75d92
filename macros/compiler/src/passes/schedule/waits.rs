//! Waits for each `wgmma` as late as it can, and releases each slot of a channel as early as it can.
//!
//! `wgmma`s land in the order in which they start, so a wait is a count of the younger ones. A dot
//! must have landed before:
//!
//! 1. anything reads its result, but for a later dot that only adds to it;
//! 2. its operands' registers or shared memory are written again;
//! 3. control leaves its block, or enters one with dots of its own.
//!
//! The dots at the end of a counted loop's body stay in flight into the next iteration, if their
//! rings have a slot to spare. They are awaited once its first dot is under way, if not before.
//!
//! A wait gives the value that everything later uses, so no use can come before it.

use std::ops::Range;

use super::widen::Span;
use crate::analysis::Definitions;
use crate::codegen_plan::reads_a_from_shared;
use crate::ir::*;
use crate::ptxas;

/// `crowded` has the dots that must not start while others still read registers.
pub(super) fn place_waits(kernel: &mut Kernel, crowded: &ValueMap<()>, spans: &ValueMap<Span>) {
    let (dots, slots, roots) = survey(kernel, spans);
    let (awaited, enclosing, held) = Default::default();
    let (values, buffers) = (&mut kernel.values, &kernel.buffers[..]);
    Placer { values, buffers, crowded, dots, slots, roots, awaited, enclosing, held }.block(
        &mut kernel.body,
        Vec::new(),
        0,
    );
}

/// The number of no slot, which a release ignores.
pub(super) fn no_slot(values: &mut Values, ops: &mut Vec<Op>, at: Location) -> Value {
    values.append(ops, OpKind::constant(Element::I32, -1), &[], Type::SLOT, at)
}

/// A slot of a channel.
#[derive(Clone, Copy, PartialEq)]
struct Slot {
    channel: BufferId,
    number: Value,
}

/// One start of a dot.
#[derive(Clone)]
struct Flight {
    /// The dot, by its result.
    dot: Value,
    /// What holds that result here; `None` if a later dot has taken it over.
    result: Option<Value>,
    slots: Vec<Slot>,
    /// The other buffers that it reads.
    buffers: Vec<BufferId>,
    /// Its A, if that goes by way of registers.
    fragments: Option<Value>,
    element: Element,
    is_promoted: bool,
    starts_from_zero: bool,
    /// Its columns of an instruction that it shares.
    span: Option<Span>,
}

impl Flight {
    fn widens(&self) -> bool {
        self.span.is_some_and(|span| span.start > 0)
    }
}

/// How many of `flights` land if `count` must: those that share instructions land together.
fn landing_with(flights: &[Flight], count: usize) -> usize {
    count + flights[count..].iter().take_while(|flight| flight.widens()).count()
}

/// Each dot's flight, the slot of each tile of the producer's, and the value behind each view.
fn survey(
    kernel: &Kernel,
    spans: &ValueMap<Span>,
) -> (ValueMap<Flight>, ValueMap<Slot>, ValueMap<Value>) {
    let (values, definitions) = (&kernel.values, Definitions::new(&kernel.body, &kernel.values));
    let (mut dots, mut slots, mut roots) = <(ValueMap<_>, ValueMap<Slot>, ValueMap<_>)>::default();
    kernel.body.walk(&mut |op| match op.kind {
        OpKind::SharedTile(id) if kernel.buffers[id].is_produced() => {
            let channel = kernel.buffers[id].channel(id);
            slots.insert(op.result(), Slot { channel, number: op.slot() });
        }
        _ if op.kind.is_view() => {
            roots.insert(op.result(), roots.resolve(op.source()));
            slots.get(op.source()).copied().map(|slot| slots.insert(op.result(), slot));
        }
        _ if op.is_wgmma() => {
            let (shape, mut buffers) = (op.dot_shape(values), op.read_buffers(values));
            buffers.retain(|&id| !kernel.buffers[id].is_produced());
            let is_shared = reads_a_from_shared(op, &definitions, &kernel.buffers);
            let flight = Flight {
                dot: op.result(),
                result: Some(op.result()),
                slots: op.operands.iter().filter_map(|&tile| slots.get(tile).copied()).collect(),
                buffers,
                fragments: (!is_shared).then(|| roots.resolve(op.dot().a)),
                element: shape.element,
                is_promoted: shape.is_promoted,
                starts_from_zero: definitions.is_zero(op.dot().accumulator)
                    || dots
                        .get(op.dot().accumulator)
                        .is_some_and(|earlier: &Flight| earlier.starts_from_zero),
                span: spans.get(op.result()).copied(),
            };
            dots.insert(op.result(), flight);
        }
        _ => {}
    });
    (dots, slots, roots)
}

struct Placer<'a> {
    values: &'a mut Values,
    buffers: &'a [Buffer],
    crowded: &'a ValueMap<()>,
    dots: ValueMap<Flight>,
    slots: ValueMap<Slot>,
    roots: ValueMap<Value>,
    awaited: ValueMap<Value>,
    enclosing: Vec<Construct>,
    held: Vec<Held>,
}

/// A slot that a block must release.
struct Held {
    slot: Slot,
    /// How many operations enclose that block.
    depth: usize,
    /// How many of the block's operations must have run; `None` if the block hands it on.
    until: Option<usize>,
}

/// The flights of one block, of which the first `inherited` come from the last iteration.
struct Timetable {
    flights: Vec<Flight>,
    inherited: usize,
    /// For each operation, how many of them must have landed before it.
    landed: Vec<usize>,
}

impl Placer<'_> {
    fn timetable(&self, block: &Block, inherited: Vec<Flight>) -> Timetable {
        let mut uses = ValueMap::default();
        let mut count = |value| {
            let root = self.roots.resolve(value);
            uses.insert(root, uses.get(root).unwrap_or(&0) + 1);
        };
        block.ops.iter().filter(|op| !op.kind.is_view()).for_each(|op| op.each_use(&mut count));
        block.outputs.iter().for_each(|&output| count(output));

        let factors: Vec<_> = inherited.iter().map(|flight| flight.fragments).collect();
        let (inherited, mut flights, mut landed) = (inherited.len(), inherited, Vec::new());
        // The results that a dot which has yet to start will add to.
        let (mut due, mut continued) = (0, ValueMap::default());
        for dot in block.ops.iter().filter(|op| op.is_wgmma()) {
            continued.insert(self.roots.resolve(dot.dot().accumulator), ());
        }
        // Only instructions of one shape add to an accumulator in order.
        let adds_to = |op: &Op, flight: &Flight| {
            self.flight_of(op).is_some_and(|own| {
                let root = self.roots.resolve(op.dot().accumulator);
                flight.result == Some(root)
                    && uses.get(root) == Some(&1)
                    && (own.element, own.span) == (flight.element, flight.span)
                    && !own.is_promoted
            })
        };
        // Each step is one operation, or the dots that share instructions.
        for step in block.ops.chunk_by(|_, next| self.widens(next)) {
            let must_land = |&index: &usize| {
                let flight = &flights[index];
                step.iter().any(|op| {
                    !adds_to(op, flight) && self.reads(op, flight)
                        || self.disturbs(op, flight, index < inherited)
                })
            };
            due = (due..flights.len()).rfind(must_land).map_or(due, |index| index + 1);
            due = landing_with(&flights, due);
            // See `ptxas::continues_chain`.
            if flights[landed.last().map_or(0, |&before| before)..due]
                .iter()
                .any(|flight| flight.result.is_some())
            {
                let is_continued = |&index: &usize| continued.contains(flights[index].dot);
                due = (due.max(inherited)..flights.len())
                    .rfind(is_continued)
                    .map_or(due, |index| index + 1);
                due = landing_with(&flights, ptxas::landed_with_carried(due, &factors));
            }
            landed.extend(step.iter().map(|_| due));
            for (op, own) in step.iter().filter_map(|op| Some((op, self.flight_of(op)?))) {
                continued.remove(self.roots.resolve(op.dot().accumulator));
                let taken = flights[landed[landed.len() - 1]..]
                    .iter_mut()
                    .find(|flight| adds_to(op, flight));
                taken.into_iter().for_each(|flight| flight.result = None);
                flights.push(own.clone());
                due = if own.is_promoted { flights.len() } else { due.max(inherited) };
            }
        }
        landed.push(due);
        Timetable { flights, inherited, landed }
    }

    fn flight_of(&self, op: &Op) -> Option<&Flight> {
        self.dots.get(*op.results.first()?)
    }

    fn widens(&self, op: &Op) -> bool {
        self.flight_of(op).is_some_and(Flight::widens)
    }

    fn reads(&self, op: &Op, flight: &Flight) -> bool {
        let mut reads = false;
        op.each_use(&mut |value| reads |= flight.result == Some(self.roots.resolve(value)));
        reads && !op.kind.is_view()
    }

    /// Whether `op` cannot run during a flight, even if it does not read the result.
    fn disturbs(&self, op: &Op, flight: &Flight, is_inherited: bool) -> bool {
        // The threads' own copies go to the slot of the last iteration.
        let is_read = |id: BufferId| {
            flight.buffers.contains(&id)
                && (is_inherited || self.buffers[id].kind == BufferKind::Plain)
        };
        let takes_registers = |&result: &Value| {
            self.crowded.contains(result)
                || is_inherited && [Some(flight.dot), flight.fragments].contains(&Some(result))
        };
        op.kind == OpKind::ProducerDone
            || op.can_be_left()
            || op.blocks.iter().any(|inner| inner.any(&mut |op| op.is_wgmma()))
            || op.any(&mut |op| op.written_buffer().is_some_and(is_read))
            || flight.fragments.is_some() && op.results.iter().any(takes_registers)
    }

    /// Leaves the last `carried` dots in flight.
    fn block(&mut self, block: &mut Block, inherited: Vec<Flight>, carried: usize) {
        let Timetable { flights, inherited, mut landed } = self.timetable(block, inherited);
        landed[block.ops.len()] = flights.len() - carried;
        let (depth, mut last_reads) = (self.enclosing.len(), ValueMap::default());
        for (position, op) in block.ops.iter().enumerate().filter(|(_, op)| !op.kind.is_view()) {
            op.each_use(&mut |tile| {
                self.slots.get(tile).map(|slot| last_reads.insert(slot.number, position + 1));
            });
        }
        let until = |slot: Slot| {
            (!block.outputs.contains(&slot.number))
                .then(|| last_reads.get(slot.number).map_or(0, |&at| at))
        };
        self.held
            .iter_mut()
            .filter(|held| held.depth == depth)
            .for_each(|held| held.until = until(held.slot));

        let (mut out, mut views, mut flying) = (Vec::new(), Vec::<Op>::new(), 0..inherited);
        let (mut ops, mut at) = (std::mem::take(&mut block.ops).into_iter(), Location(0));
        for (position, due) in landed.into_iter().enumerate() {
            if due > flying.start {
                self.wait(&flights, flying.start..due, flying.end, inherited, at, &mut out);
                flying.start = due;
            }
            let (in_flight, next) = (&flights[flying.clone()], ops.next());
            self.release(position, in_flight, at, &mut out);
            // A view waits with its accumulator, unless a dot or the block's end takes it as it is.
            let is_pending = |view: &Op| {
                let root = self.roots.resolve(view.source());
                let is_taken = next.as_ref().is_none_or(|op| {
                    op.is_wgmma() && self.roots.resolve(op.dot().accumulator) == root
                });
                self.values[root].space == Space::InFlight
                    && !self.awaited.contains(root)
                    && !is_taken
            };
            for view in views.extract_if(.., |view| !is_pending(view)).collect::<Vec<_>>() {
                self.op(view, &mut out);
            }
            let Some(op) = next else { break };
            match op.kind {
                OpKind::ConsumerWait(channel) => {
                    let slot = Slot { channel, number: op.result() };
                    self.held.push(Held { slot, depth, until: until(slot) });
                }
                _ if op.kind.is_view() => {
                    views.push(op);
                    continue;
                }
                _ if op.is_wgmma() => (flying.end, at) = (flying.end + 1, op.at),
                _ => {}
            }
            self.op(op, &mut out);
        }

        if block.exit != Exit::Yield {
            let outermost =
                block.exit.destination(&self.enclosing).map_or(0, |(target, _)| target + 1);
            let left = self.held.iter().filter(|held| held.depth >= outermost);
            out.extend(left.map(|held| release(held.slot, at)));
        }
        self.held.retain(|held| held.depth < depth);
        self.awaited.resolve_all(&mut block.outputs);
        block.ops = out;
    }

    /// Awaits the `landing` ones of the first `started` flights.
    fn wait(
        &mut self,
        flights: &[Flight],
        landing: Range<usize>,
        started: usize,
        inherited: usize,
        at: Location,
        out: &mut Vec<Op>,
    ) {
        let pending =
            flights[landing.end..started].iter().filter(|flight| !flight.widens()).count() as u32;
        let reads: Vec<BufferId> =
            flights[landing.clone()].iter().flat_map(|flight| flight.buffers.clone()).collect();
        let mut wait = Op::bare(OpKind::WgmmaWait { pending, reads }, at);
        for accumulator in flights[landing.clone()].iter().filter_map(|flight| flight.result) {
            let ready = self.values.twin(accumulator);
            self.values[ready].space = Space::Registers;
            self.awaited.insert(accumulator, ready);
            wait.operands.push(accumulator);
            wait.results.push(ready);
        }
        out.push(wait);
        // Copies go to the last iteration's slot, which every warpgroup must be done with.
        let reads_copies = |flight: &Flight| {
            flight.buffers.iter().any(|&id| self.buffers[id].kind == BufferKind::CpAsyncRing)
        };
        if flights[..inherited]
            .iter()
            .rposition(reads_copies)
            .is_some_and(|last| landing.contains(&last))
        {
            out.push(Op::bare(OpKind::Barrier, at));
        }
    }

    /// Releases the slots of the current block that nothing will read once `position` operations
    /// have run.
    fn release(&mut self, position: usize, in_flight: &[Flight], at: Location, out: &mut Vec<Op>) {
        let depth = self.enclosing.len();
        let is_free = |held: &mut Held| {
            held.depth == depth
                && held.until.is_some_and(|until| until <= position)
                && !in_flight.iter().any(|flight| flight.slots.contains(&held.slot))
        };
        out.extend(self.held.extract_if(.., is_free).map(|held| release(held.slot, at)));
    }

    fn op(&mut self, mut op: Op, out: &mut Vec<Op>) {
        self.awaited.resolve_all(&mut op.operands);
        match op.kind {
            OpKind::Dot { precision, uses_wgmma: true } => {
                op.kind = OpKind::Wgmma { precision, widens: self.widens(&op) };
                self.values[op.result()].space = Space::InFlight;
            }
            OpKind::For(label)
                if op.body().exit == Exit::Yield && op.body().ops.iter().any(Op::is_wgmma) =>
            {
                return self.counted_loop(op, label, out);
            }
            _ if op.kind.is_view() => {
                self.values[op.result()].space = self.values[op.source()].space
            }
            _ if op.blocks.is_empty() => {}
            _ => {
                self.enclosing.push(op.construct());
                op.blocks.iter_mut().for_each(|inner| self.block(inner, Vec::new(), 0));
                self.enclosing.pop();
            }
        }
        out.push(op);
    }

    fn counted_loop(&mut self, mut op: Op, label: Label, out: &mut Vec<Op>) {
        let (at, body) = (op.at, op.body());
        let mut own: Vec<Slot> = Vec::new();
        body.walk(&mut |inner| {
            let is_param = |slot: &&Slot| body.params.contains(&slot.number) && !own.contains(slot);
            own.extend(
                inner
                    .results
                    .first()
                    .and_then(|&tile| self.slots.get(tile))
                    .filter(is_param)
                    .copied(),
            );
        });
        let mut params = own.clone();
        own.extend(body.ops.iter().filter_map(|inner| match inner.kind {
            OpKind::ConsumerWait(channel) => Some(Slot { channel, number: inner.result() }),
            _ => None,
        }));

        // Each flight that is carried comes back with the parameters in place of its values.
        let mut carried = self.carried_flights(body, &own);
        for flight in &mut carried {
            if let Some(result) = flight.result {
                let position = self.outputs_of(op.body(), result)[0];
                flight.result = Some(op.carried().1[position]);
                self.values[op.carried().1[position]].space = Space::InFlight;
                self.values[op.results[position]].space = Space::InFlight;
            }
            for slot in flight.slots.iter_mut().filter(|slot| own.contains(slot)) {
                if !op.body().outputs.contains(&slot.number) {
                    let (none, last) = (no_slot(self.values, out, at), self.values.add(Type::SLOT));
                    self.values.suggest_name(last, "last_slot");
                    op.operands.push(none);
                    op.results.push(self.values.add(Type::SLOT));
                    op.blocks[0].extend_jumps(label, &[none]);
                    op.blocks[0].outputs.push(slot.number);
                    op.blocks[0].params.push(last);
                    params.push(Slot { number: last, ..*slot });
                }
                slot.number = op.carried().1[self.outputs_of(op.body(), slot.number)[0]];
            }
        }

        self.enclosing.push(op.construct());
        let depth = self.enclosing.len();
        self.held.extend(params.iter().map(|&slot| Held { slot, depth, until: None }));
        self.block(&mut op.blocks[0], carried.clone(), carried.len());
        self.enclosing.pop();

        let result_for = |param: Value| {
            op.results
                [op.carried().1.iter().position(|&each| each == param).expect("it is carried")]
        };
        carried.iter_mut().for_each(|flight| flight.result = flight.result.map(result_for));
        let mut after = Vec::new();
        if !carried.is_empty() {
            self.wait(&carried, 0..carried.len(), carried.len(), 0, at, &mut after);
        }
        after.extend(
            params
                .iter()
                .map(|&slot| release(Slot { number: result_for(slot.number), ..slot }, at)),
        );
        out.push(op);
        out.extend(after);
    }

    /// The dots that may stay in flight from one iteration into the next. The body has the slots
    /// of `own` to release.
    fn carried_flights(&self, body: &Block, own: &[Slot]) -> Vec<Flight> {
        let Timetable { mut flights, landed, .. } = self.timetable(body, Vec::new());
        let is_crowded = flights.iter().any(|flight| self.crowded.contains(flight.dot));
        let must_land = |flight: &Flight| {
            let is_last_slot =
                |slot: &Slot| own.contains(slot) && self.buffers[slot.channel].slots < 2;
            let cannot_be_carried = |result| match self.outputs_of(body, result)[..] {
                [position] => {
                    let carried = body.params[1 + position];
                    ptxas::is_read_under_a_dot(body, carried, &self.roots)
                        || ptxas::needs_a_copy(body, carried, &self.roots)
                }
                _ => true,
            };
            flight.result.is_some_and(cannot_be_carried)
                || flight.slots.iter().any(is_last_slot)
                || flight.fragments.is_some() && is_crowded
        };
        let first = flights
            .iter()
            .rposition(must_land)
            .map_or(0, |last| last + 1)
            .max(landed[body.ops.len()]);
        // The next iteration starts by reading the heads, so it gains little by waiting later.
        let is_head = |flight: &Flight| flight.starts_from_zero && flight.result.is_some();
        let first = flights.iter().rposition(is_head).map_or(first, |last| first.max(last + 1));
        flights.split_off(landing_with(&flights, first))
    }

    /// Where `value`, or a view of it, is among a block's outputs.
    fn outputs_of(&self, block: &Block, value: Value) -> Vec<usize> {
        (0..block.outputs.len())
            .filter(|&at| self.roots.resolve(block.outputs[at]) == value)
            .collect()
    }
}

fn release(slot: Slot, at: Location) -> Op {
    Op::new(OpKind::ConsumerRelease(slot.channel), vec![slot.number], Vec::new(), at)
}
