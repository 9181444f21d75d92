//! Writes a function as plain Rust over `tile_kernel::__private::lang`.
//!
//! Every inferred type is spelled out and every path is absolute, so rustc either agrees with the
//! checker or refuses the code. Tokens keep the user's spans, for lints, hover and fault lines.

mod call;
mod closure;
mod constant;
mod control;
mod expr;
mod record;
mod scalars;
mod signature;
mod tile_type;
mod ty;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;

use crate::check::Checked;
use crate::tree::*;
pub(crate) use constant::{confirm_constant, constant};
use signature::Signature;
pub(crate) use tile_type::{outline, tile_impl, tile_type};

/// The item that the launcher nests in its CPU entry.
pub(crate) fn kernel(
    checked: &Checked,
    item: &syn::ItemFn,
    attribute: &TokenStream,
) -> TokenStream {
    // An argument that only the attribute names is used all the same.
    let writer = Writer { checked, result: &checked.function.result };
    let uses = checked.function.parameters.iter().filter_map(|(pattern, _)| {
        let PatternKind::Bind(id) = pattern.kind else { return None };
        let Local { name, .. } = &checked.function.locals[id];
        let local = names(attribute.clone(), name).then(|| writer.local(id, name.span()))?;
        Some(quote!(let _ = &#local;))
    });
    function(checked, &item.sig, quote!(fn __tile_kernel_body), uses.collect())
}

fn names(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => names(group.stream(), name),
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}

/// rustdoc is shown the signature as it was written.
pub(crate) fn helper(checked: &Checked, item: &syn::ItemFn) -> TokenStream {
    let syn::ItemFn { attrs, vis, sig, .. } = item;
    let syn::Signature { unsafety, fn_token, ident, .. } = sig;
    let real = function(checked, sig, quote!(#(#attrs)* #vis #unsafety #fn_token #ident), quote!());
    quote! {
        #[cfg(doc)]
        #(#attrs)*
        #vis #sig { loop {} }
        #[cfg(not(doc))]
        #real
    }
}

/// A function whose body does not check, with that body as it is, so that an editor can complete
/// what is being typed. `signature` is the same function with another body.
pub(crate) fn draft(signature: &Checked, item: &syn::ItemFn) -> TokenStream {
    let syn::ItemFn { vis, sig: syn::Signature { ident, generics, .. }, block, .. } = item;
    let writer = Writer { checked: signature, result: &signature.function.result };
    let parameters = signature.function.parameters.iter().map(|(pattern, ty)| {
        let (pattern, ty) = (writer.pattern(pattern, false), writer.ty(ty, ident.span()));
        quote!(#pattern: #ty)
    });
    let (result, clause) = (writer.ty(writer.result, ident.span()), &generics.where_clause);
    let axes = writer.named_axes();
    quote!(#vis fn #ident #generics(#(#parameters),*) -> #result #clause { #axes #block })
}

fn function(
    checked: &Checked,
    signature: &syn::Signature,
    head: TokenStream,
    uses: TokenStream,
) -> TokenStream {
    let (function, clause) = (&checked.function, &signature.generics.where_clause);
    let writer = Writer { checked, result: &function.result };
    let Signature { generics, parameters, result, prologue } = writer.signature(signature);
    let mentions = function.mentions.iter().map(|(path, mention)| ty::confirm(path, *mention));
    let (axes, body) = (writer.named_axes(), writer.expr(&function.body));
    let quiet = quote! {
        #[allow(unused_parens, unused_braces, non_shorthand_field_patterns, single_use_lifetimes, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
    };
    quote_spanned! {function.name.span()=>
        #quiet
        #head<#(#generics),*>(#(#parameters),*) -> #result #clause {
            #(#mentions)*
            #prologue
            #uses
            #axes
            #body
        }
    }
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    checked: &'a Checked,
    /// What the function or closure round here returns.
    result: &'a Ty,
}

impl Writer<'_> {
    /// Takes the hygiene of its declaration, so that rustc resolves it as the parser did.
    fn local(self, id: LocalId, at: Span) -> Ident {
        let Local { name, text, kind, .. } = &self.checked.function.locals[id];
        if *kind == LocalKind::Constant {
            // Under its own name it would be a pattern for any `const` of the user's module.
            return temporary(&format!("_{}_{id}", text.trim_matches('_').to_lowercase()), at);
        } else if text == "self" {
            // A `move` closure binds what it captures anew, which `self` does not allow.
            return temporary("_self", at);
        }
        let mut name = name.clone();
        name.set_span(name.span().located_at(at));
        name
    }

    /// Binds the names of a kernel's `#[shape]`s.
    fn named_axes(self) -> TokenStream {
        let Function { axes, parameters, locals, .. } = &self.checked.function;
        let binding = |NamedAxis { local, sources }: &NamedAxis| {
            let lengths = sources.iter().filter_map(|source| {
                let (Pattern { kind: PatternKind::Bind(id), site }, ty) =
                    &parameters[source.argument]
                else {
                    return None;
                };
                let (argument, axis) = (self.local(*id, site.focus), source.axis);
                Some(match ty {
                    Ty::Option(_) => quote!(#argument.unwrap_or_default().dim(#axis)),
                    _ => quote!(#argument.dim(#axis)),
                })
            });
            let length = lengths.reduce(|a, b| quote!(::core::cmp::max(#a, #b)));
            let name = &locals[*local].name;
            quote!(#[allow(unused_variables)] let #name: ::core::primitive::usize = #length;)
        };
        axes.iter().map(binding).collect()
    }

    /// Leaves the function after a fault, which makes what it returns irrelevant.
    fn give_up(self, span: Span) -> TokenStream {
        let placeholder = ty::placeholder(self.result, span);
        quote_spanned!(span=> return #placeholder)
    }

    fn fail(self, message: &str, span: Span) -> TokenStream {
        let (lang, give_up) = (lang(span), self.give_up(span));
        quote_spanned!(span=> { #lang::fail(#message); #give_up })
    }
}

fn lang(span: Span) -> TokenStream {
    quote_spanned!(span=> ::tile_kernel::__private::lang)
}

/// A name that the user's code cannot see.
fn temporary(name: &str, at: Span) -> Ident {
    format_ident!("{name}", span = Span::mixed_site().located_at(at))
}
