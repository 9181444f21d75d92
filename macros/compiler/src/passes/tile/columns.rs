//! Where each iteration of a loop loads the next column of a row-major matrix, such as a product's
//! scales, loads a vector's worth of columns at once in an outer loop. A copy costs as much for one
//! element of a row as for 16 bytes.
//!
//! 1. The loop runs to its end, and has one dot and no inner loop, so little overlap is lost.
//! 2. The load cannot fault, and its argument cannot change.
//! 3. Only its position on the last axis varies: that is one number, which each iteration raises
//!    by 1.

use std::ops::RangeInclusive;

use crate::analysis::Definitions;
use crate::ir::*;
use crate::layout::VECTOR_BYTES;

/// A shorter column takes the producer's warp two instructions at most, and a longer one would
/// crowd shared memory.
const ROWS: RangeInclusive<usize> = 128..=1024;

/// A load that meets the rules. Its column is `first + (counter >> shift)`.
#[derive(Clone, Copy)]
struct Column {
    argument: usize,
    first: Option<Value>,
    shift: u32,
}

/// The arguments that [`widen_columns`] takes to be row-major.
pub(crate) fn column_arguments(kernel: &Kernel) -> Vec<usize> {
    find(kernel).into_iter().map(|(_, column)| column.argument).collect()
}

pub(crate) fn widen_columns(kernel: &mut Kernel) {
    let mut columns = ValueMap::default();
    find(kernel).into_iter().for_each(|(tile, column)| _ = columns.insert(tile, column));
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            if matches!(op.kind, OpKind::For(_)) {
                nest(&mut op, &mut columns, values, &mut block.ops);
            }
            block.ops.push(op);
        }
    });
    // The rewriter takes a value that is older than a loop's counter to be invariant.
    kernel.body.refresh(values, &mut ValueMap::default());
}

fn find(kernel: &Kernel) -> Vec<(Value, Column)> {
    let (definitions, mut found) = (Definitions::new(&kernel.body, &kernel.values), Vec::new());
    kernel.body.walk(&mut |op| {
        let OpKind::For(_) = op.kind else { return };
        let (body, mut dots, mut inner) = (op.body(), 0, ValueMap::default());
        body.walk(&mut |op| dots += usize::from(op.is_dot()));
        if dots != 1 || !body.is_straight() || body.any(&mut |op| op.is_loop()) {
            return;
        }
        let made = body.ops.iter().flat_map(|op| &op.results);
        made.chain(&body.params).for_each(|&value| _ = inner.insert(value, ()));
        let column = |load: &Op| {
            Some((*load.results.first()?, column(load, op, kernel, &definitions, &inner)?))
        };
        found.extend(body.ops.iter().filter_map(column));
    });
    found
}

/// `inner` holds what the loop's body makes.
fn column(
    load: &Op,
    the_loop: &Op,
    kernel: &Kernel,
    definitions: &Definitions,
    inner: &ValueMap<()>,
) -> Option<Column> {
    let &Access { argument, action: Action::Load, is_checked: false, shape, .. } = load.access()?
    else {
        return None;
    };
    let position = load.place().0.last()?.position;
    let mut varying = load.operands.iter().filter(|&&operand| inner.contains(operand));
    let is_alone = varying.next() == Some(&position) && varying.next().is_none();
    let position = definitions.behind_views(position);
    if !ROWS.contains(&shape.elements())
        || !is_alone
        || kernel.values.is_tile(position)
        || kernel.arguments[argument].kind.is_writable()
    {
        return None;
    }

    let terms = |value: Value, map: ElementOp| {
        let op = definitions.op(value).filter(|op| op.kind == OpKind::Map(map))?;
        Some((op.operands[0], op.operands[1]))
    };
    let (first, counted) = match terms(position, ElementOp::Add) {
        Some((a, b)) if inner.contains(a) != inner.contains(b) => {
            if inner.contains(a) {
                (Some(b), a)
            } else {
                (Some(a), b)
            }
        }
        _ => (None, position),
    };
    let constant = |value: Value| kernel.values[value].interval.only();
    let (counter, shift) = match terms(counted, ElementOp::Shr) {
        Some((counter, by)) => (counter, constant(by).filter(|by| (0..32).contains(by))? as u32),
        None => (counted, 0),
    };
    (counter == the_loop.counter() && constant(the_loop.range().step) == Some(1 << shift))
        .then_some(Column { argument, first, shift })
}

/// Makes an outer loop of `the_loop`, if it has columns. Its new step is appended to `before`.
fn nest(
    the_loop: &mut Op,
    columns: &mut ValueMap<Column>,
    values: &mut Values,
    before: &mut Vec<Op>,
) {
    let results = the_loop.body().ops.iter().flat_map(|op| &op.results);
    let found: Vec<_> = results.filter_map(|&tile| Some((tile, *columns.get(tile)?))).collect();
    let Some(&(_, Column { shift, .. })) = found.first() else { return };
    let bytes = found.iter().map(|&(tile, _)| values.ty(tile).element.bytes());
    let count = (VECTOR_BYTES / bytes.fold(1, u32::max)) as usize;
    let (range, counter, at) = (the_loop.range(), the_loop.counter(), the_loop.at);
    let stride = OpKind::Constant((count as u64) << shift);
    let stride = values.append(before, stride, &[], Type::INDEX, at);

    let mut inner = the_loop.clone();
    let params: Vec<Value> = inner.body().params.iter().map(|&param| values.twin(param)).collect();
    let mut outer = Writer { values, ops: Vec::new(), at };
    let (group, shift) = (params[0], outer.index(OpKind::Constant(shift.into()), &[]));
    for op in std::mem::take(&mut inner.blocks[0].ops) {
        let Some(column) = op.results.first().and_then(|&tile| columns.remove(tile)) else {
            inner.blocks[0].ops.push(op);
            continue;
        };
        let counted = outer.map(ElementOp::Shr, group, shift);
        let first = column.first.map_or(counted, |first| outer.map(ElementOp::Add, first, counted));
        let table = outer.wide_load(&op, first, count);

        let ops = std::mem::take(&mut inner.blocks[0].ops);
        let mut body = Writer { values: outer.values, ops, at: op.at };
        let passed = body.map(ElementOp::Sub, counter, group);
        let picked = body.map(ElementOp::Shr, passed, shift);
        body.pick(table, picked, op.result());
        inner.blocks[0].ops = body.ops;
    }
    let left = outer.map(ElementOp::Sub, range.end, group);
    let length = outer.map(ElementOp::Min, left, stride);
    let end = outer.map(ElementOp::Add, group, length);
    inner.set_range(LoopRange { start: group, end, ..range });
    for (carried, &param) in params[1..].iter().enumerate() {
        inner.set_start(carried, param);
        inner.results[carried] = outer.values.twin(the_loop.results[carried]);
    }

    let outputs = inner.results.clone();
    outer.ops.push(inner);
    the_loop.kind = OpKind::For(outer.values.label());
    the_loop.set_range(LoopRange { step: stride, ..range });
    the_loop.blocks = vec![Block { params, outputs, ..Block::of(outer.ops) }];
}

struct Writer<'a> {
    values: &'a mut Values,
    ops: Vec<Op>,
    at: Location,
}

impl Writer<'_> {
    fn make(&mut self, kind: OpKind, operands: &[Value], ty: Type) -> Value {
        self.values.append(&mut self.ops, kind, operands, ty, self.at)
    }

    fn index(&mut self, kind: OpKind, operands: &[Value]) -> Value {
        self.make(kind, operands, Type::INDEX)
    }

    fn map(&mut self, op: ElementOp, a: Value, b: Value) -> Value {
        self.make(OpKind::Map(op), &[a, b], self.values.ty(a))
    }

    fn reshaped(&mut self, view: OpKind, value: Value, sides: &[usize]) -> Value {
        self.make(view, &[value], self.values.ty(value).with_shape(Shape::from_sides(sides)))
    }

    /// The `count` columns from `first`, of which `load` takes one.
    fn wide_load(&mut self, load: &Op, first: Value, count: usize) -> Value {
        let (ty, mut wide) = (self.values.ty(load.result()), load.clone());
        let sides = [ty.shape.elements(), count];
        let steps = Type::INDEX.with_shape(Shape::from_sides(&[1, count]));
        let steps = self.make(OpKind::Arange, &[], steps);
        let positions = self.map(ElementOp::Add, steps, first);
        let positions = self.reshaped(OpKind::Broadcast, positions, &sides);
        wide.set_last_position(positions);
        for operand in &mut wide.operands {
            if self.values.is_tile(*operand) && *operand != positions {
                let rows = self.reshaped(OpKind::Reshape, *operand, &[sides[0], 1]);
                *operand = self.reshaped(OpKind::Broadcast, rows, &sides);
            }
        }
        let table = self.values.add(ty.with_shape(Shape::from_sides(&sides)));
        if let OpKind::Place(access, bounds) = &mut wide.kind {
            access.shape = self.values.ty(table).shape;
            bounds.last_mut().into_iter().for_each(|last| *last = Bounds::Clip);
        }
        self.ops.push(Op { results: vec![table], ..wide });
        table
    }

    /// Makes `tile` of one column of `table`.
    fn pick(&mut self, table: Value, column: Value, tile: Value) {
        let (ty, rows) = (self.values.ty(table), self.values.ty(table).shape.side(0));
        let indices = self.reshaped(OpKind::Broadcast, column, &[rows, 1]);
        let ty = ty.with_shape(self.values.ty(indices).shape);
        let picked = self.make(OpKind::Gather { axis: 1 }, &[table, indices], ty);
        self.ops.push(Op::new(OpKind::Reshape, vec![picked], vec![tile], self.at));
    }
}
