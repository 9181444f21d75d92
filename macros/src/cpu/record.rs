//! Structs and enums: their types, literals and patterns, and calls of their functions.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;

use super::Writer;
use crate::tree::*;

impl Writer<'_> {
    /// `ty` by a name that the function gives it. One that only comes out of a call may have none.
    pub(super) fn spelt(self, ty: &Ty, lifetime: &TokenStream, span: Span) -> Option<TokenStream> {
        self.checked.function.spellings.iter().find_map(|(path, item)| {
            let elements = item.arguments_for(ty)?.into_iter().map(|at| self.element(at, span));
            let lifetimes = std::iter::repeat_n(lifetime, item.lifetimes);
            Some(quote_spanned!(span=> #path::<#(#lifetimes,)* #(#elements),*>))
        })
    }

    /// `code`, once rustc has confirmed that no plain type hides the record `ty`.
    fn confirmed(self, ty: &Ty, code: TokenStream, span: Span) -> TokenStream {
        let (id, ty) = (ty.record().map(|record| record.definition.id), self.ty(ty, span));
        let private = quote_spanned!(span=> ::tile_kernel::__private);
        quote_spanned!(span=> ({ #private::is_tile_type::<#private::Identity<#id, _>, #ty>(); #code }))
    }

    /// Braces serve every kind of case.
    fn fields<T>(
        self,
        ty: &Ty,
        Fields { record, case, items }: &Fields<T>,
        item: impl Fn(&T) -> TokenStream,
        rest: Option<TokenStream>,
        span: Span,
    ) -> TokenStream {
        let Definition { is_enum, cases, .. } = &*record.definition;
        let variant = is_enum.then(|| {
            let mut name = cases[*case].name.clone();
            name.set_span(span);
            quote_spanned!(span=> ::#name)
        });
        let items = items.iter().map(|(_, member, value)| {
            let value = item(value);
            quote_spanned!(span=> #member: #value,)
        });
        let ty = self.ty(ty, span);
        quote_spanned!(span=> #ty #variant { #(#items)* #rest })
    }

    pub(super) fn record_literal(self, expr: &Expr, literal: &RecordLiteral) -> TokenStream {
        let (ty, span) = (self.checked.ty(expr), expr.site.focus);
        let base = literal.base.as_ref().map(|base| self.expr(base));
        let rest = base.map(|base| quote_spanned!(span=> ..(#base)));
        self.confirmed(
            ty,
            self.fields(ty, &literal.fields, |value| self.expr(value), rest, span),
            span,
        )
    }

    pub(super) fn record_pattern(
        self,
        pattern: &RecordPattern,
        is_refutable: bool,
        span: Span,
    ) -> TokenStream {
        let (ty, rest) = (Ty::Record(pattern.record.clone()), quote_spanned!(span=> ..));
        self.fields(&ty, pattern, |item| self.pattern(item, is_refutable), Some(rest), span)
    }

    pub(super) fn lend(self, place: &Expr, mutable: bool, span: Span) -> TokenStream {
        let (word, place) =
            (mutable.then(|| quote_spanned!(span=> mut)), self.item(place, mutable));
        quote_spanned!(span=> &#word #place)
    }

    /// A call of a function of a `#[tile_impl]`, whose `Self` is `owner`.
    pub(super) fn member_call(
        self,
        call: &Call,
        owner: &Ty,
        generics: &[TokenStream],
        constants: &[TokenStream],
    ) -> TokenStream {
        let (name, span) = (&call.path, Site::of(&call.path).focus);
        let header = &self.checked.callees[call.callee].function.header;
        let (receiver, arguments) = call.arguments.split_at(usize::from(header.takes_self));
        let (name, arguments) =
            (quote_spanned!(span=> #name::<#(#generics),*>), self.exprs(arguments));
        let arguments = quote_spanned!(span=> #(#constants,)* #(#arguments),*);
        let Some(receiver) = receiver.first() else {
            let ty = self.ty(owner, span);
            return self.confirmed(owner, quote_spanned!(span=> <#ty>::#name(#arguments)), span);
        };
        // Only rustc's own mutable borrow of a receiver lets the arguments read it.
        let receiver = match &receiver.kind {
            ExprKind::Lend { place, mutable: true } => self.item(place, true),
            _ => self.expr(receiver),
        };
        quote_spanned!(span=> (#receiver).#name(#arguments))
    }
}
