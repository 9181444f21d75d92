//! SSA through structured control flow: what flows out of branches and round loops.
//!
//! The *state* that leaves a block is its value, then each outer variable that it may assign.

use tile_kernel_compiler::ir::{self, Exit};

use super::Lowerer;
use super::hindsight::Lesson;
use super::value::{Kind, Operand, Value};
use crate::limits::BLOCK_DEPTH;
use crate::tree::*;

/// Why lowering does not go on to what follows.
pub(super) enum Stop {
    Error(syn::Error),
    Jump(Destination, Value),
    /// The program has ended, or control has left by way of blocks that are already closed.
    End,
}

impl From<syn::Error> for Stop {
    fn from(error: syn::Error) -> Self {
        Self::Error(error)
    }
}

pub(super) type Flow<T> = Result<T, Stop>;
pub(super) type Body<'a, 'b> = &'b dyn Fn(&mut Lowerer<'a>) -> Flow<Value>;
/// Combines one element of each tile with one more of each.
pub(super) type Combine<'a, 'b> =
    &'b dyn Fn(&mut Lowerer<'a>, &[Operand], &[Operand]) -> Flow<Vec<Operand>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Break(TargetId),
    Continue(TargetId),
}

/// A destination whose loop or scope is being lowered.
pub(super) struct Open<'a> {
    destination: Destination,
    exit: Exit,
    merge: Merge<'a>,
    /// The first state to go there, whose form the others must have.
    model: Option<Value>,
    /// What hindsight knows that form by.
    number: usize,
}

/// A point where paths meet.
#[derive(Clone, Copy)]
pub(super) struct Merge<'a> {
    pub(super) site: Site,
    pub(super) assigned: &'a [LocalId],
}

/// How two values differ in what must be known at compile time.
enum Mismatch {
    Shape(ir::Shape, ir::Shape),
    Memory,
    /// Only in these arguments, which must form a pool.
    Arguments([usize; 2]),
    /// The first is a `None` that lacks the second's payload.
    Payload,
}

/// States.
impl<'a> Lowerer<'a> {
    fn state(&self, value: Value, merge: Merge) -> Value {
        let variables = merge.assigned.iter().map(|&id| self.frame.locals[id].clone());
        Value::group(Kind::List, std::iter::once(value).chain(variables))
    }

    /// Gives the variables their values from a state, and returns its own.
    fn restore(&mut self, state: &Value, merge: Merge) -> Value {
        for (&id, value) in merge.assigned.iter().zip(&state.items()[1..]) {
            self.set(id, value.clone());
        }
        state.items()[0].clone()
    }

    fn types(&self, operands: &[Operand]) -> Vec<ir::Type> {
        operands.iter().map(|&operand| self.ty(operand)).collect()
    }

    /// The operands of `state`, one for each of those of `model`, which is that of the destination
    /// with this `number` if it is not a branch's.
    fn conform(
        &mut self,
        (model, number): (&Value, Option<usize>),
        state: &Value,
        merge: Merge,
    ) -> Flow<Vec<Operand>> {
        let mut operands = Vec::new();
        for (position, (own, value)) in model.items().iter().zip(state.items()).enumerate() {
            if let Err(mismatch) = self.conform_value(own, value, &mut operands) {
                self.lesson = match (&mismatch, number) {
                    (&Mismatch::Arguments(pair), _) => Some(Lesson::Rivals(pair)),
                    (Mismatch::Payload, Some(number)) => {
                        Some(Lesson::Payloads(number, self.form(&fuller(model, state))))
                    }
                    _ => None,
                };
                let variable = position.checked_sub(1).map(|position| merge.assigned[position]);
                return Err(self.explain(mismatch, variable, merge.site).into());
            }
        }
        self.size += operands.len();
        Ok(operands)
    }

    fn conform_value(
        &self,
        model: &Value,
        value: &Value,
        out: &mut Vec<Operand>,
    ) -> Result<(), Mismatch> {
        match (model, value) {
            (&Value::One(model), &Value::One(operand)) => {
                let (expected, found) = (self.ty(model).shape, self.ty(operand).shape);
                out.push(operand);
                if expected == found { Ok(()) } else { Err(Mismatch::Shape(expected, found)) }
            }
            (Value::Group(expected, models), Value::Group(kind, items)) if expected == kind => {
                // A variable that one path has not assigned is not read where they meet.
                if items.len() > models.len() && *kind != Kind::Deferred {
                    return Err(Mismatch::Payload);
                }
                for (model, item) in models.iter().zip(&items[..]) {
                    self.conform_value(model, item, out)?;
                }
                // Zeros stand in for the payload that a `None` lacks.
                for lacking in models.iter().skip(items.len()) {
                    lacking.for_each(&mut |model| {
                        out.push(Operand::Constant(self.ty(model).element, 0))
                    });
                }
                Ok(())
            }
            (Value::Group(expected, _), Value::Group(kind, _))
                if let Some(pair @ [a, b]) = expected.rivals(*kind)
                    && self.arguments[a].kind.rank() == self.arguments[b].kind.rank() =>
            {
                Err(Mismatch::Arguments(pair))
            }
            _ => Err(Mismatch::Memory),
        }
    }

    fn explain(&self, mismatch: Mismatch, variable: Option<LocalId>, site: Site) -> syn::Error {
        let locals = &self.frame.checked.function.locals;
        let subject = variable.map_or("this".to_owned(), |id| format!("`{}`", locals[id].name));
        let site = variable.and_then(|id| self.frame.assignments[id]).unwrap_or(site);
        site.error(match mismatch {
            Mismatch::Shape(first, second) => format!(
                "{subject} has shape {first:?} on one path and {second:?} on another; a tile keeps \
                 one shape through loops and branches, so give it the same on both"
            ),
            Mismatch::Memory | Mismatch::Arguments(_) | Mismatch::Payload => format!(
                "{subject} differs between paths in the axes of its argument, or in its hints; load \
                 or store on each path, and let only the values meet"
            ),
        })
    }

    fn end(&mut self, exit: Exit, outputs: &[Operand], types: &[ir::Type]) -> ir::Block {
        let outputs = outputs.iter().zip(types).map(|(&operand, ty)| {
            let value = self.emit(operand);
            self.ir.broadcast(value, ty.shape)
        });
        let outputs = outputs.collect();
        self.blocks -= 1;
        self.ir.end_block(exit, outputs)
    }

    fn end_like(
        &mut self,
        exit: Exit,
        (model, number): (&Value, usize),
        state: &Value,
        merge: Merge,
    ) -> Flow<ir::Block> {
        let outputs = self.conform((model, Some(number)), state, merge)?;
        Ok(self.end(exit, &outputs, &self.types(&model.operands())))
    }

    pub(super) fn begin(&mut self, site: Site, parameters: &[ir::Type]) -> Flow<Vec<ir::Value>> {
        self.blocks += 1;
        if self.blocks > BLOCK_DEPTH {
            refuse!(site, "branches and loops may nest {BLOCK_DEPTH} deep; flatten some");
        }
        Ok(self.ir.begin_block(parameters))
    }

    /// Closes a block that does not yield.
    fn leave(&mut self, stop: Stop, site: Site) -> Flow<ir::Block> {
        let jump = match stop {
            Stop::Error(_) => return Err(stop),
            Stop::Jump(to, value) => {
                self.frame.open.iter().rposition(|open| open.destination == to).zip(Some(value))
            }
            Stop::End => None,
        };
        self.check_not_folding(site, "leave early")?;
        // Nothing is open for the kernel's own `return`.
        let Some((position, value)) = jump else { return Ok(self.end(Exit::Return, &[], &[])) };
        let Open { exit, merge, number, ref model, .. } = self.frame.open[position];
        let state = self.state(value, merge);
        let model = model.clone().unwrap_or_else(|| self.foreseen(number, state.clone()));
        self.frame.open[position].model = Some(model.clone());
        self.end_like(exit, (&model, number), &state, merge)
    }

    fn next_number(&mut self) -> usize {
        self.opened += 1;
        self.opened
    }

    /// A value that is newer than all so far, to tell what a block defines from what it does not.
    fn watermark(&mut self) -> ir::Value {
        self.emit(Operand::FALSE)
    }
}

/// `model` with `results` in place of the operands that are `chosen`, by their position.
fn substitute(model: &Value, chosen: impl Fn(usize) -> bool, results: &[ir::Value]) -> Value {
    let (mut positions, mut results) = (0.., results.iter());
    model.map(&mut |operand| {
        let result =
            positions.next().filter(|&position| chosen(position)).and_then(|_| results.next());
        result.map_or(operand, |&result| Operand::Ir(result))
    })
}

fn filtered(operands: &[Operand], chosen: &[bool]) -> Vec<Operand> {
    operands
        .iter()
        .zip(chosen)
        .filter(|(_, chosen)| **chosen)
        .map(|(operand, _)| *operand)
        .collect()
}

fn is_after(watermark: ir::Value, operands: &[Operand]) -> Vec<bool> {
    operands
        .iter()
        .map(|operand| matches!(*operand, Operand::Ir(value) if value > watermark))
        .collect()
}

/// Branches, scopes and loops.
impl<'a> Lowerer<'a> {
    /// Only what differs between the arms becomes a result, so constants stay constants.
    pub(super) fn branch(
        &mut self,
        condition: Operand,
        merge: Merge,
        arms: [Body<'a, '_>; 2],
    ) -> Flow<Value> {
        let condition = match condition {
            Operand::Constant(_, holds) => return arms[usize::from(holds == 0)](self),
            Operand::Ir(condition) => condition,
        };
        let (at, watermark, before) =
            (self.ir.at, self.watermark(), self.state(Value::unit(), merge));
        // An arm that yields stays open until the other has shown what it must yield.
        let mut outcomes = Vec::with_capacity(2);
        for arm in arms {
            self.restore(&before, merge);
            self.begin(merge.site, &[])?;
            outcomes.push(match arm(self) {
                Ok(value) => Ok(self.state(value, merge)),
                Err(stop) => Err(self.leave(stop, merge.site)?),
            });
            self.blocks -= usize::from(outcomes[outcomes.len() - 1].is_ok());
        }
        self.ir.at = at;
        self.join_arms(condition, watermark, merge, outcomes)
    }

    fn join_arms(
        &mut self,
        condition: ir::Value,
        watermark: ir::Value,
        merge: Merge,
        outcomes: Vec<Result<Value, ir::Block>>,
    ) -> Flow<Value> {
        let states: Vec<&Value> = outcomes.iter().flatten().collect();
        let model = states.iter().map(|&state| state.clone()).reduce(|a, b| fuller(&a, &b));
        let mut outputs = Vec::new();
        for state in &states {
            outputs.push(self.conform((model.as_ref().unwrap_or(state), None), state, merge)?);
        }
        let operands = model.as_ref().map(Value::operands).unwrap_or_default();
        let chosen = match &outputs[..] {
            [first, second] => first.iter().zip(second).map(|(a, b)| a != b).collect(),
            _ => is_after(watermark, &operands),
        };
        let types = self.types(&filtered(&operands, &chosen));
        let mut blocks: [ir::Block; 2] = Default::default();
        for (block, outcome) in blocks.iter_mut().zip(outcomes).rev() {
            *block = outcome.err().unwrap_or_else(|| {
                self.blocks += 1;
                self.end(
                    Exit::Yield,
                    &filtered(&outputs.pop().unwrap_or_default(), &chosen),
                    &types,
                )
            });
        }
        let results = self.ir.branch(condition, blocks, &types);
        let state = substitute(&model.ok_or(Stop::End)?, |position| chosen[position], &results);
        Ok(self.restore(&state, merge))
    }

    /// Lowers a body that may jump to its own end.
    pub(super) fn scope(
        &mut self,
        destination: Destination,
        merge: Merge<'a>,
        body: Body<'a, '_>,
    ) -> Flow<Value> {
        self.check_not_folding(merge.site, "leave early")?;
        let (at, label, watermark) = (self.ir.at, self.ir.label(), self.watermark());
        let (exit, number) = (Exit::Break(label), self.next_number());
        self.frame.open.push(Open { destination, exit, merge, model: None, number });
        self.begin(merge.site, &[])?;
        let outcome = body(self);
        let model = self.frame.open.last().and_then(|open| open.model.clone());
        let (value, onward) = match outcome {
            Ok(value) => (Ok(value), None),
            Err(Stop::Jump(to, value)) if to == destination => (Ok(value), None),
            // A jump that is the only way out is taken after the scope, and so stays unconditional.
            Err(Stop::Jump(to, value)) if model.is_none() => (Ok(value), Some(to)),
            Err(stop) => (Err(self.leave(stop, merge.site)?), None),
        };
        self.frame.open.pop();
        let state = value.map(|value| self.state(value, merge));
        let is_only_exit = model.is_none();
        let model = model.or(state.as_ref().ok().cloned());
        let operands = model.as_ref().map(Value::operands).unwrap_or_default();
        let chosen =
            if is_only_exit { is_after(watermark, &operands) } else { vec![true; operands.len()] };
        let types = self.types(&filtered(&operands, &chosen));
        let block = match state {
            Ok(state) => {
                let outputs =
                    self.conform((model.as_ref().unwrap_or(&state), Some(number)), &state, merge)?;
                self.end(Exit::Yield, &filtered(&outputs, &chosen), &types)
            }
            Err(block) => block,
        };
        self.ir.at = at;
        let results = self.ir.scope(label, block, &types);
        let state = substitute(&model.ok_or(Stop::End)?, |position| chosen[position], &results);
        let value = self.restore(&state, merge);
        match onward {
            Some(to) => Err(Stop::Jump(to, value)),
            None => Ok(value),
        }
    }

    /// Lowers a loop, which counts through `range` if it has one. The body is given the counter.
    pub(super) fn repeat(
        &mut self,
        target: TargetId,
        range: Option<[Operand; 3]>,
        merge: Merge<'a>,
        body: &dyn Fn(&mut Self, &[ir::Value]) -> Flow<Value>,
    ) -> Flow<Value> {
        self.check_not_folding(merge.site, "loop")?;
        let (at, label, number) = (self.ir.at, self.ir.label(), self.next_number());
        let start = self.foreseen(number, self.state(Value::unit(), merge));
        let operands = start.operands();
        let carried: Vec<_> = operands.iter().map(|&operand| self.emit(operand)).collect();
        let range = range.map(|range| range.map(|bound| self.emit(bound)));
        let counter = range.map(|[start, ..]| self.ir.ty(start));
        let types: Vec<_> = counter.into_iter().chain(self.types(&operands)).collect();

        let parameters = self.begin(merge.site, &types)?;
        let (counter, inside) = parameters.split_at(parameters.len() - carried.len());
        self.restore(&substitute(&start, |_| true, inside), merge);
        let (next, out) = (Destination::Continue(target), Destination::Break(target));
        let model = Some(start.clone());
        let again = Open { destination: next, exit: Exit::Continue(label), merge, model, number };
        // What leaves a counted loop is what it carries.
        let (model, last) = match range {
            Some(_) => (again.model.clone(), number),
            None => (None, self.next_number()),
        };
        let done = Open { destination: out, exit: Exit::Break(label), merge, model, number: last };
        self.frame.open.extend([again, done]);
        let block = match body(self, counter) {
            Err(stop) if !matches!(stop, Stop::Jump(to, _) if to == next) => {
                self.leave(stop, merge.site)?
            }
            _ => self.end_like(
                Exit::Yield,
                (&start, number),
                &self.state(Value::unit(), merge),
                merge,
            )?,
        };
        let model = self.frame.open.pop().and_then(|open| open.model);
        self.frame.open.pop();

        self.ir.at = at;
        let results = match range {
            Some(range) => self.ir.for_range(label, range, &carried, block),
            None => {
                let types = self.types(&model.as_ref().map(Value::operands).unwrap_or_default());
                self.ir.repeat(label, &carried, block, &types)
            }
        };
        let state = substitute(&model.ok_or(Stop::End)?, |_| true, &results);
        Ok(self.restore(&state, merge))
    }

    /// Lowers the body of a fold, which yields as many scalars as half of its parameters.
    pub(super) fn combiner(
        &mut self,
        site: Site,
        scalars: &[ir::Type],
        body: Combine<'a, '_>,
    ) -> Flow<ir::Block> {
        self.check_not_folding(site, "fold a tile")?;
        let parameters = self.begin(site, &[scalars, scalars].concat())?;
        let parameters: Vec<_> = parameters.into_iter().map(Operand::Ir).collect();
        let (first, second) = parameters.split_at(scalars.len());
        self.is_folding = true;
        let block = match body(self, first, second) {
            Ok(outputs) => self.end(Exit::Yield, &outputs, scalars),
            Err(stop) => self.leave(stop, site)?,
        };
        self.is_folding = false;
        Ok(block)
    }
}

/// `a`, with the payloads of `b` where it has a `None` that lacks one.
fn fuller(a: &Value, b: &Value) -> Value {
    match (a, b) {
        (Value::Group(kind, mine), Value::Group(other, theirs)) if kind == other => {
            let both = mine.iter().zip(&theirs[..]).map(|(a, b)| fuller(a, b));
            let longer = if mine.len() < theirs.len() { theirs } else { mine };
            let rest = &longer[mine.len().min(theirs.len())..];
            Value::group(*kind, both.chain(rest.iter().cloned()))
        }
        _ => a.clone(),
    }
}
