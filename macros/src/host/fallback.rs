//! A launcher for a kernel whose declaration is wrong, so that its callers add no errors.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::Ident;

use super::{Head, launcher, signature};
use crate::shapes::Shapes;

pub(crate) fn fallback(attribute: &TokenStream, item: &syn::ItemFn) -> TokenStream {
    let (vis, name, generics) = (&item.vis, &item.sig.ident, &item.sig.generics);
    let types: Vec<Ident> = generics.type_params().map(|t| t.ident.clone()).collect();
    let constants: Vec<Ident> = generics.const_params().map(|c| c.ident.clone()).collect();

    let (mut arguments, mut parameters, mut taken) = (Vec::new(), Vec::new(), constants.clone());
    for input in &item.sig.inputs {
        match signature::parse_argument(input, &types) {
            Ok(argument) if !taken.contains(&argument.name) => {
                taken.push(argument.name.clone());
                parameters.push(launcher::parameter(&argument));
                arguments.push(argument);
            }
            _ => parameters.push(quote!(_: impl ::core::marker::Sized)),
        }
    }
    let head = Head { attrs: Vec::new(), vis: vis.clone(), name: name.clone() };
    let names = Shapes::parse(&item.sig).map(|shapes| shapes.names).unwrap_or_default();
    let structure = launcher::structure(&head, &constants, &names, &arguments);
    let programs = quote!(::core::result::Result<[usize; 3], ::tile_kernel::Error>);
    // Without `grid = ..`, the user may have written a method of that name.
    let is_grid = |token| matches!(token, TokenTree::Ident(entry) if entry == "grid");
    let grid = (attribute.clone().into_iter().any(is_grid)).then(|| {
        quote!(
            pub fn grid(&self) -> (usize,) {
                loop {}
            }
        )
    });
    quote! {
        #structure

        #[allow(warnings)]
        #vis fn #name<'a, #(#types: ::tile_kernel::Element),*>(
            #(#parameters),*
        ) -> ::tile_kernel::Launch<'a, #name, 0> {
            loop {}
        }

        #[allow(warnings)]
        const _: () = {
            use ::tile_kernel::__private as __tk;
            impl #name {
                pub const VARIANTS: &'static [::tile_kernel::Variant] = &[];
                #grid
            }
            impl __tk::Kernel for #name {
                fn table() -> &'static __tk::KernelTable {
                    loop {}
                }
                fn meta(_: &[usize], _: &[__tk::Argument<'_>]) -> Self {
                    loop {}
                }
            }
            impl ::tile_kernel::HasGrid for #name {
                fn __programs(&self) -> #programs {
                    loop {}
                }
            }
            impl __tk::Untuned for #name {}
            unsafe impl<T> ::tile_kernel::Supports<T> for #name {
                const ENTRY: __tk::Entry = ::core::unreachable!();
            }
        };
    }
}
