//! A function's generics and parameters. Constants that name no type become its first parameters.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{Writer, lang, temporary};
use crate::shapes::without_shape;
use crate::tree::*;

pub(super) struct Signature {
    pub(super) generics: Vec<TokenStream>,
    pub(super) parameters: Vec<TokenStream>,
    pub(super) result: TokenStream,
    /// Binds the parameter that is not declared by its own pattern.
    pub(super) prologue: Option<TokenStream>,
}

impl Writer<'_> {
    pub(super) fn signature(self, written: &syn::Signature) -> Signature {
        let function = &self.checked.function;
        let (span, is_marked) = (function.name.span(), self.is_marked());
        let is_inherited = function.owner.as_ref().is_some_and(Ty::has_view);
        let is_declared = !is_inherited && self.names_lifetime();
        let lifetime = if is_inherited || is_declared { quote!('view) } else { quote!('_) };
        let mut lifetimes = is_declared.then(|| lifetime.clone());
        let (mut generics, mut parameters, mut prologue) = (Vec::new(), Vec::new(), None);

        // A kernel tells a helper from a plain function by its first parameter that is no closure.
        let mut declare = |attributes: &[syn::Attribute], pattern, ty, is_first: bool| {
            if !is_first {
                return quote!(#(#attributes)* #pattern: #ty);
            }
            let (first, lang) = (temporary("first", span), lang(span));
            let takes = quote_spanned!(span=> #lang::Takes);
            prologue = Some(quote!(#(#attributes)* let #pattern: #ty = #takes::value(#first);));
            quote!(#first: impl #takes<#ty>)
        };
        let mut lacks_mark = is_marked;
        let declared = written.generics.params.iter();
        let declared = declared.filter(|each| !matches!(each, syn::GenericParam::Lifetime(_)));
        let own = function.generics.iter().skip(function.header.inherited);
        for (generic, declared) in own.zip(declared) {
            if let GenericKind::Value(local, element) = generic.kind {
                let (name, ty) =
                    (self.local(local, generic.name.span()), self.element(element, span));
                parameters.push(declare(&[], quote!(#name), ty, std::mem::take(&mut lacks_mark)));
            } else {
                generics.push(quote!(#declared));
            }
        }
        let (inputs, mut receiver) = (written.inputs.iter().zip(&function.header.passing), None);
        for ((pattern, ty), (input, &passing)) in function.parameters.iter().zip(inputs) {
            let is_first = passing != Passing::Closure && std::mem::take(&mut lacks_mark);
            let mut ty = self.ty_in(ty, &lifetime, pattern.site.focus);
            if let Passing::Reference { mutable } = passing {
                let (borrow, word) =
                    (is_first.then(|| quote!('borrow)), mutable.then(|| quote!(mut)));
                ty = quote!(&#borrow #word #ty);
                if is_first {
                    let outlived = lifetimes.iter();
                    lifetimes = Some(quote!(#(#outlived: 'borrow,)* 'borrow));
                }
            }
            let pattern = self.pattern(pattern, false);
            match input {
                syn::FnArg::Typed(input) => {
                    parameters.push(declare(&without_shape(&input.attrs), pattern, ty, is_first));
                }
                syn::FnArg::Receiver(syn::Receiver { self_token, .. }) => {
                    receiver = Some(quote!(let #pattern = #self_token;));
                    parameters.insert(0, quote!(#self_token: #ty));
                }
            }
        }
        // With no such parameter, the mark is a lifetime that a call may give.
        generics.splice(..0, if lacks_mark { Some(quote!('view: 'view)) } else { lifetimes });
        let result = self.ty_in(&function.result, &lifetime, span);
        Signature { generics, parameters, result, prologue: prologue.or(receiver) }
    }

    /// Whether a plain function could hide it, which none can do to a method.
    fn is_marked(self) -> bool {
        self.checked.function.role == Role::Helper && self.checked.function.owner.is_none()
    }

    /// Its views need a named lifetime if they may leave it, or are within an `impl` type.
    fn names_lifetime(self) -> bool {
        let Function { parameters, result, lent, .. } = &self.checked.function;
        let (closures, values): (Vec<&Ty>, Vec<&Ty>) =
            parameters.iter().map(|(_, ty)| ty).partition(|ty| matches!(ty, Ty::Fn(_)));
        let first = values.into_iter().take(self.is_marked().into());
        let lent = lent.iter().map(|&id| &self.checked.locals[id]);
        closures.into_iter().chain(first).chain(lent).chain([result]).any(Ty::has_view)
    }
}
