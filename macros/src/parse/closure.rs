//! Closures, and helpers' names that stand for them.

use proc_macro2::Span;
use quote::format_ident;
use syn::Result;

use super::call::Arguments;
use super::{Parser, advice, bare, path_text};
use crate::tree::*;

impl Parser {
    /// The arguments of a function that takes them so, or of one that has not been fetched.
    pub(super) fn arguments(
        &mut self,
        written: &Arguments,
        passing: Option<&[Passing]>,
    ) -> Result<Vec<Expr>> {
        let mut values = Vec::new();
        for (position, written) in written.iter().enumerate() {
            let how = passing.map(|all| all.get(position).copied().unwrap_or(Passing::Value));
            values.push(match (how, self.function_name(written)?) {
                (None, Some(name)) => self.pending(Site::of(name)),
                (Some(Passing::Closure), Some(name)) => self.named_function(name)?,
                _ => {
                    let value = self.expr(written)?;
                    self.passed(value, how.unwrap_or(Passing::Value), false)?
                }
            });
        }
        Ok(values)
    }

    /// The path, if `written` can only be a function's name or a misspelt variable.
    fn function_name<'e>(&mut self, written: &'e syn::Expr) -> Result<Option<&'e syn::Path>> {
        let syn::Expr::Path(name @ syn::ExprPath { qself: None, path, .. }) = bare(written) else {
            return Ok(None);
        };
        let is_value = path.get_ident().is_some_and(|name| self.local(name).is_some())
            || super::ty::last_name(path).trim_start_matches('_').starts_with(char::is_uppercase);
        Ok((!is_value && self.owner(name)?.is_none()).then_some(path))
    }

    fn named_function(&mut self, path: &syn::Path) -> Result<Expr> {
        if path.get_ident().is_some() && self.meaning(path).is_none() {
            let variables = self.visible.keys().map(String::as_str);
            let missing = advice::unknown_argument(&path_text(path), variables);
            self.want(Wanted::Item(path.clone()), missing);
        }
        let (parameters, body) = self.scoped(|this| this.forwarding(path, None))?;
        let closure = Closure { parameters, result: None, body, moved: None };
        Ok(self.closure_node(Site::of(path), closure))
    }

    /// The parameters and the body of `|a, b, ..| function(a, b, ..)`, with `count` parameters or
    /// else as many as the function has.
    pub(super) fn forwarding(
        &mut self,
        function: &syn::Path,
        count: Option<usize>,
    ) -> Result<(Vec<Parameter>, Expr)> {
        let site = Site::of(function);
        let (span, mut parameters) = (site.focus.resolved_at(Span::mixed_site()), Vec::new());
        let mut forward = |this: &mut Self, passing: Option<&[Passing]>| {
            let (passing, mut arguments) = (passing.unwrap_or_default(), Vec::new());
            for position in 0..count.unwrap_or(passing.len()) {
                let name = format_ident!("__tile_kernel_{position}", span = span);
                let id = this.declare(&name, LocalKind::Immutable);
                parameters.push((Pattern { site, kind: PatternKind::Bind(id) }, None));
                let value = this.node(site, ExprKind::Local(id));
                let how = passing.get(position).copied().unwrap_or(Passing::Value);
                arguments.push(this.passed(value, how, false)?);
            }
            Ok(arguments)
        };
        let body = match function.get_ident().and_then(|name| self.local(name)) {
            Some(closure) => {
                let arguments = forward(self, None)?;
                self.invocation(closure, site, site, arguments)
            }
            None => self.named_call(function, site, forward)?,
        };
        Ok((parameters, body))
    }

    /// A call of the variable `closure`, which is written at `name`.
    pub(super) fn invocation(
        &mut self,
        closure: LocalId,
        name: Site,
        site: Site,
        arguments: Vec<Expr>,
    ) -> Expr {
        let closure = Box::new(self.variable(name, closure));
        self.node(site, ExprKind::Invoke(closure, arguments))
    }

    pub(super) fn closure(&mut self, written: &syn::ExprClosure) -> Result<Expr> {
        let (enclosing, first, uses) =
            (std::mem::take(&mut self.enclosing), self.locals.len(), self.uses.len());
        let (target, (parameters, result, body), assigned) =
            self.targeted(None, false, |this, target| {
                (this.context.closure, this.context.returns_to) = (Some(first), Some(target));
                this.closure_parts(written)
            })?;
        self.enclosing = enclosing;
        // `return` leaves this block.
        let (site, label) = (body.site, Some((target, assigned)));
        let block = Block { statements: Vec::new(), tail: Some(body), label, unsafety: None };
        let body = self.node(site, ExprKind::Block(Box::new(block)));

        let mut captured: Vec<LocalId> =
            self.uses[uses..].iter().copied().filter(|&id| id < first).collect();
        captured.sort_unstable();
        captured.dedup();
        let moved = written.capture.map(|_| captured);
        let site = Site::of(&written.or1_token).ending(Site::of(&written.or2_token));
        Ok(self.closure_node(site, Closure { parameters, result, body, moved }))
    }

    /// Its parameters, any type of its result, and its body.
    pub(super) fn closure_parts(
        &mut self,
        written: &syn::ExprClosure,
    ) -> Result<(Vec<Parameter>, Option<Ty>, Expr)> {
        if let Some(word) = written.asyncness {
            refuse!(Site::at(word.span), "a closure cannot be `async`; remove it");
        }
        let parameters = written.inputs.iter().map(|input| self.typed_pattern(input));
        let parameters = parameters.collect::<Result<_>>()?;
        let result = match &written.output {
            syn::ReturnType::Default => None,
            syn::ReturnType::Type(_, ty) => Some(self.ty(ty)?),
        };
        Ok((parameters, result, self.expr(&written.body)?))
    }

    fn closure_node(&mut self, site: Site, closure: Closure) -> Expr {
        self.closures.push(closure);
        self.node(site, ExprKind::Closure(self.closures.len() - 1))
    }
}
