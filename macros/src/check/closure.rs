//! Closures. As in Rust, one whose parameters have no written types takes those of its first use.

use syn::Result;

use super::Checker;
use crate::tree::*;

pub(super) const MISPLACED: &str = "a closure is inlined, so it can only be called, passed to a helper, \
    or given a name by `let`; to choose between two, put the `if` inside one";

impl Checker<'_> {
    /// Checks an expression that must be a closure, which is given `parameters` and should give `result`.
    pub(super) fn callable(
        &mut self,
        expr: &Expr,
        parameters: &[Ty],
        result: Option<&Ty>,
    ) -> Result<Ty> {
        let ty = match expr.kind {
            ExprKind::Borrow { ref view, writable: false } => {
                self.callable(view, parameters, result)?
            }
            ExprKind::Closure(id) => self.closure(expr.site, id, Some(parameters), result)?,
            ExprKind::Local(local)
                if let LocalKind::Closure(id) = self.function.locals[local].kind =>
            {
                self.locals[local] = self.closure(expr.site, id, Some(parameters), result)?;
                self.locals[local].clone()
            }
            ExprKind::Local(local) if matches!(self.locals[local], Ty::Fn(_)) => {
                self.locals[local].clone()
            }
            _ => self.expr(expr)?,
        };
        let Some((taken, _)) = ty.signature() else {
            let found = self.inference.describe(&ty);
            refuse!(
                expr.site,
                "expected a closure, found {found}; write `|x| ..`, or a helper's name"
            );
        };
        check_count(expr.site, taken.len(), parameters.len())?;
        self.types[expr.id] = ty.clone();
        Ok(ty)
    }

    pub(super) fn invoke(&mut self, closure: &Expr, arguments: &[Expr]) -> Result<Ty> {
        if let ExprKind::Local(id) = closure.kind
            && let Local { name, kind, .. } = &self.function.locals[id]
            && !matches!((kind, &self.locals[id]), (LocalKind::Closure(_), _) | (_, Ty::Fn(_)))
        {
            refuse!(
                closure.site,
                "`{name}` is a variable here, not a function; index with `{name}[i]`, or rename it"
            );
        }
        let found = arguments.iter().map(|value| self.value(value)).collect::<Result<Vec<_>>>()?;
        let ty = self.callable(closure, &found, None)?;
        let (parameters, result) = ty.signature().expect("it is a closure");
        for ((value, found), expected) in arguments.iter().zip(&found).zip(parameters) {
            self.coerce(value, found, expected)?;
        }
        Ok(result.clone())
    }

    /// Checks a closure that `let` names, unless that must wait for its first use.
    pub(super) fn named_closure(&mut self, site: Site, id: ClosureId) -> Result<()> {
        if self.function.closures[id].parameters.iter().all(|(_, written)| written.is_some()) {
            self.closure(site, id, None, None)?;
        }
        Ok(())
    }

    fn closure(
        &mut self,
        site: Site,
        id: ClosureId,
        given: Option<&[Ty]>,
        wanted: Option<&Ty>,
    ) -> Result<Ty> {
        if let Some(ty) = &self.closures[id] {
            return Ok(ty.clone());
        }
        let closure = &self.function.closures[id];
        given.map_or(Ok(()), |given| check_count(site, closure.parameters.len(), given.len()))?;
        let mut types = Vec::new();
        for (position, (pattern, written)) in closure.parameters.iter().enumerate() {
            let given = given.map(|given| &given[position]);
            let ty = written.as_ref().map(|ty| self.inference.opened(ty, pattern.site));
            if let (Some(ty), Some(given), Some(_)) = (&ty, given, wanted) {
                self.inference.equate(pattern.site, given, ty)?;
            }
            let ty = ty.or(given.cloned()).unwrap_or_else(Ty::unit);
            self.pattern(pattern, &ty)?;
            types.push(ty);
        }
        let written = closure.result.as_ref().map(|ty| self.inference.opened(ty, site));
        let expected = written.or(wanted.cloned());
        if let ExprKind::Block(block) = &closure.body.kind
            && let Some((target, _)) = block.label
            && self.function.targets[target].is_broken
        {
            self.targets[target] = expected.clone();
        }
        let found = self.expr(&closure.body)?;
        let result =
            expected.unwrap_or_else(|| if found == Ty::Never { Ty::unit() } else { found.clone() });
        self.coerce(&closure.body, &found, &result)?;
        let ty = Ty::Fn(types.into_iter().chain([result]).collect());
        self.closures[id] = Some(ty.clone());
        Ok(ty)
    }
}

fn check_count(site: Site, taken: usize, given: usize) -> Result<()> {
    if taken != given {
        let plural = if taken == 1 { "" } else { "s" };
        refuse!(
            site,
            "this takes {taken} argument{plural}, but is called with {given}; make them agree"
        );
    }
    Ok(())
}
