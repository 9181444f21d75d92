//! Blocks, branches, loops and patterns.

use syn::Result;
use tile_kernel_compiler::ir::Domain;

use super::Checker;
use crate::tree::*;

impl Checker<'_> {
    pub(super) fn block(&mut self, block: &Block) -> Result<Ty> {
        let mut diverges = false;
        for statement in &block.statements {
            diverges |= Ty::Never
                == match statement {
                    Statement::Let(binding) => self.binding(binding)?,
                    Statement::Declare(declared) => self.declare(declared)?,
                    Statement::Expr(expr) => self.statement(expr)?,
                };
        }
        let ty = match &block.tail {
            Some(tail) => self.expr(tail)?,
            None if diverges => Ty::Never,
            None => Ty::unit(),
        };
        let Some(broken) = block.label.as_ref().and_then(|(id, _)| self.targets[*id].clone())
        else {
            return Ok(ty);
        };
        let site = block.tail.as_ref().map_or(Site::of(&self.function.name), value_site);
        self.inference.equate(site, &broken, &ty).map(|()| broken)
    }

    fn statement(&mut self, expr: &Expr) -> Result<Ty> {
        let ty = self.expr(expr)?;
        if matches!(ty, Ty::Place { .. }) {
            refuse!(expr.site, "a place does nothing by itself; add `.load()` or `.store(value)`");
        }
        Ok(ty)
    }

    fn declare(&mut self, Declare { pattern, ty, .. }: &Declare) -> Result<Ty> {
        if let Some(written) = ty {
            let ty = self.inference.opened(written, pattern.site);
            self.pattern(pattern, &ty)?;
        }
        Ok(Ty::unit())
    }

    fn binding(&mut self, binding: &Let) -> Result<Ty> {
        if let PatternKind::Bind(local) = binding.pattern.kind
            && let LocalKind::Closure(id) = self.function.locals[local].kind
        {
            return self.named_closure(binding.value.site, id).map(|()| Ty::unit());
        }
        let found = self.expr(&binding.value)?;
        let ty = match &binding.ty {
            Some(written) => self.inference.opened(written, binding.pattern.site),
            None if found == Ty::Never => {
                refuse!(binding.value.site, "this never gives a value; remove the `let`")
            }
            None => found.clone(),
        };
        self.coerce(&binding.value, &found, &ty)?;
        if let Some((otherwise, _)) = &binding.otherwise
            && self.expr(otherwise)? != Ty::Never
        {
            refuse!(otherwise.site, "the `else` of a `let` must leave; end it with `return`");
        }
        self.pattern(&binding.pattern, &ty).map(|()| found)
    }

    fn condition(&mut self, condition: &Expr) -> Result<()> {
        let ty = self.expr(condition)?;
        if ty.is_tile() {
            refuse!(
                condition.site,
                "a condition must be a scalar, but this is a tile; choose for each element with \
                 `mask.select(a, b)`, or reduce it with `any()` or `all()`"
            );
        }
        self.inference.equate(condition.site, &Ty::BOOL, &ty)
    }

    pub(super) fn if_else(
        &mut self,
        condition: &Expr,
        [then, otherwise]: &[Expr; 2],
    ) -> Result<Ty> {
        self.condition(condition)?;
        let first = self.expr(then)?;
        self.another_arm(first, then, otherwise)
    }

    pub(super) fn match_arms(&mut self, subject: &Expr, arms: &[Arm]) -> Result<Ty> {
        let matched = self.value(subject)?;
        let mut ty = Ty::Never;
        for arm in arms {
            self.pattern(&arm.pattern, &matched)?;
            arm.guard.iter().try_for_each(|guard| self.condition(guard))?;
            ty = self.another_arm(ty, &arms[0].body, &arm.body)?;
        }
        Ok(ty)
    }

    /// The type of a branch whose arms so far give `ty`.
    fn another_arm(&mut self, ty: Ty, first: &Expr, arm: &Expr) -> Result<Ty> {
        let found = self.expr(arm)?;
        if ty == Ty::Never {
            return Ok(found);
        } else if matches!(&arm.kind, ExprKind::Tuple(items) if items.is_empty()) && !ty.is_unit() {
            refuse!(value_site(first), "only this side gives a value; add an `else`, or a `;`");
        }
        self.inference.equate(value_site(arm), &ty, &found).map(|()| ty)
    }

    pub(super) fn endless_loop(&mut self, target: TargetId, body: &Expr) -> Result<Ty> {
        self.expect(body, &Ty::unit())?;
        Ok(self.targets[target].clone().unwrap_or(Ty::Never))
    }

    pub(super) fn for_loop(&mut self, repeat: &For) -> Result<Ty> {
        let item = match &repeat.source {
            Source::Range(range) => self.range(range)?,
            Source::Array(array) => match self.expr(array)? {
                Ty::Array(item, _) => Ty::clone(&item),
                ty => refuse!(
                    array.site,
                    "a `for` loop takes a range or an array, not {}; count with `for i in 0..n`, \
                     or work on a whole tile at once",
                    self.inference.describe(&ty)
                ),
            },
        };
        self.pattern(&repeat.pattern, &item)?;
        self.targets[repeat.target] = Some(Ty::unit());
        self.expect(&repeat.body, &Ty::unit())?;
        Ok(Ty::unit())
    }

    fn range(&mut self, range: &Range) -> Result<Ty> {
        let mut element = None;
        for end in [&range.start, &range.end] {
            let (found, is_tile) = self.operand(end)?;
            if is_tile {
                refuse!(
                    end.site,
                    "a loop's bound must be a scalar; reduce it, as with `reduce_max()`"
                );
            }
            self.inference.require(end.site, found, Domain::Int, "a range")?;
            let expected = Ty::Scalar(*element.get_or_insert(found));
            self.inference.equate(end.site, &expected, &Ty::Scalar(found))?;
        }
        range.step.iter().try_for_each(|step| self.expect(step, &Ty::USIZE))?;
        Ok(self.types[range.start.id].clone())
    }

    pub(super) fn break_out(
        &mut self,
        site: Site,
        target: TargetId,
        value: Option<&Expr>,
    ) -> Result<Ty> {
        let found = value.map_or(Ok(Ty::unit()), |value| self.value(value))?;
        let expected = self.targets[target].get_or_insert_with(|| found.clone()).clone();
        match value {
            Some(value) if target == BODY => self.result(value, &found)?,
            Some(value) => self.coerce(value, &found, &expected)?,
            None if expected.is_unit() => {}
            None => refuse!(site, "this needs a value: {}", self.inference.describe(&expected)),
        }
        Ok(Ty::Never)
    }

    pub(super) fn pattern(&mut self, pattern: &Pattern, ty: &Ty) -> Result<()> {
        let ty = &self.inference.ty(ty);
        match (&pattern.kind, ty) {
            (PatternKind::Wild, _) | (PatternKind::Option(None), Ty::Option(_)) => {}
            (&PatternKind::Bind(id), _) => self.locals[id] = ty.clone(),
            (PatternKind::Tuple(items), Ty::Tuple(types)) if items.len() == types.len() => {
                items.iter().zip(&types[..]).try_for_each(|(item, ty)| self.pattern(item, ty))?;
            }
            (PatternKind::Array(items), Ty::Array(ty, len))
                if *len == Count::Known(items.len()) =>
            {
                items.iter().try_for_each(|item| self.pattern(item, ty))?;
            }
            (PatternKind::Option(Some(item)), Ty::Option(ty)) => self.pattern(item, ty)?,
            (PatternKind::Record(fields), _) => self.record_pattern(pattern.site, fields, ty)?,
            (PatternKind::Or(choices), _) => {
                choices.iter().try_for_each(|choice| self.pattern(choice, ty))?;
            }
            (PatternKind::Equal(_) | PatternKind::Range { .. }, Ty::Scalar(Elem::Generic(_))) => {
                refuse!(pattern.site, "a generic type has no patterns; compare with `==`")
            }
            (PatternKind::Equal(value), Ty::Scalar(_)) => self.expect(value, ty)?,
            (PatternKind::Range { start, end, .. }, Ty::Scalar(_)) => {
                start.iter().chain(end).try_for_each(|end| self.expect(end, ty))?;
            }
            (_, Ty::Variable(_)) => {
                refuse!(pattern.site, "cannot match {}", self.inference.stray(ty))
            }
            (_, Ty::Tile(_)) => refuse!(
                pattern.site,
                "a tile has no patterns; choose for each element with `mask.select(a, b)`"
            ),
            _ => refuse!(
                pattern.site,
                "this pattern does not fit {}; give it the same form",
                self.inference.describe(ty)
            ),
        }
        Ok(())
    }
}

/// Where an expression's value comes from: a block's is its last expression.
pub(super) fn value_site(mut expr: &Expr) -> Site {
    while let ExprKind::Block(block) = &expr.kind {
        match (&block.tail, block.statements.last()) {
            (Some(last), _) | (None, Some(Statement::Expr(last))) => expr = last,
            _ => break,
        }
    }
    expr.site
}
