//! Which operation makes each value, and which values are rematerialised, so need no registers.

use crate::ir::{Block, Op, OpKind, Value, ValueMap, Values};
use crate::layout::BitMap;

/// The most operations that are repeated at each use of a value rather than held in registers.
const MAX_FORMULA: u32 = 48;

pub(crate) struct Definitions<'a> {
    pub(crate) values: &'a Values,
    ops: ValueMap<&'a Op>,
    formula_sizes: ValueMap<u32>,
    broadcast_sizes: ValueMap<u32>,
}

impl<'a> Definitions<'a> {
    pub(crate) fn new(body: &'a Block, values: &'a Values) -> Self {
        let (ops, (formula_sizes, broadcast_sizes)) =
            (ValueMap::for_all(values), Default::default());
        let mut definitions = Self { values, ops, formula_sizes, broadcast_sizes };
        body.walk(&mut |op| {
            for &result in &op.results {
                definitions.ops.insert(result, op);
            }
            if let Some(size) = definitions.formula_size(op) {
                definitions.formula_sizes.insert(op.result(), size);
            } else if let Some(size) = definitions.broadcast_size(op) {
                definitions.broadcast_sizes.insert(op.result(), size);
            }
        });
        definitions
    }

    fn formula_size(&self, op: &Op) -> Option<u32> {
        // A rare path is a branch, and so no expression.
        if !op.kind.is_pointwise() || !self.values.is_tile(op.result()) || op.is_rare_select() {
            return None;
        }
        let mut size = u32::from(!op.kind.is_view());
        for &operand in &op.operands {
            if self.values.is_tile(operand) {
                size += self.formula_sizes.get(operand)?;
            }
        }
        // Float maths is too dear to repeat, as is a division by anything but a constant.
        let is_float = |&value: &Value| self.values.ty(value).element.is_float();
        let is_dear = matches!(op.kind, OpKind::Map(map) if op.operands.iter().all(is_float)
            || map.divides() && self.values[op.operands[1]].interval.only().is_none());
        (size <= MAX_FORMULA && !is_dear).then_some(size)
    }

    fn broadcast_size(&self, op: &Op) -> Option<u32> {
        let is_cheap =
            op.kind == OpKind::Cast || matches!(op.kind, OpKind::Map(map) if !map.divides());
        let is_whole = |&value: &Value| self.values.ty(value).element.is_int_or_bool();
        if !is_cheap
            || !self.values.is_tile(op.result())
            || !op.operands.iter().chain(&op.results).all(is_whole)
        {
            return None;
        }
        let mut size = 1;
        for &operand in op.operands.iter().filter(|&&operand| self.values.is_tile(operand)) {
            let source = self.behind_views(operand);
            let known = self.formula_sizes.get(source).or(self.broadcast_sizes.get(source));
            size += known.copied().or(self.is_repeated(operand).then_some(0))?;
        }
        (size <= MAX_FORMULA).then_some(size)
    }

    /// The value behind any views.
    pub(crate) fn behind_views(&self, value: Value) -> Value {
        let view = self.op(value).filter(|op| op.kind.is_view());
        view.map_or(value, |view| self.behind_views(view.source()))
    }

    /// Whether it is a view that repeats a smaller tile.
    pub(crate) fn is_repeated(&self, value: Value) -> bool {
        let bits = |value: Value| self.values.ty(value).shape.bits();
        bits(self.behind_views(value)) < bits(value)
    }

    /// The operation of a *broadcast formula*: integer maths on formulas and on broadcasts of
    /// smaller tiles, such as the addresses of gathered rows. Only those tiles take registers, or
    /// change layout.
    pub(crate) fn broadcast_formula(&self, value: Value) -> Option<&'a Op> {
        self.op(value).filter(|_| self.broadcast_sizes.contains(value))
    }

    /// Whether it is a formula of either kind, and so is computed afresh wherever it is read.
    pub(crate) fn is_rematerialised(&self, value: Value) -> bool {
        self.is_formula(value) || self.broadcast_sizes.contains(value)
    }

    /// `None` for a block's parameter.
    pub(crate) fn op(&self, value: Value) -> Option<&'a Op> {
        self.ops.get(value).copied()
    }

    /// Whether it is a *formula*: any thread can work out any element, from its number and from
    /// scalars.
    pub(crate) fn is_formula(&self, value: Value) -> bool {
        !self.values.is_tile(value) || self.formula_sizes.contains(value)
    }

    /// The value behind any views, and where its bits are in `value`.
    pub(crate) fn root(&self, value: Value) -> (Value, BitMap) {
        let shape = self.values.ty(value).shape;
        match self.op(value) {
            Some(op) if op.kind.is_view() => {
                let (root, map) = self.root(op.source());
                (root, map.then(&op.kind.view_map(self.values.ty(op.source()).shape, shape)))
            }
            _ => (value, BitMap::identity(shape.bits())),
        }
    }

    /// Whether a mask is the constant `true`.
    pub(crate) fn is_true(&self, mask: Value) -> bool {
        self.op(self.behind_views(mask)).is_some_and(|op| op.kind == OpKind::Constant(1))
    }

    /// Whether every bit of every element is zero.
    pub(crate) fn is_zero(&self, value: Value) -> bool {
        self.op(self.behind_views(value)).is_some_and(|op| op.kind == OpKind::Constant(0))
    }
}
