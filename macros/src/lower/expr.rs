//! Values, operators, assignments and effects.

use tile_kernel_compiler::ir::{Element, ElementOp, Fault, Piece};

use super::flow::{Destination, Flow, Merge, Stop};
use super::value::{Kind, Operand, Value};
use super::{Lowerer, constant};
use crate::limits::{INLINED_DEPTH, TOO_DEEP, UNROLLED_SIZE};
use crate::tree::*;

impl<'a> Lowerer<'a> {
    /// Leaves the location as it found it, so that an operation follows its operands.
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Flow<Value> {
        if self.is_folding && self.frame.checked.ty(expr).is_tile() {
            self.check_not_folding(expr.site, "use a tile")?;
        }
        let outer = self.ir.at;
        self.size += 1;
        self.locate(expr);
        let value = self.deeper(expr.site, |this| this.dispatch(expr));
        self.ir.at = outer;
        value
    }

    pub(super) fn deeper(
        &mut self,
        site: Site,
        lower: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        self.depth += 1;
        if self.depth > INLINED_DEPTH {
            refuse!(site.narrowed(), "with its helpers inlined, {TOO_DEEP}");
        }
        let value = lower(self);
        self.depth -= 1;
        value
    }

    /// Only unrolling and inlining make a variant larger than its source.
    pub(super) fn check_size(&self, site: Site) -> Flow<()> {
        if self.size > UNROLLED_SIZE {
            refuse!(
                site.narrowed(),
                "unrolling and inlining take this kernel past {UNROLLED_SIZE} expressions; use an \
                 ordinary loop"
            );
        }
        Ok(())
    }

    pub(super) fn operand(&mut self, expr: &'a Expr) -> Flow<Operand> {
        Ok(self.expr(expr)?.operand())
    }

    pub(super) fn exprs(&mut self, exprs: &'a [Expr]) -> Flow<Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            values.push(self.expr(expr)?);
        }
        Ok(values)
    }

    fn dispatch(&mut self, expr: &'a Expr) -> Flow<Value> {
        let site = expr.site;
        match &expr.kind {
            ExprKind::Literal(literal, _) => Ok(self.literal(expr, literal).into()),
            &ExprKind::Associated(element, constant) => {
                Ok(self.associated(expr, element, constant))
            }
            &ExprKind::Mathematical(ty, _, value) => Ok(self.ir.float(ty.element(), value).into()),
            &ExprKind::Local(id) => self.variable(site, id),
            ExprKind::Tuple(items) | ExprKind::Array(items) => {
                self.exprs(items).map(|items| Value::group(Kind::List, items))
            }
            ExprKind::Repeat(item, len) => self.repeated(item, *len),
            ExprKind::Option(payload) => self.option(expr, payload.as_deref()),
            ExprKind::Record(literal) => self.record_literal(expr, literal),
            ExprKind::Field(base, member) => {
                let position = self.frame.checked.ty(base).position(member).unwrap_or(0);
                self.expr(base).map(|base| base.items()[position].clone())
            }
            ExprKind::Index(base, index) => self.index(site, base, index),
            ExprKind::Borrow { view: inner, .. } | ExprKind::Lend { place: inner, .. } => {
                self.expr(inner)
            }
            ExprKind::Map(op, operands) => self.operator(site, *op, operands),
            ExprKind::Lazy(op, operands, assigned) => {
                self.lazy(*op, operands, Merge { site, assigned })
            }
            ExprKind::As(value, _) => self
                .operand(value)
                .map(|value| self.cast(value, self.frame.element_of(expr)).into()),
            ExprKind::Builtin { function, arguments, .. } => {
                self.builtin(expr, *function, arguments)
            }
            ExprKind::Method(call) => self.method(expr, call),
            ExprKind::Slice(slice) if self.frame.checked.ty(expr).is_tile() => {
                self.tile_slice(site, slice)
            }
            ExprKind::Slice(slice) => self.slice(slice),
            ExprKind::Fold(fold) => self.fold(fold),
            ExprKind::Ptx(ptx) => self.ptx(expr, ptx),
            ExprKind::Call(call) => self.call(expr, call),
            &ExprKind::Closure(id) => Ok(self.closure(id)),
            ExprKind::Invoke(closure, arguments) => self.invoke(site, closure, arguments),
            ExprKind::Assign { target, op, value } => self.assign(site, target, *op, value),
            ExprKind::Block(block) => self.block(site, block),
            ExprKind::If { condition, arms, assigned } => {
                self.if_else(condition, arms, Merge { site, assigned })
            }
            ExprKind::Match { subject, arms, assigned } => self
                .expr(subject)
                .and_then(|subject| self.arms(&subject, arms, Merge { site, assigned })),
            ExprKind::Loop { target, body, assigned } => {
                self.repeat(*target, None, Merge { site, assigned }, &|this, _| this.expr(body))
            }
            ExprKind::For(repeat) => self.for_loop(expr, repeat),
            ExprKind::Break(target, value) => {
                let value = value.as_ref().map_or(Ok(Value::unit()), |value| self.expr(value));
                value.and_then(|value| Err(Stop::Jump(Destination::Break(*target), value)))
            }
            &ExprKind::Continue(target) => {
                Err(Stop::Jump(Destination::Continue(target), Value::unit()))
            }
            ExprKind::Assert { condition, message, at_compile_time } => {
                self.assertion(site, condition.as_deref(), message, *at_compile_time)
            }
            ExprKind::Print(pieces, values) => self.print(site, pieces, values),
        }
    }

    pub(super) fn variable(&self, site: Site, id: LocalId) -> Flow<Value> {
        match &self.frame.locals[id] {
            Value::Group(Kind::Deferred, items) if items.is_empty() => {
                refuse!(site, "{}", self.frame.checked.function.locals[id].unassigned())
            }
            Value::Group(Kind::Deferred, items) => Ok(items[0].clone()),
            value => Ok(value.clone()),
        }
    }

    fn literal(&mut self, expr: &Expr, literal: &Literal) -> Operand {
        let element = self.frame.element_of(expr);
        match *literal {
            Literal::Bool(value) => Operand::bool(value),
            Literal::Int(value) => {
                let wide = if value < 0 { Element::I64 } else { Element::U64 };
                self.cast(Operand::Constant(wide, value), element)
            }
            Literal::Float(single, double) => {
                let is_single = self.frame.checked.element(expr) == Elem::sized(Element::F32);
                Operand::Ir(self.ir.float(element, if is_single { single.into() } else { double }))
            }
        }
    }

    fn associated(&mut self, expr: &Expr, owner: Elem, constant: Associated) -> Value {
        if constant.is_count() {
            return constant::count(self.frame.element(owner), constant).into();
        }
        let element = self.frame.element_of(expr);
        if element.is_int_or_bool() {
            return constant::of_integer(element, constant).into();
        }
        self.ir.float(element, constant::of_float(element, constant)).into()
    }

    pub(super) fn zero(&mut self, element: Element) -> Operand {
        let zero = Operand::Constant(element, 0);
        if element.is_int_or_bool() { zero } else { Operand::Ir(self.emit(zero)) }
    }

    fn repeated(&mut self, item: &'a Expr, len: Count) -> Flow<Value> {
        let (item, len) = (self.expr(item)?, self.frame.count(len));
        self.size += len;
        Ok(Value::group(Kind::List, vec![item; len]))
    }

    fn option(&mut self, expr: &Expr, payload: Option<&'a Expr>) -> Flow<Value> {
        let is_some = Operand::bool(payload.is_some()).into();
        let payload = match payload {
            Some(payload) => Some(self.expr(payload)?),
            None => self.frame.checked.ty(expr).parts().first().and_then(|ty| self.zeroed(ty)),
        };
        Ok(Value::group(Kind::Option, std::iter::once(is_some).chain(payload)))
    }

    fn index(&mut self, site: Site, base: &'a Expr, written: &'a Expr) -> Flow<Value> {
        let (base, index) = (self.expr(base)?, self.expr(written)?);
        if let Value::Group(Kind::List, items) = &base {
            return Ok(items[Self::item_position(written.site, &index, items.len())?].clone());
        } else if let Value::One(tile) = base {
            return self.tile_element(site, tile, written, &index);
        }
        let place = self.at(site, &base, &index)?;
        self.access(site, Method::Load, &place, &[])
    }

    pub(super) fn item_position(site: Site, index: &Value, len: usize) -> Flow<usize> {
        match index.operand() {
            Operand::Constant(_, index) if index < len as i128 => Ok(index as usize),
            Operand::Constant(_, index) => {
                refuse!(site, "this index is {index}, but the array ends before {len}")
            }
            Operand::Ir(_) => refuse!(
                site,
                "an array's index must be known at compile time; put `#[unroll]` on the loop, or use `match`"
            ),
        }
    }

    fn operator(&mut self, site: Site, op: ElementOp, written: &'a [Expr]) -> Flow<Value> {
        let mut operands = [Operand::FALSE; 3];
        for (operand, written) in operands.iter_mut().zip(written) {
            *operand = self.operand(written)?;
        }
        self.apply(site, op, &mut operands[..written.len()]).map(Value::One)
    }

    fn apply(&mut self, site: Site, op: ElementOp, operands: &mut [Operand]) -> Flow<Operand> {
        self.common_shape(site.narrowed(), operands)?;
        if matches!(op, ElementOp::Shl | ElementOp::Shr) {
            operands[1] = self.cast(operands[1], self.ty(operands[0]).element);
        }
        if peers(op).any(|position| self.ty(operands[position]).element == Element::I64) {
            for position in peers(op) {
                operands[position] = self.cast(operands[position], Element::I64);
            }
        }
        Ok(self.map(op, operands))
    }

    fn lazy(&mut self, op: ElementOp, [left, right]: &'a [Expr; 2], merge: Merge) -> Flow<Value> {
        let left = self.operand(left)?;
        if matches!(left, Operand::Ir(_)) && is_harmless(right) {
            let right = self.operand(right)?;
            return Ok(self.logical(op, left, right).into());
        }
        let settled = |_: &mut Self| Ok(Operand::bool(op == ElementOp::Or).into());
        let go_on = |this: &mut Self| this.expr(right);
        self.branch(
            left,
            merge,
            if op == ElementOp::And { [&go_on, &settled] } else { [&settled, &go_on] },
        )
    }

    fn if_else(
        &mut self,
        condition: &'a Expr,
        [then, otherwise]: &'a [Expr; 2],
        merge: Merge,
    ) -> Flow<Value> {
        let condition = self.operand(condition)?;
        self.branch(condition, merge, [&|this| this.expr(then), &|this| this.expr(otherwise)])
    }

    /// As in Rust, the value comes before the target.
    fn assign(
        &mut self,
        site: Site,
        target: &'a Expr,
        op: Option<ElementOp>,
        value: &'a Expr,
    ) -> Flow<Value> {
        let value = self.expr(value)?;
        self.update(site, target, op, value).map(|()| Value::unit())
    }

    fn update(
        &mut self,
        site: Site,
        target: &'a Expr,
        op: Option<ElementOp>,
        value: Value,
    ) -> Flow<()> {
        let combine = |this: &mut Self, old: &Value| match op {
            Some(op) => this.apply(site, op, &mut [old.operand(), value.operand()]).map(Value::One),
            None => Ok(value.clone()),
        };
        match &target.kind {
            ExprKind::Tuple(targets) => {
                let mut pairs = targets.iter().zip(value.items());
                pairs.try_for_each(|(target, value)| self.update(site, target, None, value.clone()))
            }
            ExprKind::Index(view, index)
                if matches!(self.frame.checked.ty(view), Ty::View { .. }) =>
            {
                let (view, index) = (self.expr(view)?, self.expr(index)?);
                self.locate(target);
                let place = self.at(site, &view, &index)?;
                let old =
                    op.map_or(Ok(Value::unit()), |_| self.access(site, Method::Load, &place, &[]))?;
                let new = combine(self, &old)?;
                self.access(site, Method::Store, &place, &[(site, new.operand())]).map(drop)
            }
            _ => {
                let slot = self.slot(target)?;
                let old = op.map_or(Ok(Value::unit()), |_| self.read_slot(&slot))?;
                let new = combine(self, &old)?;
                self.write_slot(site, &slot, new)
            }
        }
    }

    fn assertion(
        &mut self,
        site: Site,
        condition: Option<&'a Expr>,
        message: &str,
        at_compile_time: bool,
    ) -> Flow<Value> {
        let holds = condition.map_or(Ok(Operand::FALSE), |condition| self.operand(condition))?;
        match holds {
            Operand::FALSE if at_compile_time => refuse!(site, "assertion failed: {message}"),
            Operand::Ir(_) if at_compile_time => {
                refuse!(site, "this is not known at compile time; move it out of the `const` block")
            }
            _ => self.assert(holds, Fault::Assertion(message.to_owned())),
        }
        if condition.is_none() {
            self.check_not_folding(site, "`panic!`, though it may `assert!`")?;
        }
        condition.map(|_| Value::unit()).ok_or(Stop::End)
    }

    fn print(&mut self, site: Site, pieces: &[(Piece, usize)], values: &'a [Expr]) -> Flow<Value> {
        self.check_not_folding(site, "print")?;
        let values = self.exprs(values)?;
        let printed = pieces.iter().filter_map(|&(_, position)| values.get(position));
        let printed: Vec<_> = printed.map(|value| self.emit(value.operand())).collect();
        self.ir.print(pieces.iter().map(|(piece, _)| piece.clone()).collect(), &printed);
        Ok(Value::unit())
    }
}

/// Whether evaluating this when `&&` or `||` would skip it is cheap and can go unnoticed.
fn is_harmless(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Literal(..) | ExprKind::Associated(..) | ExprKind::Local(_) => true,
        ExprKind::Field(inner, _) | ExprKind::As(inner, _) => is_harmless(inner),
        ExprKind::Map(op, operands) => !op.divides() && operands.iter().all(is_harmless),
        ExprKind::Lazy(_, operands, _) => operands.iter().all(is_harmless),
        ExprKind::Builtin {
            function: Builtin::ProgramId | Builtin::NumPrograms,
            arguments,
            ..
        } => arguments.iter().all(is_harmless),
        ExprKind::Method(call) => {
            use Method::*;
            matches!(call.method, Len | IsEmpty | Dim | Cast | IsSome | IsNone)
                && is_harmless(&call.receiver)
                && call.arguments.iter().all(is_harmless)
        }
        _ => false,
    }
}
