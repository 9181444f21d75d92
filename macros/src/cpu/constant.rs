//! `#[tile_const]`s, and the check that no plain constant hides one.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use tile_kernel_compiler::ir::Domain;

use super::temporary;
use crate::check::Checked;
use crate::grouping::parenthesize;
use crate::parse::path_text;
use crate::tree::*;

/// The constant, and its value again under the same name among the types. A plain `const` may hide
/// the first from the CPU, but not the second, nor the macro from which the GPU gets the value.
pub(crate) fn constant(item: &syn::ItemConst) -> TokenStream {
    let syn::ItemConst { vis, ident, ty, .. } = item;
    let twin = quote! {
        #[doc(hidden)]
        #[allow(warnings, missing_debug_implementations, clippy::all, clippy::pedantic)]
        #vis enum #ident {}
        #[allow(warnings, clippy::all, clippy::pedantic, clippy::nursery)]
        impl #ident {
            #[doc(hidden)]
            pub const VALUE: #ty = #ident;
        }
    };
    parenthesize(quote!(#item #twin))
}

/// Has rustc confirm that no plain constant hides the one at `path`.
pub(crate) fn confirm_constant(path: &syn::Path, constant: &Checked) -> TokenStream {
    let value = marked_constant(path, &constant.function.result);
    quote! {
        #[allow(unused_parens, clippy::all, clippy::pedantic, clippy::nursery)]
        const _: () = { let _ = #value; };
    }
}

/// The marked constant's value. If a plain one hides it with another, the user meant that.
pub(super) fn marked_constant(path: &syn::Path, ty: &Ty) -> TokenStream {
    let span = Site::of(path).focus;
    let (value, name) = (quote_spanned!(span=> #path::VALUE), path_text(path));
    let is_same = same(ty, quote!(#path), value.clone(), span);
    let message = format!("this `{name}` is hiding a `#[tile_const]`; mark it too, or rename it");
    quote_spanned! {span=> {
        const _: () = ::core::assert!(#is_same, #message);
        #value
    }}
}

/// Whether two constants have the same bits. A `const` cannot call `PartialEq`.
fn same(ty: &Ty, a: TokenStream, b: TokenStream, span: Span) -> TokenStream {
    let [left, right, at] = ["left", "right", "at"].map(|name| temporary(name, span));
    match ty {
        Ty::Scalar(Elem::Known(known)) if Domain::Bits.contains(known.element()) => {
            quote_spanned!(span=> #a == #b)
        }
        Ty::Scalar(_) => quote_spanned!(span=> #a.to_bits() == #b.to_bits()),
        Ty::Tuple(items) => {
            let items = items.iter().enumerate().map(|(index, ty)| {
                let index = syn::Index::from(index);
                same(ty, quote!(#a.#index), quote!(#b.#index), span)
            });
            quote_spanned!(span=> true #(&& #items)*)
        }
        Ty::Array(item, _) => {
            let is_same = same(item, quote!(#left[#at]), quote!(#right[#at]), span);
            quote_spanned! {span=> ({
                let ([#left, #right], mut #at) = ([#a, #b], 0);
                while #at < #left.len() && #is_same {
                    #at += 1;
                }
                #at == #left.len()
            })}
        }
        Ty::Option(payload) => {
            let is_same = same(payload, quote!(#left), quote!(#right), span);
            let option = quote_spanned!(span=> ::core::option::Option);
            quote_spanned! {span=> (match [#a, #b] {
                [#option::Some(#left), #option::Some(#right)] => #is_same,
                [#left, #right] => #left.is_none() && #right.is_none(),
            })}
        }
        // No `const` holds a tile or a view.
        _ => quote_spanned!(span=> true),
    }
}
