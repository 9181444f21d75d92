//! Generics, parameters and results.

use syn::visit::Visit;
use syn::{Ident, Result};

use super::method::passing;
use super::{Parser, check_attributes};
use crate::shapes::{Shapes, lone_name, without_shape};
use crate::tree::*;

impl Parser {
    pub(super) fn generics(&mut self, signature: &syn::Signature, role: Role) -> Result<()> {
        if role == Role::Helper {
            check_helper(signature)?;
        }
        for parameter in &signature.generics.params {
            let (name, kind) = match parameter {
                syn::GenericParam::Lifetime(_) => continue,
                syn::GenericParam::Type(ty) => {
                    (&ty.ident, GenericKind::Type(bound(ty, &signature.generics)?))
                }
                syn::GenericParam::Const(constant)
                    if names_in_types(signature, &constant.ident) =>
                {
                    let local = LocalKind::Count(self.generics.len());
                    (&constant.ident, GenericKind::Count(self.declare(&constant.ident, local)))
                }
                syn::GenericParam::Const(constant) => {
                    let element = self.element(&constant.ty)?;
                    let local = self.declare(&constant.ident, LocalKind::Constant);
                    (&constant.ident, GenericKind::Value(local, element))
                }
            };
            self.generics.push(Generic { name: name.clone(), kind });
        }
        Ok(())
    }

    pub(super) fn signature(
        &mut self,
        signature: &syn::Signature,
        role: Role,
    ) -> Result<(Vec<(Pattern, Ty)>, Ty)> {
        let mut parameters = Vec::new();
        for input in &signature.inputs {
            let typed = match input {
                syn::FnArg::Typed(typed) => typed,
                syn::FnArg::Receiver(_) if self.owner.is_some() => {
                    parameters.push(self.record_parameter(input)?);
                    continue;
                }
                syn::FnArg::Receiver(_) => refuse!(
                    Site::of(input),
                    "a helper is a free function; for a method, mark its `impl` `#[tile_impl]`"
                ),
            };
            match role {
                Role::Kernel => check_attributes(&without_shape(&typed.attrs))?,
                _ => check_attributes(&typed.attrs)?,
            }
            if matches!(passing(input, &self.scope), Passing::Reference { .. }) {
                parameters.push(self.record_parameter(input)?);
                continue;
            }
            let ty = self.parameter_ty(&typed.ty)?;
            parameters.push((self.pattern(&typed.pat)?, ty));
        }
        let shapes = Shapes::parse(signature)?;
        for axis in shapes.written.iter().flat_map(|shape| shape.axes.iter().flatten()) {
            // Otherwise `#[shape(M, K)]` would be told only that there is no value `M`.
            if let Some(name) = lone_name(axis).filter(|name| self.local(name).is_none()) {
                self.callee(&name.clone().into(), Usage::Axis)?;
            }
        }
        for name in shapes.names {
            let sources = name.sources(|argument| matches!(parameters[argument].1, Ty::Option(_)));
            let local = self.declare(&name.ident, LocalKind::Immutable);
            self.axes.push(NamedAxis { local, sources });
        }
        Ok((parameters, self.result_ty(&signature.output)?))
    }
}

fn check_helper(signature: &syn::Signature) -> Result<()> {
    let qualifier = (signature.constness.map(|word| ("const", word.span)))
        .or(signature.asyncness.map(|word| ("async", word.span)))
        .or(signature.abi.as_ref().map(|abi| ("extern", abi.extern_token.span)));
    if let Some((word, span)) = qualifier {
        refuse!(Site::at(span), "a helper cannot be `{word}`; remove it");
    }
    Ok(())
}

pub(super) fn bound(parameter: &syn::TypeParam, generics: &syn::Generics) -> Result<Bound> {
    let name = &parameter.ident;
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let in_where = predicates.filter_map(|predicate| match predicate {
        syn::WherePredicate::Type(syn::PredicateType {
            bounded_ty: syn::Type::Path(ty),
            bounds,
            ..
        }) if ty.path.is_ident(name) => Some(bounds),
        _ => None,
    });
    let mut strongest = None;
    for written in parameter.bounds.iter().chain(in_where.flatten()) {
        let bound = match written {
            syn::TypeParamBound::Trait(bound) => bound.path.segments.last(),
            _ => None,
        };
        if let Some(part) = bound
            .filter(|part| part.ident.to_string().starts_with("Fn") && !part.arguments.is_none())
        {
            refuse!(
                Site::of(part),
                "a closure has no type parameter; give its parameter the type `impl Fn(..)`"
            );
        }
        // rustc checks any other.
        strongest = strongest.max(bound.and_then(|part| Bound::named(&part.ident.to_string())));
    }
    strongest.ok_or_else(|| {
        Site::of(name).error(format_args!(
            "`{name}` needs a bound: write `{name}: Float`, or `Int`, `Num` or `Element`"
        ))
    })
}

/// Whether the type of a parameter or of the result names `constant`.
fn names_in_types(signature: &syn::Signature, constant: &Ident) -> bool {
    struct Search<'a>(&'a Ident, bool);
    impl Visit<'_> for Search<'_> {
        fn visit_path(&mut self, path: &syn::Path) {
            self.1 |= path.is_ident(self.0);
            syn::visit::visit_path(self, path);
        }
    }
    let mut search = Search(constant, false);
    signature.inputs.iter().for_each(|input| search.visit_fn_arg(input));
    search.visit_return_type(&signature.output);
    search.1
}
