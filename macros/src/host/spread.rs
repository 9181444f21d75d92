//! Parameters whose types name a `#[tile_type]`. A record is spread over several arguments: its
//! scalars in order, with a flag before the fields of each variant and the payload of each `Option`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::Ident;
use syn::visit::{self, Visit};
use tile_kernel_compiler::ir::ArgumentKind;

use super::signature::Parameter;
use super::{plain, refuse};
use crate::declaration::{Argument, ElementType, Primitive};
use crate::grouping::bare_ty;
use crate::parse::is_type_path;
use crate::shapes::Shapes;
use crate::tree::{Count, Elem, Function, Record, Ty, member_name};

/// One of a kernel's parameters that is a record, or an `Option` of one.
pub(super) struct Spread {
    pub(super) name: Ident,
    written: syn::Type,
    /// The record's id and element types, by which rustc confirms what `written` names.
    identity: TokenStream,
    is_optional: bool,
    /// How many arguments it takes.
    pub(super) len: usize,
}

impl Spread {
    /// The launcher's parameter. A specialisation may be where the type's path means nothing.
    pub(super) fn parameter(&self, is_specialised: bool) -> TokenStream {
        let Self { name, written, identity, .. } = self;
        let private = quote!(::tile_kernel::__private);
        let any = quote!(impl #private::TileType<Identity = #identity> + #private::Scalars);
        match (is_specialised, self.is_optional) {
            (false, _) => quote!(#name: #written),
            (true, false) => quote!(#name: #any),
            (true, true) => quote!(#name: ::core::option::Option<#any>),
        }
    }

    /// The array with a word for each of its arguments.
    pub(super) fn words(&self) -> TokenStream {
        let Self { name, identity, len, .. } = self;
        quote!(::tile_kernel::__private::spread::<#identity, #len>(&#name))
    }
}

/// Whether a parameter's type may name a record or an alias.
pub(super) fn names_a_type(written: &syn::Type, generics: &syn::Generics) -> bool {
    struct Search<'a>(&'a syn::Generics, bool);
    impl Visit<'_> for Search<'_> {
        fn visit_path(&mut self, path: &syn::Path) {
            let types = self.0.type_params().map(|parameter| &parameter.ident);
            let mut own = types.chain(self.0.const_params().map(|parameter| &parameter.ident));
            self.1 |= is_type_path(path) && !own.any(|name| path.is_ident(name));
            visit::visit_path(self, path);
        }
    }
    let mut search = Search(generics, false);
    search.visit_type(written);
    search.1
}

/// The kernel's `#[shape]`s, by the positions of arguments and not of parameters.
pub(super) fn shapes(signature: &syn::Signature, parameters: &[Parameter]) -> syn::Result<Shapes> {
    let mut shapes = Shapes::parse(signature)?;
    for shape in &mut shapes.written {
        if parameters[shape.argument].spread.is_some() {
            return Err(shape.site.error("only a slice or a tensor has a shape; remove this"));
        }
        shape.argument = parameters[shape.argument].first;
    }
    for position in shapes.names.iter_mut().flat_map(|name| &mut name.uses) {
        position.argument = parameters[position.argument].first;
    }
    Ok(shapes)
}

/// The arguments for the parameter `name: written`, to which the parser gave the type `ty`.
pub(super) fn arguments(
    kernel: &Function,
    name: &Ident,
    written: &syn::Type,
    ty: &Ty,
) -> syn::Result<(Vec<Argument>, Option<Spread>)> {
    let (inner, optional) = match ty {
        Ty::Option(payload) => (&**payload, true),
        _ => (ty, false),
    };
    let (element, kind) = match *inner {
        Ty::Scalar(element) => (element, ArgumentKind::Scalar),
        Ty::View { element, rank: Count::Known(1), writable } if is_slice(written) => {
            (element, ArgumentKind::Slice { writable })
        }
        Ty::View { element, rank: Count::Known(rank), writable } => {
            (element, ArgumentKind::Tensor { rank, writable })
        }
        Ty::Record(_) if matches!(bare_ty(written), syn::Type::Reference(_)) => {
            return refuse(written, "a launch copies a struct or an enum; take it by value");
        }
        Ty::Record(ref record) if inner.width().is_some() => {
            let mut leaves = Leaves { kernel, name, arguments: Vec::new() };
            leaves.add(ty, &plain(name));
            let spread = Spread {
                name: name.clone(),
                written: written.clone(),
                identity: identity(kernel, record),
                is_optional: optional,
                len: leaves.arguments.len(),
            };
            return Ok((leaves.arguments, Some(spread)));
        }
        Ty::Record(ref record) => {
            let name = &record.definition.name;
            return refuse(
                written,
                format!(
                    "`{name}` holds more than scalars, so the host cannot pass it; pass its views \
                     as arguments, and make it in the kernel"
                ),
            );
        }
        _ => return refuse(written, super::signature::EXPECTED),
    };
    let (name, element) = (name.clone(), element_type(kernel, element));
    Ok((vec![Argument { name, element, kind, optional, part: None }], None))
}

/// An alias of a view with one axis is taken for a tensor, which accepts all that a slice does.
fn is_slice(written: &syn::Type) -> bool {
    match bare_ty(written) {
        syn::Type::Reference(reference) => matches!(bare_ty(&reference.elem), syn::Type::Slice(_)),
        _ => super::signature::optional(written).is_some_and(is_slice),
    }
}

fn element_type(kernel: &Function, element: Elem) -> ElementType {
    match element {
        Elem::Known(known) => ElementType::Known(known),
        Elem::Generic(position) => ElementType::Generic(kernel.generics[position].name.clone()),
        // A parameter's type is written in full.
        Elem::Omitted | Elem::Variable(_) => ElementType::Known(Primitive::Usize),
    }
}

fn identity(kernel: &Function, Record { definition, arguments, .. }: &Record) -> TokenStream {
    let element = |&element| super::launcher::element_type(&element_type(kernel, element));
    let (id, elements) = (definition.id.to_token_stream(), arguments.iter().map(element));
    quote!(::tile_kernel::__private::Identity<#id, (#(#elements,)*)>)
}

struct Leaves<'a> {
    kernel: &'a Function,
    name: &'a Ident,
    arguments: Vec<Argument>,
}

impl Leaves<'_> {
    /// `part` is how the user would name a value of type `ty`, as in `affine.scale`.
    fn add(&mut self, ty: &Ty, part: &str) {
        match ty {
            Ty::Array(item, Count::Known(len)) => {
                (0..*len).for_each(|index| self.add(item, &format!("{part}[{index}]")));
            }
            Ty::Tuple(items) => {
                items.iter().enumerate().for_each(|(at, ty)| self.add(ty, &format!("{part}.{at}")));
            }
            Ty::Option(payload) => {
                self.add(&Ty::BOOL, &format!("{part}::Some"));
                self.add(payload, &format!("{part}::Some.0"));
            }
            Ty::Record(record) => {
                for (position, case) in record.definition.cases.iter().enumerate() {
                    let mut part = part.to_owned();
                    if record.definition.is_enum {
                        part = format!("{part}::{}", plain(&case.name));
                        self.add(&Ty::BOOL, &part);
                    }
                    for (member, ty) in case.members.iter().zip(record.fields_of(position)) {
                        self.add(ty, &format!("{part}.{}", member_name(member)));
                    }
                }
            }
            _ => {
                let text = part.replace("::", "_").replace(['.', '['], "_").replace(']', "");
                self.arguments.push(Argument {
                    name: format_ident!("{text}", span = self.name.span()),
                    element: element_type(self.kernel, ty.element().unwrap_or(Elem::BOOL)),
                    kind: ArgumentKind::Scalar,
                    optional: false,
                    part: Some(part.to_owned()),
                });
            }
        }
    }
}
