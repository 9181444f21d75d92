//! The items of `#[tile_type]` and `#[tile_impl]`, as plain Rust.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Token, parse_quote};

use super::scalars::scalars;
use super::ty::{confirm, copied, placeholder};
use super::{Writer, function, lang, temporary};
use crate::check::Checked;
use crate::grouping::bare_ty;
use crate::tree::*;

/// The item, with the traits that kernels need of it. `parsed` is `None` if it has a mistake.
pub(crate) fn tile_type(item: &syn::Item, parsed: Option<&TypeItem>) -> TokenStream {
    let mut item = item.clone();
    let (mut traits, mentions) = (None, parsed.iter().flat_map(|parsed| &parsed.mentions));
    match &mut item {
        syn::Item::Struct(syn::ItemStruct { attrs, ident, generics, .. })
        | syn::Item::Enum(syn::ItemEnum { attrs, ident, generics, .. }) => {
            if parsed.is_none_or(|parsed| parsed.ty.contains(&Ty::is_tile)) {
                remove_copy(attrs);
            }
            let record = parsed.and_then(|parsed| parsed.ty.record());
            traits = record.map(|record| self::traits(record, ident, generics));
            Fields { own: &ident.clone() }.visit_item_mut(&mut item);
        }
        // A kernel's body spells out what an alias stands for, and so does not use it.
        syn::Item::Type(alias) => alias.attrs.push(parse_quote!(#[allow(dead_code)])),
        _ => {}
    }
    let mentions = mentions.map(|(path, mention)| confirm(path, *mention));
    quote! {
        #item
        #[allow(warnings, single_use_lifetimes, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            fn confirm_names() { #(#mentions)* }
            #traits
        };
    }
}

/// A tile is `Copy` in a kernel, but the CPU's are not.
fn remove_copy(attributes: &mut [syn::Attribute]) {
    for attribute in attributes.iter_mut().filter(|attribute| attribute.path().is_ident("derive")) {
        if let Ok(traits) =
            attribute.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated)
        {
            let is_other =
                |path: &&syn::Path| path.segments.last().is_none_or(|last| last.ident != "Copy");
            let others = traits.iter().filter(is_other);
            *attribute = parse_quote!(#[derive(#(#others),*)]);
        }
    }
}

/// Makes the CPU's views of slices and tensors.
struct Fields<'a> {
    own: &'a syn::Ident,
}

impl VisitMut for Fields<'_> {
    fn visit_type_mut(&mut self, ty: &mut syn::Type) {
        match &*ty {
            syn::Type::Reference(syn::TypeReference {
                lifetime: Some(lifetime),
                mutability,
                elem,
                ..
            }) => {
                let arguments = match bare_ty(elem) {
                    syn::Type::Slice(syn::TypeSlice { elem, .. }) => quote!(#elem, 1),
                    syn::Type::Path(tensor) => match tensor.path.segments.last() {
                        Some(syn::PathSegment {
                            ident,
                            arguments: syn::PathArguments::AngleBracketed(list),
                        }) if ident == "Tensor" => {
                            let arguments = list.args.iter();
                            quote!(#(#arguments),*)
                        }
                        _ => return,
                    },
                    _ => return,
                };
                let lang = lang(Span::call_site());
                let access = if mutability.is_some() { quote!(Writable) } else { quote!(Shared) };
                *ty =
                    syn::Type::Verbatim(quote!(#lang::View<#lifetime, #arguments, #lang::#access>));
            }
            // A type that holds itself has been refused, and rustc would advise a `Box`.
            syn::Type::Path(own) if own.path.is_ident(self.own) || own.path.is_ident("Self") => {
                *ty = parse_quote!(());
            }
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

fn traits(record: &Rc<Record>, name: &syn::Ident, generics: &syn::Generics) -> TokenStream {
    let (parameters, arguments, clause) = generics.split_for_impl();
    let (id, elements) = (record.definition.id, generics.type_params().map(|each| &each.ident));
    let (span, private) = (Span::call_site(), quote!(::tile_kernel::__private));
    let any = case(record, 0, record.fields_of(0).iter().map(|ty| placeholder(ty, span)));
    let copies = (0..record.definition.cases.len()).map(|position| {
        let (pattern, names) = opened(record, position);
        let fields = record.fields_of(position).iter().zip(names);
        let copy = case(record, position, fields.map(|(ty, name)| copied(ty, &name, span)));
        quote!(#pattern => #copy,)
    });
    let scalars = scalars(record).into_iter();
    quote! {
        #[diagnostic::do_not_recommend]
        impl #parameters #private::TileType for #name #arguments #clause {
            type Identity = #private::Identity<#id, (#(#elements,)*)>;
        }
        impl #parameters #private::Record for #name #arguments #clause {
            fn placeholder() -> Self { #any }
            fn copy(&self) -> Self { match self { #(#copies)* } }
        }
        #(impl #parameters #private::Scalars for #name #arguments #clause { #scalars })*
    }
}

/// A literal or a pattern of one case, with these as its fields.
pub(super) fn case(
    record: &Record,
    case: usize,
    fields: impl Iterator<Item: ToTokens>,
) -> TokenStream {
    let Case { name, members, .. } = &record.definition.cases[case];
    let variant = record.definition.is_enum.then(|| quote!(::#name));
    quote!(Self #variant { #(#members: #fields),* })
}

/// The pattern for a reference to one case, and the place of each field that it binds.
pub(super) fn opened(record: &Record, position: usize) -> (TokenStream, Vec<TokenStream>) {
    let name = |field| temporary(&format!("field_{field}"), Span::call_site());
    let names = record.definition.cases[position].fields.clone().map(name);
    (case(record, position, names.clone()), names.map(|name| quote!((*#name))).collect())
}

/// The `impl`, given each of its functions as checked. rustdoc is shown it as it was written.
pub(crate) fn tile_impl(item: &syn::ItemImpl, methods: &[Rc<Checked>]) -> TokenStream {
    let Some((first, owner)) =
        methods.first().and_then(|first| Some((first, first.function.owner.as_ref()?)))
    else {
        return item.into_token_stream();
    };
    let writer = Writer { checked: first, result: &first.function.result };
    let lifetime = owner.has_view().then(|| quote!('view,));
    let owner = writer.ty_in(owner, &quote!('view), Site::of(&item.self_ty).focus);

    let functions = item.items.iter().filter_map(|member| match member {
        syn::ImplItem::Fn(function) => Some(function),
        _ => None,
    });
    let functions =
        functions.zip(methods).map(|(syn::ImplItemFn { attrs, vis, sig, .. }, checked)| {
            let syn::Signature { unsafety, fn_token, ident, .. } = sig;
            function(checked, sig, quote!(#(#attrs)* #vis #unsafety #fn_token #ident), quote!())
        });
    let syn::ItemImpl { attrs, impl_token, generics, .. } = item;
    let (types, clause, outline) = (generics.type_params(), &generics.where_clause, outline(item));
    quote! {
        #[cfg(doc)]
        #outline
        #[cfg(not(doc))]
        #[allow(single_use_lifetimes, clippy::all, clippy::pedantic, clippy::nursery)]
        #(#attrs)*
        #impl_token<#lifetime #(#types),*> #owner #clause { #(#functions)* }
    }
}

/// The `impl` with its signatures alone.
pub(crate) fn outline(item: &syn::ItemImpl) -> TokenStream {
    let mut item = item.clone();
    for member in &mut item.items {
        if let syn::ImplItem::Fn(function) = member {
            function.block = parse_quote!({ loop {} });
        }
    }
    quote!(#[allow(unused)] #item)
}
