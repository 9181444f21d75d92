//! Checks a kernel's signature, and reads its parameters and arguments.

use syn::{FnArg, GenericArgument, GenericParam, Ident, Pat, PathArguments, Type, TypeParamBound};
use tile_kernel_compiler::ir::{self, ArgumentKind};
use tile_kernel_compiler::output::MAX_TENSOR_MAPS;

use super::spread::{self, Spread};
use super::{Constants, list, refuse};
use crate::declaration::{Argument, ElementType, Primitive};
use crate::grouping::bare_ty;
use crate::limits::ARGUMENTS;

pub(super) const EXPECTED: &str = "a kernel's argument is a scalar, `&[T]`, `&mut [T]`, \
    `&Tensor<T, RANK>`, `&mut Tensor<T, RANK>`, a `#[tile_type]` of scalars, or an `Option` of one \
    of those";

/// The runtime keeps a launch's flags in a `u128`.
const MAX_FLAGS: usize = 128;
/// CUDA's limit on a kernel's parameters.
const MAX_PARAMETER_BYTES: usize = 32_764;
/// The launch header, and the tensor maps with their padding and their mask.
const RESERVED_BYTES: usize = 128 + 128 * (MAX_TENSOR_MAPS + 1);

pub(super) struct Signature {
    pub(super) types: Vec<TypeParameter>,
    pub(super) constants: Vec<Ident>,
    pub(super) arguments: Vec<Argument>,
    pub(super) parameters: Vec<Parameter>,
}

/// One of the function's parameters, which is one argument unless it is spread.
pub(super) struct Parameter {
    /// The position of its first argument.
    pub(super) first: usize,
    pub(super) spread: Option<Spread>,
}

pub(super) struct TypeParameter {
    pub(super) name: Ident,
    /// The last segment of each trait that bounds it.
    pub(super) bounds: Vec<Ident>,
}

pub(super) fn parse(signature: &syn::Signature, fetched: &Constants<'_>) -> syn::Result<Signature> {
    check_qualifiers(signature)?;
    let (types, constants) = parse_generics(&signature.generics)?;
    let names: Vec<Ident> = types.iter().map(|parameter| parameter.name.clone()).collect();
    let (mut arguments, mut parameters) = (Vec::<Argument>::new(), Vec::new());
    for (position, input) in signature.inputs.iter().enumerate() {
        let (name, written) = named(input)?;
        let kernel = spread::names_a_type(written, &signature.generics).then(|| fetched.root());
        let (own, spread) = match kernel.flatten().transpose()? {
            Some(kernel) => {
                spread::arguments(kernel, name, written, &kernel.parameters[position].1)?
            }
            None => (vec![parse_argument(input, &names)?], None),
        };
        parameters.push(Parameter { first: arguments.len(), spread });
        for argument in own {
            let name = &argument.name;
            if arguments.iter().any(|earlier| earlier.name == *name) || constants.contains(name) {
                return refuse(name, format!("the name `{name}` is taken; choose another"));
            }
            arguments.push(argument);
        }
    }
    check_limits(&signature.ident, &arguments)?;
    Ok(Signature { types, constants, arguments, parameters })
}

fn check_qualifiers(signature: &syn::Signature) -> syn::Result<()> {
    let plain = "a kernel is a plain `fn`; remove this";
    if let Some(token) = &signature.constness {
        return refuse(token, plain);
    }
    if let Some(token) = &signature.asyncness {
        return refuse(token, plain);
    }
    if let Some(abi) = &signature.abi {
        return refuse(abi, plain);
    }
    if let Some(variadic) = &signature.variadic {
        return refuse(variadic, plain);
    }
    if let Some(token) = &signature.unsafety {
        return refuse(token, "launching is always safe; put an `unsafe` block inside the kernel");
    }
    match &signature.output {
        syn::ReturnType::Type(_, ty) if !matches!(&**ty, Type::Tuple(t) if t.elems.is_empty()) => {
            refuse(
                ty,
                "a kernel returns nothing; store its result in a `&mut` argument, \
                 or make this a `#[tile_fn]` helper",
            )
        }
        _ => Ok(()),
    }
}

fn parse_generics(generics: &syn::Generics) -> syn::Result<(Vec<TypeParameter>, Vec<Ident>)> {
    let (mut types, mut constants) = (Vec::new(), Vec::new());
    for parameter in &generics.params {
        match parameter {
            GenericParam::Lifetime(lifetime) => {
                return refuse(lifetime, "a kernel needs no lifetimes; remove this one");
            }
            GenericParam::Type(syn::TypeParam { default: Some(default), .. }) => {
                return refuse(default, "list the types in the attribute, as in `T = [f32, f16]`");
            }
            GenericParam::Const(syn::ConstParam { default: Some(default), .. }) => {
                return refuse(default, "give the value in the attribute, as in `BLOCK = 1024`");
            }
            GenericParam::Type(parameter) => types.push(TypeParameter {
                name: parameter.ident.clone(),
                bounds: trait_names(&parameter.bounds).collect(),
            }),
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
                if last_segment(ty).is_none_or(|segment| segment.ident != "usize") {
                    return refuse(
                        ty,
                        format!(
                            "a kernel's constants are `usize`; make `{ident}` an ordinary \
                             argument (a `bool` argument costs no branch at run time)"
                        ),
                    );
                }
                constants.push(ident.clone());
            }
        }
    }
    for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
        if let syn::WherePredicate::Type(predicate) = predicate
            && let Some(bounded) = last_segment(&predicate.bounded_ty)
            && let Some(parameter) = types.iter_mut().find(|known| known.name == bounded.ident)
        {
            parameter.bounds.extend(trait_names(&predicate.bounds));
        }
    }
    if let Some(TypeParameter { name, .. }) = types.iter().find(|t| t.bounds.is_empty()) {
        return refuse(
            name,
            format!("say what `{name}` is: `{name}: Element`, `Num`, `Int` or `Float`"),
        );
    }
    Ok((types, constants))
}

fn trait_names<'a>(
    bounds: impl IntoIterator<Item = &'a TypeParamBound>,
) -> impl Iterator<Item = Ident> {
    bounds.into_iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.clone()),
        _ => None,
    })
}

fn named(input: &FnArg) -> syn::Result<(&Ident, &Type)> {
    let FnArg::Typed(typed) = input else {
        return refuse(input, "a kernel is a free function; it cannot take `self`");
    };
    let Pat::Ident(syn::PatIdent { ident, by_ref: None, subpat: None, .. }) = &*typed.pat else {
        return refuse(&typed.pat, "give this argument a plain name, such as `x` or `_x`");
    };
    Ok((ident, &typed.ty))
}

/// An argument whose type is written out.
pub(super) fn parse_argument(input: &FnArg, generic: &[Ident]) -> syn::Result<Argument> {
    let (name, written) = named(input)?;
    let payload = optional(written);
    let (element, kind) = parse_type(payload.unwrap_or(written), generic)?;
    Ok(Argument { name: name.clone(), element, kind, optional: payload.is_some(), part: None })
}

/// What an `Option` holds.
pub(super) fn optional(ty: &Type) -> Option<&Type> {
    match generic_arguments(ty, "Option").as_deref() {
        Some([GenericArgument::Type(inner)]) => Some(inner),
        _ => None,
    }
}

fn parse_type(ty: &Type, generic: &[Ident]) -> syn::Result<(ElementType, ArgumentKind)> {
    let Type::Reference(reference) = bare_ty(ty) else {
        if generic_arguments(ty, "Tensor").is_some() {
            return refuse(ty, "take a tensor by reference: `&Tensor<..>` or `&mut Tensor<..>`");
        }
        let element = parse_element(ty, generic).or_else(|_| refuse(ty, EXPECTED))?;
        return Ok((element, ArgumentKind::Scalar));
    };
    let writable = reference.mutability.is_some();
    if let Type::Slice(slice) = bare_ty(&reference.elem) {
        return Ok((parse_element(&slice.elem, generic)?, ArgumentKind::Slice { writable }));
    }
    match generic_arguments(&reference.elem, "Tensor").as_deref() {
        Some([GenericArgument::Type(element), rank]) => {
            let known = match rank {
                GenericArgument::Const(rank) => list::number(rank).ok(),
                _ => None,
            };
            let Some(rank) = known.filter(|rank| (1..=ir::MAX_RANK).contains(rank)) else {
                return refuse(
                    rank,
                    format!("write the rank as a number from 1 to {}", ir::MAX_RANK),
                );
            };
            Ok((parse_element(element, generic)?, ArgumentKind::Tensor { rank, writable }))
        }
        Some(_) => {
            refuse(&reference.elem, "a tensor has an element type and a rank: `Tensor<f32, 2>`")
        }
        None => refuse(ty, EXPECTED),
    }
}

fn parse_element(ty: &Type, generic: &[Ident]) -> syn::Result<ElementType> {
    match last_segment(ty).filter(|segment| segment.arguments.is_none()) {
        Some(segment) if generic.contains(&segment.ident) => {
            Ok(ElementType::Generic(segment.ident.clone()))
        }
        segment => match segment.and_then(|segment| Primitive::named(&segment.ident.to_string())) {
            Some(primitive) => Ok(ElementType::Known(primitive)),
            None => refuse(ty, list::NOT_AN_ELEMENT),
        },
    }
}

fn check_limits(kernel: &Ident, arguments: &[Argument]) -> syn::Result<()> {
    let may_be_bool = |argument: &Argument| match argument.element {
        ElementType::Known(primitive) => primitive.element() == ir::Element::Bool,
        ElementType::Generic(_) => true,
    };
    let flags = |a: &Argument| {
        usize::from(a.optional) + usize::from(a.kind == ArgumentKind::Scalar && may_be_bool(a))
    };
    let limits = [
        ("arguments", arguments.len(), ARGUMENTS),
        ("flags, variants and `Option`s", arguments.iter().map(flags).sum(), MAX_FLAGS),
    ];
    if let Some((what, count, limit)) = limits.into_iter().find(|&(_, count, limit)| count > limit)
    {
        return refuse(
            kernel,
            format!("this kernel has {count} {what}, and the limit is {limit}; pass fewer"),
        );
    }
    let bytes = arguments.iter().map(|argument| match argument.kind {
        ArgumentKind::Slice { .. } => 16,
        kind => 8 + 16 * kind.rank(),
    });
    match bytes.sum::<usize>() {
        bytes if bytes + RESERVED_BYTES <= MAX_PARAMETER_BYTES => Ok(()),
        bytes => refuse(
            kernel,
            format!(
                "this kernel has {bytes} bytes of parameters, but CUDA allows \
                 {MAX_PARAMETER_BYTES}, and a launch keeps {RESERVED_BYTES} of those; a tensor takes \
                 8 and 16 more for each axis, so merge axes, pass slices, or stack tensors in one"
            ),
        ),
    }
}

fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    match bare_ty(ty) {
        Type::Path(path) if path.qself.is_none() => path.path.segments.last(),
        _ => None,
    }
}

/// What stands between the angle brackets, if the type has this name.
fn generic_arguments<'a>(ty: &'a Type, name: &str) -> Option<Vec<&'a GenericArgument>> {
    match &last_segment(ty).filter(|segment| segment.ident == name)?.arguments {
        PathArguments::AngleBracketed(arguments) => Some(arguments.args.iter().collect()),
        _ => Some(Vec::new()),
    }
}
