//! The launcher function, and the struct of the same name.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use tile_kernel_compiler::ir::ArgumentKind;

use super::signature::Parameter;
use super::spread::Spread;
use super::text::as_written;
use super::{Declaration, Head, functions, plain};
use crate::declaration::{Argument, ElementType, Primitive};
use crate::shapes::{Name, Position};

pub(super) fn emit(
    declaration: &Declaration,
    table: TokenStream,
    cpu_body: Option<TokenStream>,
) -> TokenStream {
    let Declaration { head, arguments, names, space, .. } = declaration;
    let name = &head.name;
    let structure = structure(head, &space.constants, names, arguments);
    let function = function(declaration);
    let cpu = declaration.original.is_none().then(|| cpu_function(declaration, cpu_body));
    let (host_functions, grid) = (functions::emit(declaration), functions::grid(declaration));
    let supports = supports(declaration);
    let untuned = (!space.is_tuned()).then(|| quote!(impl __tk::Untuned for #name {}));

    let (values, inputs) = (local("values"), local("arguments"));
    let constants = space.constants.iter().enumerate().map(|(i, name)| quote!(#name: #values[#i]));
    let axes = names.iter().map(|name| {
        let (name, length) = (&name.ident, axis_length(name, arguments));
        quote!(#name: #length)
    });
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
                    Self { #(#constants,)* #(#axes,)* #(#fields,)* }
                }
            }
            #untuned
            #grid
            #supports
        };
        #cpu
    }
}

/// The type of the grid lambda's argument.
pub(super) fn structure(
    head: &Head,
    constants: &[Ident],
    names: &[Name],
    arguments: &[Argument],
) -> TokenStream {
    let Head { vis, name, .. } = head;
    let doc = format!(
        "What the grid lambda of [`{0}()`] sees: the constants, the named axes and the arguments' shapes.",
        plain(name)
    );
    let names = names.iter().map(|name| &name.ident);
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
            #(#[doc = "The length of the axes of this name."] pub #names: usize,)*
            #(#fields,)*
        }
    }
}

fn function(declaration: &Declaration) -> TokenStream {
    let Declaration { head: Head { attrs, vis, name }, arguments, .. } = declaration;
    let attrs = attrs.iter().filter(|attr| !is_lint(attr));
    let types = type_names(declaration);
    let choice = type_choice(types.iter().map(ToTokens::to_token_stream));
    let bounds = record_bounds(declaration);
    let supported =
        (!types.is_empty()).then(|| quote!(where #name: ::tile_kernel::Supports<#choice>, #bounds));
    let (mut parameters, mut spreads, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for Parameter { first, spread } in &declaration.parameters {
        let Some(spread) = spread else {
            parameters.push(parameter(&arguments[*first]));
            values.push(erased(&arguments[*first]));
            continue;
        };
        let (name, words) = (&spread.name, spread.words());
        parameters.push(spread.parameter(declaration.original.is_some()));
        spreads.push(quote!(#[allow(unused_variables)] let #name = #words;));
        values.extend(arguments[*first..][..spread.len].iter().enumerate().map(
            |(at, argument)| {
                let element = element_type(&argument.element);
                quote!(::tile_kernel::__private::Argument::word::<#element>(#name[#at]))
            },
        ));
    }
    let (count, inputs) = (arguments.len(), local("arguments"));
    let documented = declaration.original.as_ref().filter(|_| declaration.head.attrs.is_empty());
    let doc = documented.and_then(|original| original.segments.last()).map(|original| {
        let doc = format!("The kernel `{}`, for other types or constants.", original.ident);
        quote!(#[doc = #doc])
    });
    // An undocumented kernel stays so, for `missing_docs`.
    let is_documented = doc.is_some() || attrs.clone().any(|attr| attr.path().is_ident("doc"));
    let contract = contract_lines(declaration).into_iter().filter(|_| is_documented);
    quote! {
        #doc
        #(#attrs)*
        #(#[doc = #contract])*
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments, clippy::multiple_bound_locations, clippy::needless_pass_by_value)]
        #vis fn #name<'a, #(#types: ::tile_kernel::Element),*>(
            #(#parameters),*
        ) -> ::tile_kernel::Launch<'a, #name, #count>
        #supported
        {
            #(#spreads)*
            let #inputs = [#(#values),*];
            // SAFETY: the arguments and the entry were both generated from the kernel's signature.
            unsafe {
                ::tile_kernel::Launch::new(#inputs, &<#name as ::tile_kernel::Supports<#choice>>::ENTRY)
            }
        }
    }
}

/// The kernel's own bounds, where the launcher names a record that may need them.
fn record_bounds(
    Declaration { parameters, generics, original, .. }: &Declaration,
) -> Option<TokenStream> {
    let names_record = original.is_none() && parameters.iter().any(|each| each.spread.is_some());
    let bounds =
        generics.type_params().map(|syn::TypeParam { ident, bounds, .. }| quote!(#ident: #bounds));
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    names_record.then(|| quote!(#(#bounds,)* #(#predicates,)*))
}

/// The runtime's `Argument` for a parameter of the launcher.
fn erased(argument: &Argument) -> TokenStream {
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
}

/// The shapes and requirements for rustdoc, which the launcher's signature does not show.
fn contract_lines(Declaration { arguments, shapes, space, .. }: &Declaration) -> Vec<String> {
    let shapes = shapes.iter().map(|shape| {
        format!("- `{}` is `[{}]`", arguments[shape.argument].name, as_written(&shape.tokens))
    });
    let requirements = space.conditions.iter().filter(|condition| condition.axis.is_none());
    let requirements = requirements.map(|condition| format!("- `{}`", condition.expr.text()));
    let mut lines: Vec<String> = shapes.chain(requirements).collect();
    if !lines.is_empty() {
        lines.splice(..0, ["", "# Requirements", ""].map(String::from));
    }
    lines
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
    let implement = |generics: TokenStream, types: Vec<TokenStream>, position: TokenStream| {
        let host = functions::entry_fields(declaration, &types);
        let (cpu, choice) = (declaration.owner(true), type_choice(types.iter().cloned()));
        quote! {
            // SAFETY: the entry's functions are those of this kernel, for these types.
            unsafe impl #generics ::tile_kernel::Supports<#choice> for #name {
                const ENTRY: __tk::Entry = __tk::Entry {
                    types: #position,
                    #host
                    cpu: #cpu::__cpu::<#(#types),*>,
                };
            }
        }
    };
    if let Some(positions) = model_floats(declaration) {
        let (ty, bound) = (local("__T"), quote!(::tile_kernel::ModelFloat));
        let position = quote!([#(#positions),*][<#ty as #bound>::POSITION]);
        let all = implement(quote!(<#ty: #bound>), vec![quote!(#ty)], position);
        return quote!(#[diagnostic::do_not_recommend] #all);
    }
    let choices = declaration.space.type_choices().into_iter().enumerate();
    let one = |(position, choice): (usize, Vec<(Ident, Primitive)>)| {
        let types = choice.iter().map(|&(_, ty)| ty.path(Span::call_site()));
        implement(quote!(), types.collect(), quote!(#position))
    };
    choices.map(one).collect()
}

/// Where the list has each `ModelFloat`, if the kernel is generic over just those.
fn model_floats(declaration: &Declaration) -> Option<Vec<usize>> {
    let [(parameter, types)] = &declaration.space.types[..] else { return None };
    let is_implied = |bound: &Ident| ["Element", "Num", "Float", "Copy"].iter().any(|b| bound == b);
    let position = |name: &&str| types.iter().position(|ty| ty.name() == *name);
    let has_plain_bounds = declaration.generics.where_clause.is_none()
        && declaration.generics.type_params().all(|p| p.bounds.len() == parameter.bounds.len())
        && parameter.bounds.iter().all(is_implied);
    (types.len() == 3 && has_plain_bounds)
        .then(|| ["f32", "f16", "bf16"].iter().map(position).collect())?
}

/// The entry of the CPU device. It stands outside the launcher's `allow`s, so that the body gets
/// the warnings of any function.
fn cpu_function(declaration: &Declaration, body: Option<TokenStream>) -> TokenStream {
    let Declaration { head, arguments, generics, space, .. } = declaration;
    let (name, call) = (&head.name, local("call"));
    let lints = head.attrs.iter().filter(|attr| is_lint(attr));
    let (bounded, clause) = (generics.type_params(), &generics.where_clause);
    let types = type_names(declaration);
    let (mut bindings, mut values) = (Vec::new(), Vec::new());
    for &Parameter { first: position, ref spread } in &declaration.parameters {
        // A record need not be `Copy`, so each program makes its own.
        if let Some(Spread { len, .. }) = spread {
            values.push(quote!(#call.record::<_, #len>(#position)));
            continue;
        }
        let (argument, name) = (&arguments[position], local(&format!("argument_{position}")));
        let mut value = match argument.kind {
            ArgumentKind::Scalar => quote!(#call.scalar(#position)),
            // SAFETY: the caller passes arguments of the kernel's signature.
            _ => quote!(unsafe { #call.view(#position) }),
        };
        if argument.optional {
            value = quote!(#call.is_some(#position).then(|| #value));
        }
        bindings.push(quote!(let #name = #value;));
        values.push(quote!(#name));
    }
    let constants = (0..space.constants.len()).map(|position| quote!(#call.constant(#position)));
    let run = match body {
        Some(body) => quote! {
            #body
            #(#bindings)*
            #call.run(&|| __tile_kernel_body::<#(#types),*>(#(#constants,)* #(#values),*))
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
pub(super) fn host_value(argument: &Argument, position: usize) -> TokenStream {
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

/// The value of a name that `#[shape]` binds.
pub(super) fn axis_length(name: &Name, arguments: &[Argument]) -> TokenStream {
    let inputs = local("arguments");
    let sources = name.sources(|argument| arguments[argument].optional).into_iter();
    let lengths = sources.map(|Position { argument, axis }| quote!(#inputs[#argument].dim(#axis)));
    lengths.reduce(|a, b| quote!(::core::cmp::max(#a, #b))).unwrap_or_default()
}

/// The struct is not generic, so it leaves out scalars of a generic type.
pub(super) fn meta_type(argument: &Argument) -> Option<TokenStream> {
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

pub(super) fn element_type(element: &ElementType) -> TokenStream {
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
pub(super) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
