//! Algebraic identities. Integer constants fold by their intervals, in the rewriter.

use super::rewriter::{Expression, Rewriter};
use crate::ir::ElementOp::*;
use crate::ir::*;
use crate::layout::BitMap;

impl Rewriter<'_> {
    /// A value that equals `expression` once broadcast; else it is put in its usual form.
    pub(super) fn fold(&mut self, expression: &mut Expression) -> Option<Value> {
        let Expression { kind, operands, ty } = expression;
        if kind.is_input() {
            return None;
        }
        if kind.is_pointwise() && !operands.is_empty() && *kind != OpKind::Broadcast {
            // Work on a repeated scalar is done once.
            operands.iter_mut().for_each(|operand| *operand = self.unrepeated(*operand));
            if !ty.shape.is_scalar()
                && !operands.iter().any(|&operand| self.values.is_tile(operand))
            {
                let scalar = Type::scalar(ty.element);
                return Some(if kind.is_view() {
                    operands[0]
                } else {
                    self.make(kind.clone(), operands, scalar)
                });
            }
        }
        match kind {
            OpKind::Map(op) => self.fold_map(*op, operands, ty.element),
            OpKind::Cast => self.fold_cast(operands[0], ty.element),
            OpKind::BitCast => match self.expression(operands[0]).as_deref() {
                _ if self.ty(operands[0]) == *ty => Some(operands[0]),
                Some(Expression { kind: bits @ OpKind::Constant(_), .. }) => {
                    Some(self.make(bits.clone(), &[], *ty))
                }
                _ => None,
            },
            OpKind::Gather { axis } => self.fold_gather(operands[0], operands[1], *axis),
            view if view.is_view() => self.fold_view(view, &mut operands[0], *ty),
            _ => None,
        }
    }

    /// Whether an operation that is no expression can be dropped.
    pub(super) fn fold_statement(&mut self, op: &Op) -> bool {
        match op.kind {
            OpKind::Assert(_) => self.constant(op.condition()) == Some(1),
            OpKind::Split => {
                let joined = self.expression(op.source()).filter(|pair| pair.kind == OpKind::Join);
                let Some(joined) = joined else { return false };
                op.results
                    .iter()
                    .zip(&joined.operands)
                    .for_each(|(&old, &new)| self.replace(old, new));
                true
            }
            _ => false,
        }
    }

    /// The scalar that fills a tile, or else the tile.
    pub(super) fn unrepeated(&self, value: Value) -> Value {
        match self.expression(value) {
            Some(source)
                if source.kind == OpKind::Broadcast && !self.values.is_tile(source.operands[0]) =>
            {
                source.operands[0]
            }
            _ => value,
        }
    }

    /// The smaller value that a broadcast repeats, or else the tile.
    pub(super) fn unbroadcast(&self, tile: Value) -> Value {
        let source = self.expression(tile).filter(|source| source.kind == OpKind::Broadcast);
        source.map_or(tile, |source| source.operands[0])
    }

    fn float(&self, value: Value) -> Option<f64> {
        let expression = self.expression(value)?;
        expression.kind.float(expression.ty.element)
    }

    /// A float constant, where its bits need no rounding to a narrow type.
    pub(super) fn make_float(&mut self, element: Element, number: f64) -> Option<Value> {
        let bits = match element {
            Element::F64 => number.to_bits(),
            Element::F32 => (number as f32).to_bits().into(),
            Element::F16 if number.is_infinite() => 0x7c00 | number.to_bits() >> 63 << 15,
            Element::BF16 if number.is_infinite() => 0x7f80 | number.to_bits() >> 63 << 15,
            _ if number.to_bits() == 0 => 0,
            _ => return None,
        };
        Some(self.make(OpKind::Constant(bits), &[], Type::scalar(element)))
    }

    fn fold_cast(&mut self, value: Value, to: Element) -> Option<Value> {
        let from = self.ty(value).element;
        if from == to {
            return Some(value);
        }
        // Integers of 24 significant bits are exact in every float on the way.
        let is_exact = |number: &i128| *number as f32 as i128 == *number;
        let integer = self.constant(value).filter(|number| !to.is_int() && is_exact(number));
        if let Some(number) = self.float(value).or(integer.map(|number| number as f64)) {
            return self.make_float(to, number);
        }
        let inner = self.expression(value).filter(|inner| inner.kind == OpKind::Cast)?.operands[0];
        let is_lossless = from.is_int()
            && self.ty(inner).element.is_int()
            && self.interval(inner).is_within(Interval::of(from));
        is_lossless.then(|| self.cast(inner, to))
    }

    fn fold_map(
        &mut self,
        op: ElementOp,
        operands: &mut [Value],
        element: Element,
    ) -> Option<Value> {
        // Tiles go first and constants last.
        let rank = |value| {
            (
                !self.values.is_tile(value),
                self.constant(value).is_some() || self.float(value).is_some(),
            )
        };
        if op.is_commutative() && rank(operands[0]) > rank(operands[1]) {
            operands.swap(0, 1);
        }
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Select if operands[1] == b => Some(b),
            Select => self.constant(a).map(|taken| if taken == 1 { operands[1] } else { b }),
            Not | Neg
                if let Some(inner) =
                    self.expression(a).filter(|inner| inner.kind == OpKind::Map(op)) =>
            {
                Some(inner.operands[0])
            }
            _ if self.ty(a).element.is_float() => self.fold_float(op, a, b, element),
            _ => self.fold_integer(op, a, b, element),
        }
    }

    fn fold_float(&mut self, op: ElementOp, a: Value, b: Value, element: Element) -> Option<Value> {
        let right = self.float(b)?;
        // `f64` has enough bits that rounding to it and then to `f32` is rounding once.
        let number = match (op, self.float(a)) {
            (Add, Some(left)) => left + right,
            (Sub, Some(left)) => left - right,
            (Mul, Some(left)) => left * right,
            (Div, Some(left)) => left / right,
            (Neg, _) => -right,
            (Mul | Div, _) if right == 1.0 => return Some(a),
            _ => return None,
        };
        self.make_float(element, number)
    }

    fn fold_integer(
        &mut self,
        op: ElementOp,
        a: Value,
        b: Value,
        element: Element,
    ) -> Option<Value> {
        let (left, right) = (self.interval(a), self.interval(b));
        let ones = element.wrap(-1);
        let power = right.only().filter(|&n| n > 0 && n & (n - 1) == 0 && left.min >= 0);
        Some(match (op, right.only()) {
            (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | Div, Some(1)) => a,
            (Mul | And, Some(0)) => b,
            (And, Some(mask)) if mask == ones => a,
            (Or, Some(mask)) if mask == ones => b,
            (And | Or | Min | Max, _) if a == b => a,
            (Sub | Xor | Ne | Lt | Gt, _) if a == b => self.int(element, 0),
            (Min, _) if left.max <= right.min => a,
            (Max, _) if left.min >= right.max => a,
            (Min, _) if right.max <= left.min => b,
            (Max, _) if right.min >= left.max => b,
            (Div | Rem, _)
                if right.only().is_none()
                    && !self.values.is_tile(a)
                    && !self.values.is_tile(b)
                    && element == Element::U64
                    && left.max < u32::MAX.into() =>
            {
                // Any divisor above the dividend does as well as another, and 32 bits are far
                // quicker.
                let divisor = self.map_int(Min, b, u32::MAX.into());
                let narrow = [a, divisor].map(|operand| self.cast(operand, Element::U32));
                let result = self.map(op, &narrow);
                self.cast(result, element)
            }
            (Div | DivEuclid, _) => self.map_int(Shr, a, power?.ilog2().into()),
            (Rem | RemEuclid, _) => self.map_int(And, a, power? - 1),
            _ => return None,
        })
    }

    fn fold_view(&mut self, view: &mut OpKind, operand: &mut Value, ty: Type) -> Option<Value> {
        if let Some(inner) = self.expression(*operand) {
            match (&mut *view, &inner.kind) {
                (OpKind::Permute(outer), OpKind::Permute(first)) => {
                    outer.iter_mut().for_each(|axis| *axis = first[*axis])
                }
                (outer, first) if outer == first => {}
                _ => return self.fold_still_view(view, *operand, ty),
            }
            *operand = inner.operands[0];
        }
        self.fold_still_view(view, *operand, ty)
    }

    /// A view that moves nothing.
    fn fold_still_view(&self, view: &OpKind, operand: Value, ty: Type) -> Option<Value> {
        let is_still = || view.view_map(ty.shape, ty.shape).is_identity(ty.shape.bits());
        (self.ty(operand) == ty && is_still()).then_some(operand)
    }

    /// A gather by `coordinate ^ constant` is a butterfly, which needs no table in memory.
    fn fold_gather(&mut self, tile: Value, indices: Value, axis: usize) -> Option<Value> {
        let ty = Some(self.ty(tile)).filter(|ty| !ty.shape.is_odd())?;
        let (coordinate, flip) = self.flipped_coordinate(indices)?;
        let bits = ty.shape.axis_bits(axis);
        let fits = self.ty(indices).shape == ty.shape && flip >> bits.len() == 0;
        let butterfly = OpKind::Butterfly { flip: (flip as u32) << bits.start };
        (fits && coordinate.0.into_iter().eq(bits)).then(|| self.make(butterfly, &[tile], ty))
    }

    /// If `value` is a view of `arange`, XORed with a constant: where its bits are, and the
    /// constant.
    fn flipped_coordinate(&self, value: Value) -> Option<(BitMap, i128)> {
        let Expression { kind, operands, ty } = &*self.expression(value)?;
        if *kind == OpKind::Arange {
            return Some((BitMap::identity(ty.shape.bits()), 0));
        }
        let (map, flip) = self.flipped_coordinate(*operands.first()?)?;
        match kind {
            OpKind::Map(Xor) => Some((map, flip ^ self.constant(operands[1])?)),
            view if view.is_view() => {
                Some((map.then(&view.view_map(self.ty(operands[0]).shape, ty.shape)), flip))
            }
            _ => None,
        }
    }
}
