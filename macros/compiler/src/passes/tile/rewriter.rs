//! Rebuilds a kernel one operation at a time, folding and merging as it goes.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

use crate::ir::*;

const PROGRAM_IDS: Interval = Interval { min: 0, max: i32::MAX as i128 - 1 };

/// A pure operation with one result.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Expression {
    pub(super) kind: OpKind,
    pub(super) operands: Vec<Value>,
    pub(super) ty: Type,
}

pub(super) struct Rewriter<'a> {
    pub(super) values: &'a mut Values,
    /// The location given to new operations.
    pub(super) at: Location,
    /// The enclosing counted loops, innermost last.
    pub(super) counters: Vec<Counter>,
    ops: Vec<Op>,
    replaced: ValueMap<Value>,
    /// The trailing zeros of the scalar indices that are known to have some.
    zeros: ValueMap<u32>,
    expressions: ValueMap<Rc<Expression>>,
    available: HashMap<Rc<Expression>, Value, BuildHasherDefault<WordHasher>>,
    /// The keys of `available` in the order made, so that a block's can be forgotten at its end.
    made: Vec<Rc<Expression>>,
}

/// An enclosing counted loop.
pub(super) struct Counter {
    pub(super) label: Label,
    pub(super) value: Value,
    pub(super) step: Value,
}

impl Counter {
    /// Whether `value` is sure to be the same on every iteration. Values are numbered as made.
    pub(super) fn precedes(&self, rewriter: &Rewriter, value: Value) -> bool {
        value < self.value || rewriter.constant(value).is_some()
    }
}

/// What a pass does with each operation, whose operands and blocks are rewritten already.
pub(super) type Visit<'v> = dyn FnMut(&mut Rewriter, Op) + 'v;

pub(super) fn rewrite(kernel: &mut Kernel, visit: &mut Visit) {
    let mut rewriter = Rewriter {
        values: &mut kernel.values,
        at: Location(0),
        counters: Vec::new(),
        ops: Vec::new(),
        replaced: ValueMap::default(),
        zeros: ValueMap::default(),
        expressions: ValueMap::default(),
        available: HashMap::default(),
        made: Vec::new(),
    };
    rewriter.block(&mut kernel.body, visit);
}

impl Rewriter<'_> {
    fn block(&mut self, block: &mut Block, visit: &mut Visit) {
        let (outer, made) = (std::mem::take(&mut self.ops), self.made.len());
        self.splice(block, visit);
        block.ops = std::mem::replace(&mut self.ops, outer);
        for expression in self.made.drain(made..) {
            self.available.remove(&expression);
        }
    }

    /// Moves a block's operations to the current block, and leaves it with its exit.
    fn splice(&mut self, block: &mut Block, visit: &mut Visit) {
        for mut op in std::mem::take(&mut block.ops) {
            self.replaced.resolve_all(&mut op.operands);
            if let Some(only) = self.only_path(&op) {
                let only = &mut op.blocks[only];
                self.splice(only, visit);
                if only.exit != Exit::Yield {
                    (block.exit, block.outputs) = (only.exit, std::mem::take(&mut only.outputs));
                    return;
                }
                op.results
                    .iter()
                    .zip(&only.outputs)
                    .for_each(|(&old, &new)| self.replace(old, new));
                continue;
            }
            self.nested_blocks(&mut op, visit);
            self.at = op.at;
            visit(self, op);
        }
        self.replaced.resolve_all(&mut block.outputs);
    }

    /// The block that a control operation always runs, once and to its end.
    fn only_path(&self, op: &Op) -> Option<usize> {
        match op.kind {
            OpKind::If => self.constant(op.condition()).map(|taken| usize::from(taken == 0)),
            OpKind::Scope(label) => {
                (!op.body().any_exit(|exit| exit == Exit::Break(label))).then_some(0)
            }
            _ => None,
        }
    }

    fn nested_blocks(&mut self, op: &mut Op, visit: &mut Visit) {
        let depth = self.counters.len();
        if let OpKind::For(label) = op.kind {
            let (value, first) = (op.counter(), self.interval(op.range().start).min);
            let last = self.interval(op.range().end).max - 1;
            self.values[value].interval = Interval::new(first, last.max(first));
            let zeros = self.zeros(op.range().start).min(self.zeros(op.range().step));
            self.zeros.insert(value, zeros);
            self.counters.push(Counter { label, value, step: op.range().step });
        }
        op.blocks.iter_mut().for_each(|block| self.block(block, visit));
        self.counters.truncate(depth);
        if op.kind == OpKind::If {
            for (i, &result) in op.results.iter().enumerate() {
                let yielding = op.blocks.iter().filter(|arm| arm.exit == Exit::Yield);
                let union =
                    yielding.map(|arm| self.interval(arm.outputs[i])).reduce(Interval::union);
                self.values[result].interval = union.unwrap_or(self.interval(result));
            }
        }
    }

    /// Later uses of `old` become uses of `new`.
    pub(super) fn replace(&mut self, old: Value, new: Value) {
        self.values.pass_name(old, new);
        self.replaced.insert(old, new);
    }

    /// What stands for a value of the original kernel.
    pub(super) fn current(&self, value: Value) -> Value {
        self.replaced.resolve(value)
    }

    /// Keeps an operation, or finds what can stand for it.
    pub(super) fn keep(&mut self, op: Op) {
        match op.results[..] {
            [_, ..] if !op.is_pure() && self.scalarise(&op) => {}
            [result] if op.is_pure() => {
                let expression =
                    Expression { kind: op.kind, operands: op.operands, ty: self.ty(result) };
                let value = self.evaluate(expression, Some(result));
                if value != result {
                    self.replace(result, value);
                }
            }
            [result] if let (OpKind::Reduce { .. }, Some(combiner)) = (&op.kind, op.combiner()) => {
                let operands = vec![op.source(), self.int(Element::U32, combiner as i128)];
                let key =
                    Rc::new(Expression { kind: op.kind.clone(), operands, ty: self.ty(result) });
                if let Some(&equal) = self.available.get(&key) {
                    return self.replace(result, equal);
                }
                self.available.insert(key.clone(), result);
                self.made.push(key);
                self.ops.push(op);
            }
            _ => {
                if !self.fold_statement(&op) {
                    self.ops.push(op);
                }
            }
        }
    }

    pub(super) fn make(&mut self, kind: OpKind, operands: &[Value], ty: Type) -> Value {
        self.evaluate(Expression { kind, operands: operands.to_vec(), ty }, None)
    }

    fn evaluate(&mut self, mut expression: Expression, reused: Option<Value>) -> Value {
        if let Some(folded) = self.fold(&mut expression) {
            return self.broadcast(folded, expression.ty.shape);
        }
        if let Some(&value) = self.available.get(&expression) {
            return value;
        }
        let interval = self.infer_interval(&expression);
        if let (Some(number), false) =
            (interval.only(), matches!(expression.kind, OpKind::Constant(_) | OpKind::Broadcast))
        {
            let scalar = self.int(expression.ty.element, number);
            return self.broadcast(scalar, expression.ty.shape);
        }
        let value = reused.unwrap_or_else(|| self.values.add(expression.ty));
        self.values[value].interval = interval;
        if let zeros @ 1.. = self.infer_zeros(&expression) {
            self.zeros.insert(value, zeros);
        }
        self.ops.push(Op::new(
            expression.kind.clone(),
            expression.operands.clone(),
            vec![value],
            self.at,
        ));
        let expression = Rc::new(expression);
        self.expressions.insert(value, expression.clone());
        self.available.insert(expression.clone(), value);
        self.made.push(expression);
        value
    }

    fn infer_zeros(&self, Expression { kind, operands, ty }: &Expression) -> u32 {
        use ElementOp::{Add, Mul, Sub};
        match (kind, &operands[..]) {
            _ if *ty != Type::INDEX => 0,
            (OpKind::Constant(bits), _) => bits.trailing_zeros(),
            (OpKind::Between, _) => self.zeros(operands[0]),
            (OpKind::Map(Add | Sub), &[a, b]) => self.zeros(a).min(self.zeros(b)),
            (OpKind::Map(Mul), &[a, b]) => (self.zeros(a) + self.zeros(b)).min(64),
            _ => 0,
        }
    }

    /// The trailing zeros of a scalar index.
    pub(super) fn zeros(&self, value: Value) -> u32 {
        self.zeros.get(value).copied().unwrap_or(0)
    }

    fn infer_interval(&self, Expression { kind, operands, ty }: &Expression) -> Interval {
        let all = Interval::of(ty.element);
        if !ty.element.is_int_or_bool()
            || !operands.iter().all(|&value| self.ty(value).element.is_int_or_bool())
        {
            return all;
        }
        let interval = match kind {
            OpKind::Constant(bits) => Interval::exactly((*bits).into()),
            OpKind::Dim { .. } => Interval::new(0, MAX_DIM.into()),
            OpKind::ProgramId(_) => PROGRAM_IDS,
            OpKind::Map(ElementOp::Sub) if self.is_reversed_id(operands) => PROGRAM_IDS,
            OpKind::NumPrograms(_) => Interval::new(1, i32::MAX.into()),
            OpKind::Arange => Interval::new(0, ty.shape.elements() as i128 - 1),
            OpKind::Between => {
                let least = self.interval(operands[1]).min;
                Interval::new(least, self.interval(operands[2]).max.max(least))
            }
            OpKind::Cast if ty.element == Element::Bool => all,
            OpKind::Cast | OpKind::Gather { .. } | OpKind::Butterfly { .. } => {
                self.interval(operands[0])
            }
            view if view.is_view() => self.interval(operands[0]),
            OpKind::Map(op) => {
                let intervals: Vec<Interval> =
                    operands.iter().map(|&value| self.interval(value)).collect();
                Interval::apply(*op, &intervals, self.ty(operands[0]).element).unwrap_or(all)
            }
            _ => all,
        };
        interval.wrapped(ty.element)
    }

    /// Whether a difference is `num_programs(axis) - 1 - program_id(axis)`, in either order. The
    /// intervals of its parts cannot show that it does not wrap.
    fn is_reversed_id(&self, operands: &[Value]) -> bool {
        let is_difference = |inner: &Rc<Expression>| inner.kind == OpKind::Map(ElementOp::Sub);
        let Some(inner) = self.expression(operands[0]).filter(is_difference) else { return false };
        let kind = |value| self.expressions.get(value).map(|expression| &expression.kind);
        let Some(&OpKind::NumPrograms(axis)) = kind(inner.operands[0]) else { return false };
        let are_one_and_id =
            |one, id| self.constant(one) == Some(1) && kind(id) == Some(&OpKind::ProgramId(axis));
        are_one_and_id(inner.operands[1], operands[1])
            || are_one_and_id(operands[1], inner.operands[1])
    }

    pub(super) fn expression(&self, value: Value) -> Option<Rc<Expression>> {
        self.expressions.get(value).cloned()
    }

    pub(super) fn ty(&self, value: Value) -> Type {
        self.values.ty(value)
    }

    pub(super) fn interval(&self, value: Value) -> Interval {
        self.values[value].interval
    }

    /// The value of an integer or `bool` that is always the same.
    pub(super) fn constant(&self, value: Value) -> Option<i128> {
        self.interval(value).only()
    }

    pub(super) fn int(&mut self, element: Element, number: i128) -> Value {
        self.make(OpKind::constant(element, number), &[], Type::scalar(element))
    }

    pub(super) fn map(&mut self, op: ElementOp, operands: &[Value]) -> Value {
        let subject = self.ty(operands[op.subject_operand()]).element;
        let tile = operands.iter().find(|&&operand| self.values.is_tile(operand));
        let shape = tile.map_or(Shape::SCALAR, |&tile| self.ty(tile).shape);
        self.make(OpKind::Map(op), operands, Type { element: op.result(subject), shape })
    }

    /// `value op number`.
    pub(super) fn map_int(&mut self, op: ElementOp, value: Value, number: i128) -> Value {
        let number = self.int(self.ty(value).element, number);
        self.map(op, &[value, number])
    }

    pub(super) fn cast(&mut self, value: Value, element: Element) -> Value {
        self.make(OpKind::Cast, &[value], self.ty(value).with_element(element))
    }

    pub(super) fn broadcast(&mut self, value: Value, shape: Shape) -> Value {
        let ty = self.ty(value);
        if ty.shape == shape {
            value
        } else {
            self.make(OpKind::Broadcast, &[value], ty.with_shape(shape))
        }
    }
}

impl std::hash::Hash for Expression {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(&self.kind).hash(state);
        if let OpKind::Constant(bits) = self.kind {
            state.write_u64(bits);
        }
        self.operands.iter().for_each(|operand| state.write_u64(operand.index() as u64));
    }
}

/// The standard hasher would take most of a pass's time in an unoptimised build.
#[derive(Default)]
struct WordHasher(u64);

impl Hasher for WordHasher {
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_isize(&mut self, word: isize) {
        self.write_u64(word as u64);
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
}
