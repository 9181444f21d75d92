//! Types as they are written.

use std::rc::Rc;

use quote::ToTokens;
use syn::Result;
use tile_kernel_compiler::ir::MAX_RANK;

use super::{Parser, advice, bare, is_type_path, path_text, without_generics};
use crate::declaration::Primitive;
use crate::grouping::bare_ty;
use crate::limits::{AGGREGATE_SIZE, check_aggregate};
use crate::tree::*;

pub(super) const TYPES: &str = "a kernel has scalars, `Tile<T>`, `&[T]`, `&Tensor<T, RANK>`, \
    `#[tile_type]`s, and tuples, arrays and `Option`s of those";

impl Parser {
    /// A type with no `_` in it.
    pub(super) fn written_ty(&mut self, written: &syn::Type) -> Result<Ty> {
        let ty = self.ty(written)?;
        if ty.contains(&|ty| ty.element() == Some(Elem::Omitted)) {
            refuse!(Site::of(written), "`_` is not inferred here; write the element type");
        }
        Ok(ty)
    }

    /// The same, or else `impl Fn(..) -> ..`.
    pub(super) fn parameter_ty(&mut self, written: &syn::Type) -> Result<Ty> {
        let bounds = match bare_ty(written) {
            syn::Type::ImplTrait(ty) => &ty.bounds,
            syn::Type::Reference(syn::TypeReference { elem, mutability: None, .. })
                if let syn::Type::ImplTrait(ty) = bare_ty(elem) =>
            {
                &ty.bounds
            }
            _ => return self.written_ty(written),
        };
        let signature = bounds.iter().find_map(|bound| {
            let syn::TypeParamBound::Trait(bound) = bound else { return None };
            let last = bound.path.segments.last().filter(|last| last.ident == "Fn")?;
            let syn::PathArguments::Parenthesized(signature) = &last.arguments else { return None };
            Some(signature)
        });
        let Some(syn::ParenthesizedGenericArguments { inputs, output, .. }) = signature else {
            refuse!(
                Site::of(written),
                "the only `impl` type is `impl Fn(..)`; have the closure return what it would change"
            );
        };
        let mut parts = inputs.iter().map(|ty| self.written_ty(ty)).collect::<Result<Vec<_>>>()?;
        parts.push(self.result_ty(output)?);
        Ok(Ty::Fn(parts.into()))
    }

    pub(super) fn result_ty(&mut self, written: &syn::ReturnType) -> Result<Ty> {
        match written {
            syn::ReturnType::Default => Ok(Ty::unit()),
            syn::ReturnType::Type(_, ty) => self.written_ty(ty),
        }
    }

    pub(super) fn ty(&mut self, written: &syn::Type) -> Result<Ty> {
        let ty = self.any_ty(written)?;
        check_aggregate(Site::of(written), &ty).map(|()| ty)
    }

    fn any_ty(&mut self, ty: &syn::Type) -> Result<Ty> {
        Ok(match bare_ty(ty) {
            syn::Type::Tuple(tuple) => {
                Ty::Tuple(tuple.elems.iter().map(|item| self.any_ty(item)).collect::<Result<_>>()?)
            }
            syn::Type::Array(array) => {
                Ty::Array(Rc::new(self.any_ty(&array.elem)?), self.count(&array.len)?)
            }
            syn::Type::Reference(reference) => self.view_ty(reference)?,
            syn::Type::Path(syn::TypePath { qself: None, path }) => {
                match (last_name(path).as_str(), &arguments(path)[..]) {
                    ("Tile", [syn::GenericArgument::Type(element)]) => {
                        self.mention(path, Mention::Tile);
                        Ty::Tile(self.element(element)?)
                    }
                    ("Option", [syn::GenericArgument::Type(item)]) => {
                        Ty::Option(Rc::new(self.any_ty(item)?))
                    }
                    ("Tile", _) => refuse!(
                        Site::of(ty),
                        "a tile's type names its element type and no shape, as in `Tile<f32>`"
                    ),
                    ("Tensor", _) => refuse!(
                        Site::of(ty),
                        "a tensor is borrowed: write `&Tensor<T, RANK>` or `&mut Tensor<T, RANK>`"
                    ),
                    (name, _) if self.scope.is_unsized(path) => {
                        refuse!(
                            Site::of(ty),
                            "`{name}` is borrowed: write `&{name}` or `&mut {name}`"
                        )
                    }
                    _ => match self.element_named(path) {
                        Some(element) => Ty::Scalar(element),
                        None => self.named_type(path)?.unwrap_or_else(Ty::unit),
                    },
                }
            }
            syn::Type::ImplTrait(_) => refuse!(
                Site::of(ty),
                "only a helper's parameter can be a closure; make the closure where it is used"
            ),
            _ => refuse!(Site::of(ty), "this type is not supported; {TYPES}"),
        })
    }

    /// Whether `written` is a tensor or a slice with no `&`.
    pub(super) fn is_unsized(&self, written: &syn::Type) -> bool {
        match bare_ty(written) {
            syn::Type::Slice(_) => true,
            syn::Type::Path(ty) => {
                last_name(&ty.path) == "Tensor" || self.scope.is_unsized(&ty.path)
            }
            _ => false,
        }
    }

    fn view_ty(&mut self, reference: &syn::TypeReference) -> Result<Ty> {
        let writable = reference.mutability.is_some();
        let path = match bare_ty(&reference.elem) {
            syn::Type::Slice(slice) => {
                let element = self.element(&slice.elem)?;
                return Ok(Ty::View { element, rank: Count::Known(1), writable });
            }
            syn::Type::Path(ty) if last_name(&ty.path) == "Tensor" => &ty.path,
            syn::Type::Path(ty) if is_type_path(&ty.path) => match self.named_type(&ty.path)? {
                Some(Ty::View { element, rank, .. }) if self.scope.is_unsized(&ty.path) => {
                    return Ok(Ty::View { element, rank, writable });
                }
                Some(_) => refuse!(Site::of(reference), "{}", advice::BORROWED_VALUE),
                None => return Ok(Ty::unit()),
            },
            _ => refuse!(Site::of(reference), "{}", advice::BORROWED_VALUE),
        };
        let (element, rank) = match arguments(path)[..] {
            [syn::GenericArgument::Type(element), syn::GenericArgument::Const(rank)] => {
                (element, self.count(rank)?)
            }
            [syn::GenericArgument::Type(element), syn::GenericArgument::Type(rank)] => {
                (element, self.count(&syn::parse2(rank.to_token_stream())?)?)
            }
            _ => refuse!(
                Site::of(path),
                "a tensor's type names its element type and rank, as in `Tensor<f32, 2>`"
            ),
        };
        if matches!(rank, Count::Known(rank) if !(1..=MAX_RANK).contains(&rank)) {
            refuse!(Site::of(path), "a tensor has 1 to {MAX_RANK} axes");
        }
        self.mention(path, Mention::Tensor);
        Ok(Ty::View { element: self.element(element)?, rank, writable })
    }

    pub(super) fn element(&mut self, ty: &syn::Type) -> Result<Elem> {
        let element = match bare_ty(ty) {
            syn::Type::Infer(_) => Some(Elem::Omitted),
            syn::Type::Path(syn::TypePath { qself: None, path }) if self.may_name_type(path) => {
                match self.named_type(path)? {
                    Some(Ty::Scalar(element)) => Some(element),
                    Some(_) => None,
                    None => Some(Elem::BOOL),
                }
            }
            syn::Type::Path(syn::TypePath { qself: None, path }) => self.element_named(path),
            _ => None,
        };
        element.ok_or_else(|| {
            Site::of(ty).error(
                "expected an element type: `bool`, an integer of up to 64 bits, a float, a type \
                 parameter, or an alias of one",
            )
        })
    }

    pub(super) fn element_named(&mut self, path: &syn::Path) -> Option<Elem> {
        let is_type = |generic: &Generic| {
            matches!(generic.kind, GenericKind::Type(_)) && path.is_ident(&generic.name)
        };
        if let Some(position) = self.generics.iter().position(is_type) {
            return Some(Elem::Generic(position));
        }
        if self.may_name_type(path) {
            return self.aliased_element(path);
        }
        let last = path.segments.last().filter(|part| part.arguments.is_none())?;
        let primitive = Primitive::named(&last.ident.to_string())?;
        self.mention(path, Mention::Element(primitive));
        Some(Elem::Known(primitive))
    }

    /// An array's length or a tensor's rank.
    pub(super) fn count(&mut self, written: &syn::Expr) -> Result<Count> {
        match bare(written) {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => {
                let count = number.base10_parse()?;
                if count > AGGREGATE_SIZE {
                    refuse!(
                        Site::of(number),
                        "an array holds at most {AGGREGATE_SIZE} values; use a tile"
                    );
                }
                return Ok(Count::Known(count));
            }
            syn::Expr::Path(name) => {
                let local = name.path.get_ident().and_then(|name| self.local(name));
                if let Some(LocalKind::Count(position)) = local.map(|id| self.locals[id].kind) {
                    return Ok(Count::Generic(position));
                }
            }
            _ => {}
        }
        refuse!(
            Site::of(written),
            "an array's length or a tensor's rank must be a number; for a tile of this size, write \
             `zeros::<T>([..])` or `full([..], value)`"
        )
    }

    fn mention(&mut self, path: &syn::Path, mention: Mention) {
        let path = without_generics(path);
        let text = path_text(&path);
        if !self.mentions.iter().any(|old| old.1 == mention && path_text(&old.0) == text) {
            self.mentions.push((path, mention));
        }
    }
}

/// The generic arguments at the end of a path.
pub(super) fn arguments(path: &syn::Path) -> Vec<&syn::GenericArgument> {
    match path.segments.last().map(|part| &part.arguments) {
        Some(syn::PathArguments::AngleBracketed(list)) => list.args.iter().collect(),
        _ => Vec::new(),
    }
}

/// The last name in a path.
pub(super) fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|part| part.ident.to_string()).unwrap_or_default()
}
