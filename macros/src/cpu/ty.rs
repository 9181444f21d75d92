//! Types and literals.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Ident;
use tile_kernel_compiler::ir::{Domain, Element};

use super::{Writer, lang, temporary};
use crate::tree::*;

impl Writer<'_> {
    pub(super) fn element(self, element: Elem, span: Span) -> TokenStream {
        match element {
            Elem::Known(known) => known.path(span),
            Elem::Generic(position) => self.generic(position, span),
            Elem::Omitted | Elem::Variable(_) => quote_spanned!(span=> _),
        }
    }

    pub(super) fn count(self, count: Count, span: Span) -> TokenStream {
        match count {
            Count::Known(count) => count.to_token_stream(),
            Count::Generic(position) => self.generic(position, span),
        }
    }

    fn generic(self, position: usize, span: Span) -> TokenStream {
        let mut name = self.checked.function.generics[position].name.clone();
        name.set_span(name.span().located_at(span));
        name.into_token_stream()
    }

    pub(super) fn ty(self, ty: &Ty, span: Span) -> TokenStream {
        self.ty_in(ty, &quote_spanned!(span=> '_), span)
    }

    pub(super) fn ty_in(self, ty: &Ty, lifetime: &TokenStream, span: Span) -> TokenStream {
        if ty.has_record()
            && let Some(name) = self.spelt(ty, lifetime, span)
        {
            return name;
        }
        let element = ty.element().map(|element| self.element(element, span));
        let parts = ty.parts().iter().map(|part| self.ty_in(part, lifetime, span));
        let item = |name: &str| {
            let (lang, name) = (lang(span), Ident::new(name, span));
            quote_spanned!(span=> #lang::#name)
        };
        let access = |writable| item(if writable { "Writable" } else { "Shared" });
        match *ty {
            Ty::Scalar(_) => element.unwrap_or_default(),
            Ty::Tile(_) => {
                let tile = item("Tile");
                quote_spanned!(span=> #tile<#element>)
            }
            Ty::Tuple(_) => quote_spanned!(span=> (#(#parts,)*)),
            Ty::Array(_, len) => {
                let len = self.count(len, span);
                quote_spanned!(span=> [#(#parts)*; #len])
            }
            Ty::Option(_) => quote_spanned!(span=> ::core::option::Option<#(#parts)*>),
            Ty::View { rank, writable, .. } => {
                let (view, rank, access) = (item("View"), self.count(rank, span), access(writable));
                quote_spanned!(span=> #view<#lifetime, #element, #rank, #access>)
            }
            Ty::Place { is_scalar, writable, .. } => {
                let (place, access) =
                    (item(if is_scalar { "ScalarPlace" } else { "Place" }), access(writable));
                quote_spanned!(span=> #place<#lifetime, #element, #access>)
            }
            Ty::Fn(_) => {
                let mut parameters: Vec<_> = parts.collect();
                let result = parameters.pop();
                quote_spanned!(span=> impl ::core::ops::Fn(#(#parameters),*) -> #result)
            }
            Ty::Shape => item("Sides"),
            Ty::Record(_) | Ty::Never | Ty::Variable(_) => quote_spanned!(span=> _),
        }
    }

    /// A literal of a type that Rust has no literals for is cast from the widest one.
    pub(super) fn literal(self, literal: &Literal, element: Elem, span: Span) -> TokenStream {
        let (text, is_native) = match (literal, element) {
            (&Literal::Bool(value), _) => {
                return syn::LitBool::new(value, span).into_token_stream();
            }
            (Literal::Int(value), Elem::Known(known)) => (format!("{value}{}", known.name()), true),
            (Literal::Int(value @ ..0), _) => (format!("{value}i64"), false),
            (Literal::Int(value), _) => (format!("{value}u64"), false),
            (Literal::Float(single, _), _)
                if element == Elem::sized(Element::F32) && single.is_finite() =>
            {
                (format!("{single:?}f32"), true)
            }
            (Literal::Float(_, double), _) => {
                (format!("{double:?}f64"), element == Elem::sized(Element::F64))
            }
        };
        let minus = text.starts_with('-').then(|| quote_spanned!(span=> -));
        let number =
            text.trim_start_matches('-').parse().ok().map(|mut number: proc_macro2::Literal| {
                number.set_span(span);
                number
            });
        let number = quote_spanned!(span=> #minus #number);
        if is_native { number } else { self.cast(number, false, element, span) }
    }

    pub(super) fn cast(
        self,
        value: TokenStream,
        is_tile: bool,
        to: Elem,
        span: Span,
    ) -> TokenStream {
        let (lang, to) = (lang(span), self.element(to, span));
        let owner = Ident::new(if is_tile { "Tile" } else { "Element" }, span);
        quote_spanned!(span=> #lang::#owner::cast::<#to>(#value))
    }
}

/// The trait that has the scalar methods and constants of a domain.
pub(super) fn trait_of(domain: Domain, span: Span) -> TokenStream {
    let (lang, name) = (lang(span), Ident::new(Bound::needed_for(domain).name(), span));
    quote_spanned!(span=> #lang::#name)
}

/// Has rustc confirm that a name means what the parser took it to.
pub(super) fn confirm(path: &syn::Path, mention: Mention) -> TokenStream {
    let span = Site::of(path).focus;
    let lang = lang(span);
    let types = match mention {
        Mention::Element(known) => {
            let known = known.path(span);
            quote_spanned!(span=> #known, #path)
        }
        Mention::Tile => quote_spanned!(span=> #lang::Tile<bool>, #path<bool>),
        Mention::Tensor => quote_spanned!(span=> #lang::Tensor<bool, 1>, #path<bool, 1>),
    };
    quote_spanned!(span=> #lang::built_in_type::<#types>();)
}

/// Any value of the type. Not every tuple or array is `Default`.
pub(super) fn placeholder(ty: &Ty, span: Span) -> TokenStream {
    let parts = ty.parts().iter().map(|part| placeholder(part, span));
    match ty {
        Ty::Tuple(_) => quote_spanned!(span=> (#(#parts,)*)),
        Ty::Array(..) => quote_spanned!(span=> ::core::array::from_fn(|_| #(#parts)*)),
        Ty::Record(_) => quote_spanned!(span=> ::tile_kernel::__private::Record::placeholder()),
        _ => quote_spanned!(span=> ::core::default::Default::default()),
    }
}

/// A copy of what is at `place`. Every value is `Copy` in a kernel, whatever its type derives.
pub(super) fn copied(ty: &Ty, place: &dyn ToTokens, span: Span) -> TokenStream {
    let part = temporary("part", span);
    let inner = |ty| copied(ty, &quote_spanned!(span=> (*#part)), span);
    match ty {
        Ty::Record(_) => quote_spanned!(span=> ::tile_kernel::__private::Record::copy(&#place)),
        Ty::Tuple(items) if ty.has_record() => {
            let items = items.iter().zip(0..).map(|(ty, index)| {
                let index = syn::Index { index, span };
                copied(ty, &quote_spanned!(span=> #part.#index), span)
            });
            quote_spanned!(span=> (match &#place { #part => (#(#items,)*) }))
        }
        Ty::Array(item, _) if ty.has_record() => {
            let item = inner(item);
            quote_spanned!(span=> <[_; _]>::each_ref(&#place).map(|#part| #item))
        }
        Ty::Option(payload) if ty.has_record() => {
            let payload = inner(payload);
            quote_spanned!(span=> ::core::option::Option::as_ref(&#place).map(|#part| #payload))
        }
        _ => quote_spanned!(span=> ::core::clone::Clone::clone(&#place)),
    }
}
