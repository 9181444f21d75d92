//! Values, operators and assignments.

use syn::Result;
use tile_kernel_compiler::ir::{Domain, Element, ElementOp, Piece, Slot};

use super::Checker;
use super::closure::MISPLACED;
use super::inference::{Class, Duty};
use crate::limits::{INLINED_DEPTH, TOO_DEEP, check_aggregate};
use crate::tree::*;

impl Checker<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Ty> {
        // A closure is checked within its first use, which may be in another.
        self.depth += 1;
        if self.depth > INLINED_DEPTH {
            refuse!(expr.site.narrowed(), "with its closures inlined, {TOO_DEEP}");
        }
        let ty = self.dispatch(expr)?;
        self.depth -= 1;
        let ty = if matches!(ty, Ty::Variable(_)) { self.inference.ty(&ty) } else { ty };
        self.types[expr.id] = ty.clone();
        self.confirm_receiver(expr, &ty).map(|()| ty)
    }

    fn dispatch(&mut self, expr: &Expr) -> Result<Ty> {
        let site = expr.site;
        match &expr.kind {
            ExprKind::Literal(literal, suffix) => self.literal(site, literal, *suffix),
            &ExprKind::Associated(element, constant) => self.associated(site, element, constant),
            &ExprKind::Mathematical(primitive, ..) => Ok(Ty::Scalar(Elem::Known(primitive))),
            &ExprKind::Local(id) => self.variable(site, id),
            ExprKind::Tuple(items) => self.tuple(site, items),
            ExprKind::Array(items) => self.array(site, items, Count::Known(items.len())),
            ExprKind::Repeat(item, len) => self.array(site, std::slice::from_ref(item), *len),
            ExprKind::Option(payload) => self.option(site, payload.as_deref()),
            ExprKind::Record(literal) => self.record_literal(site, literal),
            ExprKind::Field(base, member) => self.field(site, base, member),
            ExprKind::Lend { place, mutable } => self.lend(place, *mutable),
            ExprKind::Index(base, index) => self.index(base, index),
            ExprKind::Borrow { view, writable } => self.borrow(site, view, *writable),
            ExprKind::Map(op, operands) => self.map(site, *op, operands),
            ExprKind::Lazy(op, operands, _) => self.lazy(site, *op, operands),
            ExprKind::As(value, element) => self.cast_as(site, value, *element),
            ExprKind::Builtin { function, element, arguments, .. } => {
                self.builtin(site, *function, *element, arguments)
            }
            ExprKind::Method(call) => self.method(call),
            ExprKind::Slice(slice) => self.slice(slice),
            ExprKind::Fold(fold) => self.fold(fold),
            ExprKind::Ptx(ptx) => self.ptx(ptx),
            ExprKind::Call(call) => self.call(expr, call),
            ExprKind::Closure(_) => refuse!(site, "{MISPLACED}"),
            ExprKind::Invoke(closure, arguments) => self.invoke(closure, arguments),
            ExprKind::Assign { target, op, value } => self.assign(site, target, *op, value),
            ExprKind::Block(block) => self.block(block),
            ExprKind::If { condition, arms, .. } => self.if_else(condition, arms),
            ExprKind::Match { subject, arms, .. } => self.match_arms(subject, arms),
            ExprKind::Loop { target, body, .. } => self.endless_loop(*target, body),
            ExprKind::For(repeat) => self.for_loop(repeat),
            ExprKind::Break(target, value) => self.break_out(site, *target, value.as_deref()),
            ExprKind::Continue(_) | ExprKind::Assert { condition: None, .. } => Ok(Ty::Never),
            ExprKind::Assert { condition: Some(condition), .. } => {
                self.operand_of(condition, Elem::BOOL).map(|_| Ty::unit())
            }
            ExprKind::Print(pieces, values) => self.print(pieces, values),
        }
    }

    fn variable(&self, site: Site, id: LocalId) -> Result<Ty> {
        match (&self.function.locals[id], &self.locals[id]) {
            (Local { kind: LocalKind::Closure(_), .. }, _) | (_, Ty::Fn(_)) => {
                refuse!(site, "{MISPLACED}")
            }
            (local @ Local { is_deferred: true, .. }, Ty::Never) => {
                refuse!(site, "{}", local.unassigned())
            }
            (_, ty) => Ok(ty.clone()),
        }
    }

    fn literal(&mut self, site: Site, literal: &Literal, suffix: Elem) -> Result<Ty> {
        Ok(Ty::Scalar(match *literal {
            Literal::Bool(_) => Elem::BOOL,
            Literal::Float(..) => self.inference.or_fresh(suffix, Class::FloatLiteral, site),
            Literal::Int(value) => {
                let element = self.inference.or_fresh(suffix, Class::IntLiteral, site);
                self.inference.oblige(site, element, Duty::Holds(value))?;
                element
            }
        }))
    }

    fn associated(&mut self, site: Site, element: Elem, constant: Associated) -> Result<Ty> {
        let element = self.inference.or_fresh(element, Class::Any, site);
        let user = format!("`{}`", constant.name());
        self.inference.require(site, element, constant.domain(), &user)?;
        Ok(Ty::Scalar(if constant.is_count() { Elem::sized(Element::U32) } else { element }))
    }

    /// Checks an expression that must give a value.
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Ty> {
        match self.expr(expr)? {
            Ty::Never => {
                refuse!(expr.site, "expected a value, found {}", self.inference.stray(&Ty::Never))
            }
            ty => Ok(ty),
        }
    }

    fn tuple(&mut self, site: Site, items: &[Expr]) -> Result<Ty> {
        let items = items.iter().map(|item| self.value(item)).collect::<Result<_>>()?;
        self.limited(site, Ty::Tuple(items))
    }

    fn array(&mut self, site: Site, items: &[Expr], len: Count) -> Result<Ty> {
        let [first, rest @ ..] = items else { refuse!(site, "an array needs at least one item") };
        let item = self.value(first)?;
        rest.iter().try_for_each(|other| self.expect(other, &item))?;
        self.limited(site, Ty::Array(item.into(), len))
    }

    pub(super) fn limited(&self, site: Site, ty: Ty) -> Result<Ty> {
        check_aggregate(site, &self.inference.ty(&ty)).map(|()| ty)
    }

    fn option(&mut self, site: Site, payload: Option<&Expr>) -> Result<Ty> {
        let Some(payload) = payload else {
            return Ok(Ty::Option(self.inference.fresh_payload(site).into()));
        };
        let ty = self.value(payload)?;
        if ty.has_bare_option() {
            refuse!(site, "an `Option` cannot hold another in a kernel; use a tuple of them");
        }
        Ok(Ty::Option(ty.into()))
    }

    /// Checks an expression that must be a scalar or a tile.
    pub(super) fn operand(&mut self, expr: &Expr) -> Result<(Elem, bool)> {
        let ty = self.expr(expr)?;
        self.as_operand(expr.site, &ty)
    }

    fn as_operand(&self, site: Site, ty: &Ty) -> Result<(Elem, bool)> {
        match *ty {
            Ty::Scalar(element) => Ok((element, false)),
            Ty::Tile(element) => Ok((element, true)),
            _ => refuse!(site, "expected a scalar or a tile, found {}", self.inference.stray(ty)),
        }
    }

    /// Checks a scalar or a tile of a given element type, and returns whether it is a tile.
    pub(super) fn operand_of(&mut self, expr: &Expr, expected: Elem) -> Result<bool> {
        let (found, is_tile) = self.operand(expr)?;
        let [expected, found] = [expected, found].map(|element| Ty::tile_if(is_tile, element));
        self.inference.equate(expr.site, &expected, &found).map(|()| is_tile)
    }

    fn map(&mut self, site: Site, op: ElementOp, operands: &[Expr]) -> Result<Ty> {
        let mut checked = Vec::with_capacity(operands.len());
        for operand in operands {
            checked.push((operand.site, self.expr(operand)?));
        }
        self.apply(site.narrowed(), op, &checked)
    }

    fn apply(&mut self, site: Site, op: ElementOp, operands: &[(Site, Ty)]) -> Result<Ty> {
        let signature = op.signature();
        let user = format!("`{}`", signature.name.trim_start_matches("unary "));
        let (mut subject, mut any_tile) = (None, false);
        let operands = self.with_offsets(site, op, operands)?;
        for (slot, (at, ty)) in signature.operands.iter().zip(&operands) {
            let (element, is_tile) = self.as_operand(*at, ty)?;
            any_tile |= is_tile;
            match (*slot, subject) {
                (Slot::Fixed(fixed), _) => {
                    self.inference.equate(*at, &Ty::tile_if(is_tile, Elem::sized(fixed)), ty)?;
                }
                (Slot::Subject, None) => {
                    self.inference.require(site, element, signature.domain, &user)?;
                    subject = Some((element, ty));
                }
                (Slot::Subject, _) if matches!(op, ElementOp::Shl | ElementOp::Shr) => {
                    self.inference.require(*at, element, Domain::Int, &user)?;
                }
                (Slot::Subject, Some((first, first_ty))) => {
                    if !self.inference.unify_elements(first, element) {
                        let [left, right] = [first_ty, ty].map(|ty| self.inference.describe(ty));
                        let advice = self.inference.conversion(first, element);
                        let advice = advice.replace("convert it", "convert the second");
                        refuse!(site, "{user} cannot mix {left} and {right}; {advice}");
                    }
                }
            }
        }
        let subject = subject.map_or(Elem::BOOL, |(element, _)| element);
        if op == ElementOp::Neg {
            self.inference.oblige(site, subject, Duty::Signed)?;
        }
        Ok(match signature.result {
            Slot::Subject => Ty::tile_if(any_tile, subject),
            Slot::Fixed(element) => Ty::tile_if(any_tile, Elem::sized(element)),
        })
    }

    /// The operands, with each `usize` made signed if it meets the like of `d` in `for d in -1..=1`.
    fn with_offsets(
        &mut self,
        site: Site,
        op: ElementOp,
        operands: &[(Site, Ty)],
    ) -> Result<Vec<(Site, Ty)>> {
        let mut operands = operands.to_vec();
        let element = |position: usize| operands[position].1.element();
        let Some(offset) = peers(op).filter_map(element).find(|&e| self.inference.is_offset(e))
        else {
            return Ok(operands);
        };
        for position in peers(op) {
            let ty = &mut operands[position].1;
            if matches!(self.inference.ty(ty), Ty::Scalar(Elem::USIZE) | Ty::Tile(Elem::USIZE)) {
                *ty = Ty::tile_if(ty.is_tile(), offset);
                self.inference.note_position(offset);
                self.inference.oblige(site, offset, Duty::Offset)?;
            }
        }
        Ok(operands)
    }

    fn lazy(&mut self, site: Site, op: ElementOp, operands: &[Expr; 2]) -> Result<Ty> {
        for operand in operands {
            let ty = self.expr(operand)?;
            if ty.is_tile() {
                let symbol = op.signature().name;
                refuse!(
                    site.narrowed(),
                    "`{symbol}{symbol}` takes scalars; combine masks with `{symbol}`, as in \
                     `(a < b) {symbol} (c < d)`"
                );
            }
            self.inference.equate(operand.site, &Ty::BOOL, &ty)?;
        }
        Ok(Ty::BOOL)
    }

    fn cast_as(&mut self, site: Site, value: &Expr, to: Elem) -> Result<Ty> {
        let (from, is_tile) = self.operand(value)?;
        if is_tile {
            let to = self.inference.element_name(to);
            refuse!(site, "`as` converts only scalars; write `.cast::<{to}>()` on a tile");
        }
        // As in Rust, `0x1_0000_0000 as u64` is a `u64` literal.
        if let (ExprKind::Literal(Literal::Int(0..) | Literal::Float(..), _), Elem::Known(known)) =
            (&value.kind, to)
            && !known.element().is_fp8()
        {
            self.inference.unify_elements(from, to);
        }
        Ok(Ty::Scalar(self.inference.or_fresh(to, Class::Any, site)))
    }

    fn assign(
        &mut self,
        site: Site,
        target: &Expr,
        op: Option<ElementOp>,
        value: &Expr,
    ) -> Result<Ty> {
        let mut found = self.expr(value)?;
        if op.is_none() {
            self.give_first_types(target, &found);
        }
        let expected = self.expr(target)?;
        self.check_assignable(target, op.is_none())?;
        if let Some(op) = op {
            let operands = [(target.site, expected.clone()), (value.site, found)];
            found = self.apply(site.narrowed(), op, &operands)?;
        }
        if let (ExprKind::Local(id), Ty::Scalar(_), Ty::Tile(_)) = (&target.kind, &expected, &found)
        {
            refuse!(
                site,
                "`{}` is a scalar, but this is a tile; start it as one with `zeros` or `full`, or \
                 reduce this, as with `reduce_sum()`",
                self.function.locals[*id].name
            );
        }
        self.coerce(value, &found, &expected)?;
        Ok(Ty::unit())
    }

    /// A variable whose `let` has no value or type takes those of its first assignment.
    fn give_first_types(&mut self, target: &Expr, ty: &Ty) {
        match (&target.kind, ty) {
            (&ExprKind::Local(id), _)
                if self.function.locals[id].is_deferred && self.locals[id] == Ty::Never =>
            {
                self.locals[id] = ty.clone()
            }
            (ExprKind::Tuple(targets), Ty::Tuple(types)) => targets
                .iter()
                .zip(&types[..])
                .for_each(|(target, ty)| self.give_first_types(target, ty)),
            _ => {}
        }
    }

    pub(super) fn check_assignable(&self, target: &Expr, may_be_tuple: bool) -> Result<()> {
        match &target.kind {
            &ExprKind::Local(id) => match &self.function.locals[id] {
                Local { name, reference: Some(Reference::Copied), .. } => refuse!(
                    target.site,
                    "in a kernel `{name}` is a copy, not a reference; assign to the parameter that it \
                     comes from, as in `self.field = ..` or `*self = ..`"
                ),
                Local { kind: LocalKind::Mutable, .. } | Local { is_deferred: true, .. } => Ok(()),
                Local { name, reference: Some(Reference::Parameter), .. } => {
                    refuse!(
                        target.site,
                        "this changes `{name}`, which is borrowed by `&`; take it by `&mut`"
                    )
                }
                Local { name, .. } if matches!(self.locals[id], Ty::View { .. }) => refuse!(
                    target.site,
                    "this would replace the view `{name}`; to write to its memory, use \
                     `{name}.at(positions).store(value)` or `{name}[i] = value`"
                ),
                Local { name, .. } if self.function.axes.iter().any(|axis| axis.local == id) => {
                    refuse!(target.site, "`{name}` is an axis's length; copy it with `let mut`")
                }
                Local { name, kind: LocalKind::Immutable, .. } => {
                    refuse!(target.site, "`{name}` cannot be assigned; declare it `mut {name}`")
                }
                Local { name, .. } => {
                    refuse!(target.site, "`{name}` is a constant; copy it with `let mut`")
                }
            },
            ExprKind::Index(view, _) if matches!(self.types[view.id], Ty::View { .. }) => {
                self.check_writable(target.site, view)
            }
            ExprKind::Index(tile, _) if self.types[tile.id].is_tile() => {
                Err(Self::assigned_part(target.site))
            }
            ExprKind::Slice(slice) if self.types[slice.view.id].is_tile() => {
                Err(Self::assigned_part(target.site))
            }
            ExprKind::Field(base, _) | ExprKind::Index(base, _) => {
                self.check_assignable(base, false)
            }
            ExprKind::Tuple(targets) if may_be_tuple => {
                targets.iter().try_for_each(|target| self.check_assignable(target, true))
            }
            _ => refuse!(
                target.site,
                "only variables and `x[i]` can be assigned; write to a place with `.store(value)`"
            ),
        }
    }

    fn print(&mut self, pieces: &[(Piece, usize)], values: &[Expr]) -> Result<Ty> {
        let elements =
            values.iter().map(|value| self.operand(value)).collect::<Result<Vec<_>>>()?;
        for (piece, position) in pieces {
            if let Piece::Value { hex: true, .. } = piece {
                let (site, element) = (values[*position].site, elements[*position].0);
                self.inference.require(site, element, Domain::Int, "`{:x}`")?;
            }
        }
        Ok(Ty::unit())
    }
}
