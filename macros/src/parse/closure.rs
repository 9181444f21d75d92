//! Closures, and helpers' names that stand for them.

use proc_macro2::Span;
use quote::format_ident;
use syn::Result;

use super::{Parser, advice, bare, is_constant_name, path_text, without_generics};
use crate::tree::*;

impl Parser {
    /// An argument of a helper, which may be another helper's name.
    pub(super) fn argument(&mut self, written: &syn::Expr) -> Result<Expr> {
        let syn::Expr::Path(name @ syn::ExprPath { qself: None, path, .. }) = bare(written) else {
            return self.expr(written);
        };
        let last = super::ty::last_name(path);
        let is_variable = path.get_ident().is_some_and(|name| self.local(name).is_some());
        if is_variable || is_constant_name(&last) || last == "None" || self.owner(name)?.is_some() {
            return self.expr(written);
        }
        let variables = self.visible.keys().map(String::as_str);
        let unknown = advice::unknown_argument(&path_text(path), variables);
        let callee = self.callee(&without_generics(path), Usage::Call)?;
        self.callees[callee].unknown.get_or_insert(unknown);
        let count = self.arities.get(callee).copied().unwrap_or(0);
        let (parameters, body) = self.scoped(|this| this.forwarding(path, count))?;
        let closure = Closure { parameters, result: None, body, moved: None };
        Ok(self.closure_node(Site::of(path), closure))
    }

    /// The parameters and the body of `|a, b, ..| function(a, b, ..)`.
    pub(super) fn forwarding(
        &mut self,
        function: &syn::Path,
        count: usize,
    ) -> Result<(Vec<Parameter>, Expr)> {
        let site = Site::of(function);
        let (span, mut parameters, mut arguments) =
            (site.focus.resolved_at(Span::mixed_site()), Vec::new(), Vec::new());
        for position in 0..count {
            let id = self.declare(
                &format_ident!("__tile_kernel_{position}", span = span),
                LocalKind::Immutable,
            );
            parameters.push((Pattern { site, kind: PatternKind::Bind(id) }, None));
            arguments.push(self.node(site, ExprKind::Local(id)));
        }
        let body = match function.get_ident().and_then(|name| self.local(name)) {
            Some(closure) => self.invocation(closure, site, site, arguments),
            None => self.helper_call(function, Some(arguments), site)?,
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
