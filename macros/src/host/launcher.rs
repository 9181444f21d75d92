//! The launcher function, and the struct of the same name.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::Ident;
use tile_kernel_compiler::ir::ArgumentKind;

use super::host_expr::HostExpr;
use super::space::Rule;
use super::{Declaration, Head, plain};
use crate::declaration::{Argument, ElementType, Primitive};

pub(super) fn emit(
    declaration: &Declaration,
    table: TokenStream,
    cpu_body: Option<TokenStream>,
) -> TokenStream {
    let Declaration { head, arguments, space, .. } = declaration;
    let name = &head.name;
    let structure = structure(head, &space.constants, arguments);
    let function = function(declaration);
    let cpu = declaration.original.is_none().then(|| cpu_function(declaration, cpu_body));
    let host_functions = host_functions(declaration);
    let supports = supports(declaration);
    let untuned = (!space.is_tuned()).then(|| quote!(impl __tk::Untuned for #name {}));

    let (values, inputs) = (local("values"), local("arguments"));
    let constants = space.constants.iter().enumerate().map(|(i, name)| quote!(#name: #values[#i]));
    let fields = arguments.iter().enumerate().filter(|(_, a)| meta_type(a).is_some());
    let fields = fields.map(|(position, argument)| {
        let (name, value) = (&argument.name, host_value(argument, position));
        quote!(#name: #value)
    });
    quote! {
        #structure
        #function
        #[allow(dead_code, deprecated, non_snake_case, unused_variables)]
        const _: () = {
            use ::tile_kernel::__private as __tk;
            #table
            impl #name {
                /// Every variant of this kernel, with its CUDA C.
                pub const VARIANTS: &'static [::tile_kernel::Variant] = &__TILE_VARIANTS;
                #host_functions
            }
            impl __tk::Kernel for #name {
                fn table() -> &'static __tk::KernelTable {
                    &__TILE_KERNEL
                }
                fn meta(#values: &[usize], #inputs: &[__tk::Argument<'_>]) -> Self {
                    Self { #(#constants,)* #(#fields,)* }
                }
            }
            #untuned
            #supports
        };
        #cpu
    }
}

/// The type of the grid lambda's argument.
pub(super) fn structure(head: &Head, constants: &[Ident], arguments: &[Argument]) -> TokenStream {
    let Head { vis, name, .. } = head;
    let doc = format!(
        "What the grid lambda of [`{0}()`] sees: the constants, and the arguments' shapes.",
        plain(name)
    );
    let fields = arguments.iter().filter_map(|argument| {
        let (name, ty) = (&argument.name, meta_type(argument)?);
        Some(quote!(#[doc = "The argument of this name."] pub #name: #ty))
    });
    quote! {
        #[doc = #doc]
        #[allow(dead_code, non_camel_case_types, non_snake_case)]
        #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug)]
        #[non_exhaustive]
        #vis struct #name {
            #(#[doc = "The constant of this name."] pub #constants: usize,)*
            #(#fields,)*
        }
    }
}

fn function(declaration: &Declaration) -> TokenStream {
    let Declaration { head: Head { attrs, vis, name }, arguments, .. } = declaration;
    let attrs = attrs.iter().filter(|attr| !is_lint(attr));
    let types = type_names(declaration);
    let choice = type_choice(types.iter().map(ToTokens::to_token_stream));
    let supported =
        (!types.is_empty()).then(|| quote!(where #name: ::tile_kernel::Supports<#choice>));
    let parameters = arguments.iter().map(parameter);
    let values = arguments.iter().map(|argument| {
        let name = &argument.name;
        let convert = match argument.kind {
            ArgumentKind::Scalar if argument.optional => quote!(optional_scalar),
            ArgumentKind::Scalar => quote!(scalar),
            ArgumentKind::Slice { writable: false } => quote!(slice),
            ArgumentKind::Slice { writable: true } => quote!(slice_mut),
            ArgumentKind::Tensor { writable: false, .. } => quote!(tensor),
            ArgumentKind::Tensor { writable: true, .. } => quote!(tensor_mut),
        };
        let convert = quote!(::tile_kernel::__private::Argument::#convert);
        if argument.optional && argument.kind != ArgumentKind::Scalar {
            quote!(#name.map_or(::tile_kernel::__private::Argument::NONE, #convert))
        } else {
            quote!(#convert(#name))
        }
    });
    let (count, inputs) = (arguments.len(), local("arguments"));
    let documented = declaration.original.as_ref().filter(|_| declaration.head.attrs.is_empty());
    let doc = documented.and_then(|original| original.segments.last()).map(|original| {
        let doc = format!("The kernel `{}`, for other types or constants.", original.ident);
        quote!(#[doc = #doc])
    });
    quote! {
        #doc
        #(#attrs)*
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        #vis fn #name<'a, #(#types: ::tile_kernel::Element),*>(
            #(#parameters),*
        ) -> ::tile_kernel::Launch<'a, #name, #count>
        #supported
        {
            let #inputs = [#(#values),*];
            // SAFETY: the arguments and the entry were both generated from the kernel's signature.
            unsafe {
                ::tile_kernel::Launch::new(#inputs, &<#name as ::tile_kernel::Supports<#choice>>::ENTRY)
            }
        }
    }
}

/// One parameter of the launcher function.
pub(super) fn parameter(argument: &Argument) -> TokenStream {
    let (name, element) = (&argument.name, element_type(&argument.element));
    let rank = proc_macro2::Literal::usize_unsuffixed(argument.kind.rank());
    let ty = match (argument.kind, argument.kind.is_writable(), argument.optional) {
        (ArgumentKind::Scalar, ..) => element,
        (_, false, true) => quote!(::tile_kernel::View<'a, #element, #rank>),
        (_, true, true) => quote!(::tile_kernel::ViewMut<'a, #element, #rank>),
        (_, false, false) => quote!(impl ::tile_kernel::IntoView<'a, #element, #rank>),
        (_, true, false) => quote!(impl ::tile_kernel::IntoViewMut<'a, #element, #rank>),
    };
    let ty = optional(argument, ty);
    quote!(#name: #ty)
}

/// One `Supports` for each choice of types. Its constant is evaluated only where it is used, so
/// the CPU body is instantiated only for the types that a program launches.
fn supports(declaration: &Declaration) -> TokenStream {
    let name = &declaration.head.name;
    let original = declaration.original.as_ref();
    let owner = |inherited: bool| match original {
        Some(original) if inherited => original.to_token_stream(),
        _ => name.to_token_stream(),
    };
    let implement = |(position, choice): (usize, Vec<(Ident, Primitive)>)| {
        let types: Vec<_> = choice.iter().map(|&(_, ty)| ty.path(Span::call_site())).collect();
        let function = |name: Ident, expr: &HostExpr| {
            let owner = owner(expr.inherited);
            quote!(#owner::#name::<#(#types),*>)
        };
        let sizes = selectors(declaration).map(|(name, by)| function(size_function(name), by));
        let key = match &declaration.space.key {
            Some(key) => function(format_ident!("__key"), key),
            None => quote!(__tk::shape_buckets),
        };
        let (cpu, choice) = (owner(true), type_choice(types.iter().cloned()));
        quote! {
            // SAFETY: the entry's functions are those of this kernel, for these types.
            unsafe impl ::tile_kernel::Supports<#choice> for #name {
                const ENTRY: __tk::Entry = __tk::Entry {
                    types: #position,
                    sizes: &[#(#sizes),*],
                    key: #key,
                    cpu: #cpu::__cpu::<#(#types),*>,
                };
            }
        }
    };
    declaration.space.type_choices().into_iter().enumerate().map(implement).collect()
}

fn selectors(declaration: &Declaration) -> impl Iterator<Item = (&Ident, &HostExpr)> {
    declaration.space.rules.iter().filter_map(|(name, rule)| match rule {
        Rule::Selected { by, .. } => Some((name, &**by)),
        _ => None,
    })
}

fn size_function(constant: &Ident) -> Ident {
    format_ident!("__size_{}", constant, span = Span::call_site())
}

/// The attribute's expressions as functions, which a specialisation can call from any module.
fn host_functions(declaration: &Declaration) -> TokenStream {
    let (types, inputs) = (type_names(declaration), local("arguments"));
    let function = |name: Ident, output: TokenStream, body: TokenStream| {
        let used = declaration.arguments.iter().enumerate();
        let bindings = used.filter_map(|(position, argument)| {
            // The expression's own token, since an override is written in another macro's scope.
            let name = find_ident(body.clone(), &argument.name)?;
            let value = host_value(argument, position);
            Some(quote!(let #name = #value;))
        });
        quote! {
            #[doc(hidden)]
            pub fn #name<#(#types: ::tile_kernel::Element),*>(
                #inputs: &[__tk::Argument<'_>],
            ) -> #output {
                #(#bindings)*
                #body
            }
        }
    };
    let sizes = selectors(declaration).filter(|(_, by)| !by.inherited);
    let sizes = sizes
        .map(|(name, by)| function(size_function(name), quote!(usize), by.expr.to_token_stream()));
    let key = declaration.space.key.iter().filter(|key| !key.inherited).map(|key| {
        let parts = match &key.expr {
            syn::Expr::Tuple(tuple) => tuple.elems.iter().collect(),
            syn::Expr::Paren(paren) => vec![&*paren.expr],
            part => vec![part],
        };
        function(format_ident!("__key"), quote!(u64), quote!(__tk::hash_key(&(#(&(#parts),)*))))
    });
    sizes.chain(key).collect()
}

fn find_ident(tokens: TokenStream, name: &Ident) -> Option<Ident> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Ident(ident) if ident == *name => Some(ident),
        TokenTree::Group(group) => find_ident(group.stream(), name),
        _ => None,
    })
}

/// The entry of the CPU device. It stands outside the launcher's `allow`s, so that the body gets
/// the warnings of any function.
fn cpu_function(declaration: &Declaration, body: Option<TokenStream>) -> TokenStream {
    let Declaration { head, arguments, generics, space, .. } = declaration;
    let (name, call) = (&head.name, local("call"));
    let lints = head.attrs.iter().filter(|attr| is_lint(attr));
    let (bounded, clause) = (generics.type_params(), &generics.where_clause);
    let types = type_names(declaration);
    let locals: Vec<_> = (0..arguments.len()).map(|i| local(&format!("argument_{i}"))).collect();
    let values = arguments.iter().enumerate().map(|(position, argument)| {
        let value = match argument.kind {
            ArgumentKind::Scalar => quote!(#call.scalar(#position)),
            // SAFETY: the caller passes arguments of the kernel's signature.
            _ => quote!(unsafe { #call.view(#position) }),
        };
        if argument.optional { quote!(#call.is_some(#position).then(|| #value)) } else { value }
    });
    let constants = (0..space.constants.len()).map(|position| quote!(#call.constant(#position)));
    let run = match body {
        Some(body) => quote! {
            #body
            #(let #locals = #values;)*
            #call.run(&|| __tile_kernel_body::<#(#types),*>(#(#constants,)* #(#locals),*))
        },
        // The crate has an error, so this never runs.
        None => quote!(#call.run(&|| {})),
    };
    quote! {
        impl #name {
            #[doc(hidden)]
            #[allow(dead_code, clippy::too_many_arguments)]
            #(#lints)*
            pub unsafe fn __cpu<#(#bounded),*>(
                #call: &::tile_kernel::__private::CpuCall<'_>,
            ) -> ::core::result::Result<(), ::tile_kernel::Error>
            #clause
            {
                #run
            }
        }
    }
}

/// An argument as the host sees it: a scalar's value, or the shape of memory.
fn host_value(argument: &Argument, position: usize) -> TokenStream {
    let inputs = local("arguments");
    let value = match argument.kind.rank() {
        0 => {
            let element = element_type(&argument.element);
            quote!(#inputs[#position].value::<#element>())
        }
        rank => quote!(#inputs[#position].shape::<#rank>()),
    };
    if argument.optional { quote!(#inputs[#position].is_some().then(|| #value)) } else { value }
}

/// The struct is not generic, so it leaves out scalars of a generic type.
fn meta_type(argument: &Argument) -> Option<TokenStream> {
    let ty = match (argument.kind.rank(), &argument.element) {
        (0, ElementType::Generic(_)) => return None,
        (0, element) => element_type(element),
        (rank, _) => quote!(::tile_kernel::Shape<#rank>),
    };
    Some(optional(argument, ty))
}

fn optional(argument: &Argument, ty: TokenStream) -> TokenStream {
    if argument.optional { quote!(::core::option::Option<#ty>) } else { ty }
}

fn element_type(element: &ElementType) -> TokenStream {
    match element {
        ElementType::Known(primitive) => primitive.path(Span::call_site()),
        ElementType::Generic(name) => name.to_token_stream(),
    }
}

fn type_names(declaration: &Declaration) -> Vec<&Ident> {
    declaration.space.types.iter().map(|(parameter, _)| &parameter.name).collect()
}

/// The parameter of `Supports`: one type as it is, any other number as a tuple.
fn type_choice(types: impl Iterator<Item = TokenStream>) -> TokenStream {
    match &types.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        types => quote!((#(#types),*)),
    }
}

fn is_lint(attr: &syn::Attribute) -> bool {
    ["allow", "expect", "warn", "deny", "forbid"].iter().any(|level| attr.path().is_ident(level))
}

/// A variable that the user's code cannot name.
fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
