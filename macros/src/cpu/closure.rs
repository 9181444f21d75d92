//! Closures. Their parameters' types are given inside them, where a view's lifetime is inferred.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;

use super::ty::copied;
use super::{Writer, temporary};
use crate::tree::*;

impl Writer<'_> {
    pub(super) fn closure(self, id: ClosureId, span: Span) -> TokenStream {
        let Closure { parameters, body, moved, .. } = &self.checked.function.closures[id];
        let (types, result) = self.checked.closures[id].signature().expect("it is a closure");
        let names: Vec<_> =
            (0..types.len()).map(|at| temporary(&format!("given_{at}"), span)).collect();
        let bindings =
            parameters.iter().zip(types).zip(&names).map(|(((pattern, _), ty), name)| {
                let (pattern, ty) = (self.pattern(pattern, false), self.ty(ty, pattern.site.focus));
                quote_spanned!(span=> let #pattern: #ty = #name;)
            });
        let (body, result) = (Writer { result, ..self }.expr(body), self.ty(result, span));
        let closure = quote_spanned!(span=> |#(#names),*| -> #result { #(#bindings)* #body });
        let Some(moved) = moved else { return closure };
        // A tile is `Copy` in a kernel, so moving it must leave it behind too.
        let is_value =
            |id: &&LocalId| !matches!(self.checked.function.locals[**id].kind, LocalKind::Count(_));
        let copies = moved.iter().filter(is_value).map(|&id| {
            let name = self.local(id, span);
            match self.checked.locals[id] {
                Ty::Fn(_) => quote_spanned!(span=> let #name = &#name;),
                _ if self.checked.function.locals[id].reference == Some(Reference::Parameter) => {
                    quote_spanned!(span=> let #name = &*#name;)
                }
                ref ty => {
                    let copy = copied(ty, &name, span);
                    quote_spanned!(span=> let #name = #copy;)
                }
            }
        });
        quote_spanned!(span=> { #(#copies)* move #closure })
    }

    pub(super) fn invoke(self, closure: &Expr, arguments: &[Expr], span: Span) -> TokenStream {
        let (closure, arguments) = (self.expr(closure), self.exprs(arguments));
        quote_spanned!(span=> (#closure)(#(#arguments),*))
    }
}
