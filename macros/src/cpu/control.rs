//! Blocks, branches, loops and patterns.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::{Ident, Lifetime};

use super::{Writer, lang, temporary};
use crate::tree::*;

impl Writer<'_> {
    pub(super) fn block(self, block: &Block, span: Span) -> TokenStream {
        let statements = block.statements.iter().map(|statement| match statement {
            Statement::Let(binding) => self.binding(binding),
            Statement::Declare(declared) => {
                let (attributes, pattern) = (&declared.attributes, &declared.pattern);
                let (pattern, ty) = (self.pattern(pattern, false), self.bound_ty(pattern));
                quote_spanned!(span=> #(#attributes)* let #pattern: #ty;)
            }
            Statement::Expr(expr) => self.statement(expr),
        });
        let label = block.label.as_ref().and_then(|(target, _)| self.label_if_used(*target, span));
        let (unsafety, tail) = (block.unsafety, block.tail.as_ref().map(|tail| self.expr(tail)));
        quote_spanned!(span=> #label #unsafety { #(#statements)* #tail })
    }

    fn statement(self, expr: &Expr) -> TokenStream {
        let code = self.expr(expr);
        quote_spanned!(expr.site.focus=> #code;)
    }

    fn binding(self, Let { attributes, pattern, value, otherwise, .. }: &Let) -> TokenStream {
        let span = pattern.site.focus;
        let ty = self.bound_ty(pattern);
        let (pattern, value) = (self.pattern(pattern, otherwise.is_some()), self.expr(value));
        match otherwise.as_ref().map(|(otherwise, _)| self.expr(otherwise)) {
            Some(otherwise) => {
                quote_spanned!(span=> #(#attributes)* let #pattern: #ty = (#value) else #otherwise;)
            }
            None => quote_spanned!(span=> #(#attributes)* let #pattern: #ty = #value;),
        }
    }

    /// The type of a `let`, if it binds one name and can be written.
    fn bound_ty(self, pattern: &Pattern) -> TokenStream {
        let is_closure =
            |id: LocalId| matches!(self.checked.function.locals[id].kind, LocalKind::Closure(_));
        match pattern.kind {
            PatternKind::Bind(id) if !is_closure(id) => {
                self.ty(&self.checked.locals[id], pattern.site.focus)
            }
            _ => quote_spanned!(pattern.site.focus=> _),
        }
    }

    pub(super) fn pattern(self, pattern: &Pattern, is_refutable: bool) -> TokenStream {
        let span = pattern.site.focus;
        let all = |patterns: &[Pattern]| -> Vec<_> {
            patterns.iter().map(|pattern| self.pattern(pattern, is_refutable)).collect()
        };
        match &pattern.kind {
            PatternKind::Wild => quote_spanned!(span=> _),
            &PatternKind::Bind(id) => {
                let local = &self.checked.function.locals[id];
                let is_mutable = local.kind == LocalKind::Mutable
                    && local.reference != Some(Reference::Parameter);
                let mutable = is_mutable.then(|| quote_spanned!(span=> mut));
                let name = self.local(id, local.name.span());
                // `@ _` keeps rustc from taking the name for a constant, as the parser did not.
                let anything = is_refutable.then(|| quote_spanned!(local.name.span()=> @ _));
                quote_spanned!(span=> #mutable #name #anything)
            }
            PatternKind::Tuple(items) => {
                let items = all(items);
                quote_spanned!(span=> (#(#items,)*))
            }
            PatternKind::Array(items) => {
                let items = all(items);
                quote_spanned!(span=> [#(#items),*])
            }
            PatternKind::Or(choices) => {
                let choices = all(choices);
                quote_spanned!(span=> (#(#choices)|*))
            }
            PatternKind::Option(None) => quote_spanned!(span=> ::core::option::Option::None),
            PatternKind::Option(Some(item)) => {
                let item = self.pattern(item, is_refutable);
                quote_spanned!(span=> ::core::option::Option::Some(#item))
            }
            PatternKind::Record(record) => self.record_pattern(record, is_refutable, span),
            PatternKind::Equal(value) => self.pattern_value(value),
            PatternKind::Range { start, end, inclusive } => {
                let [start, end] =
                    [start, end].map(|end| end.as_ref().map(|end| self.pattern_value(end)));
                let dots =
                    if *inclusive { quote_spanned!(span=> ..=) } else { quote_spanned!(span=> ..) };
                quote_spanned!(span=> (#start #dots #end))
            }
        }
    }

    fn pattern_value(self, value: &Expr) -> TokenStream {
        let span = value.site.focus;
        let ExprKind::Associated(element, constant) = value.kind else { return self.expr(value) };
        let (element, name) = (self.element(element, span), Ident::new(constant.name(), span));
        quote_spanned!(span=> <#element>::#name)
    }

    pub(super) fn if_else(
        self,
        condition: &Expr,
        [then, otherwise]: &[Expr; 2],
        span: Span,
    ) -> TokenStream {
        let [condition, then, otherwise] = [condition, then, otherwise].map(|expr| self.expr(expr));
        quote_spanned!(span=> if (#condition) { #then } else { #otherwise })
    }

    pub(super) fn match_arms(self, subject: &Expr, arms: &[Arm], span: Span) -> TokenStream {
        let arms = arms.iter().map(|Arm { pattern, guard, body }| {
            let guard = guard.iter().map(|guard| self.expr(guard));
            let (pattern, body) = (self.pattern(pattern, true), self.expr(body));
            quote_spanned!(span=> #pattern #(if (#guard))* => #body,)
        });
        let (at, subject) = (subject.site.focus, self.expr(subject));
        let subject = quote_spanned!(at=> (#subject));
        quote_spanned!(span=> match #subject { #(#arms)* })
    }

    /// After a fault, the values that would end a loop mean nothing.
    pub(super) fn repeat(
        self,
        target: TargetId,
        head: TokenStream,
        body: &Expr,
        span: Span,
    ) -> TokenStream {
        let (lang, label) = (lang(span), self.label_if_used(target, span));
        let (give_up, body) = (self.give_up(span), self.expr(body));
        quote_spanned!(span=> #label #head { if #lang::faulted() { #give_up } #body })
    }

    pub(super) fn for_loop(self, repeat: &For, span: Span) -> TokenStream {
        let source = match &repeat.source {
            Source::Range(range) => self.range(range, span),
            Source::Array(array) => self.expr(array),
        };
        let pattern = self.pattern(&repeat.pattern, false);
        self.repeat(
            repeat.target,
            quote_spanned!(span=> for #pattern in (#source)),
            &repeat.body,
            span,
        )
    }

    fn range(
        self,
        Range { start, end, inclusive, step, order }: &Range,
        span: Span,
    ) -> TokenStream {
        let step = step.as_ref().map_or(1_usize.into_token_stream(), |step| {
            let span = step.site.focus;
            let (step, name, fail) =
                (self.expr(step), temporary("step", span), self.fail(ZERO_STEP, span));
            quote_spanned!(span=> match (#step) { 0 => #fail, #name => #name })
        });
        let (lang, start, end) = (lang(span), self.expr(start), self.expr(end));
        let order = Ident::new(&format!("{order:?}"), span);
        quote_spanned!(span=> #lang::steps(#start, #end, #inclusive, #step, #lang::Order::#order))
    }

    pub(super) fn break_out(
        self,
        target: TargetId,
        value: Option<&Expr>,
        span: Span,
    ) -> TokenStream {
        let value = value.into_iter().map(|value| self.expr(value));
        if target == BODY {
            return quote_spanned!(span=> return #((#value))*);
        }
        let label = label(target, span);
        quote_spanned!(span=> break #label #((#value))*)
    }

    pub(super) fn continue_loop(target: TargetId, span: Span) -> TokenStream {
        let label = label(target, span);
        quote_spanned!(span=> continue #label)
    }

    fn label_if_used(self, target: TargetId, span: Span) -> Option<TokenStream> {
        let Target { is_broken, is_continued } = self.checked.function.targets[target];
        let label = label(target, span);
        (is_broken || is_continued).then(|| quote_spanned!(span=> #label:))
    }
}

fn label(target: TargetId, at: Span) -> Lifetime {
    Lifetime::new(&format!("'label_{target}"), Span::mixed_site().located_at(at))
}
