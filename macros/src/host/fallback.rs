//! A launcher for a kernel whose declaration is wrong, so that its callers add no errors.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use super::{Head, launcher, signature};

pub(crate) fn fallback(item: &syn::ItemFn) -> TokenStream {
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
    let structure = launcher::structure(&head, &constants, &arguments);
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
            }
            impl __tk::Kernel for #name {
                fn table() -> &'static __tk::KernelTable {
                    loop {}
                }
                fn meta(_: &[usize], _: &[__tk::Argument<'_>]) -> Self {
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
