//! The declarations of `#[tile_type]`s and of local aliases, and the names of both.

use std::rc::Rc;

use syn::{Ident, Result};

use super::signature::bound;
use super::ty::{TYPES, arguments, last_name};
use super::{Meaning, Parser, Scope, advice, path_text, without_generics};
use crate::limits::{CALLEES, check_aggregate};
use crate::tree::*;

/// Types of `std` and of the runtime, which no one can mark.
const STANDARD: &[&str] = &[
    "Arc",
    "Box",
    "Buffer",
    "Default",
    "HashMap",
    "Option",
    "PhantomData",
    "Rc",
    "Result",
    "String",
    "Tensor",
    "Tile",
    "Vec",
];

/// Parses a struct, an enum or an alias. `id` is that of its unit.
pub(crate) fn tile_type(
    item: &syn::Item,
    id: u64,
    scope: Scope,
) -> std::result::Result<TypeItem, Halt> {
    let mut parser = Parser::new(scope);
    let parsed = parser.type_item(item, id);
    parser.outcome(parsed)
}

/// Declarations.
impl Parser {
    fn type_item(&mut self, item: &syn::Item, id: u64) -> Result<TypeItem> {
        let (name, generics) = match item {
            syn::Item::Struct(syn::ItemStruct { ident, generics, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, generics, .. })
            | syn::Item::Type(syn::ItemType { ident, generics, .. }) => (ident, generics),
            _ => {
                refuse!(Site::of(item), "`#[tile_type]` goes on a `struct`, an `enum` or a `type`")
            }
        };
        if !is_type_name(name) {
            refuse!(
                Site::of(name),
                "a kernel knows a type by its capital; begin `{name}` with one"
            );
        }
        if STANDARD.iter().any(|taken| name == taken) {
            refuse!(
                Site::of(name),
                "a kernel takes `{name}` for the usual type; choose another name"
            );
        }
        self.declaring = Some(name.clone());
        let bounds = self.type_parameters(generics, matches!(item, syn::Item::Type(_)))?;
        let is_unsized = matches!(item, syn::Item::Type(alias) if self.is_unsized(&alias.ty));
        let ty = match item {
            syn::Item::Type(syn::ItemType { ty, .. }) if is_unsized => {
                self.written_ty(&syn::parse_quote!(&#ty))?
            }
            syn::Item::Type(alias) => self.written_ty(&alias.ty)?,
            _ => {
                let definition = self.definition(item, id, name, &bounds)?;
                let parameters = (0..bounds.len()).map(Elem::Generic).collect();
                Ty::Record(Record::new(definition.into(), parameters))
            }
        };
        check_aggregate(Site::of(name), &ty)?;
        let (lifetimes, mentions) = (generics.lifetimes().count(), self.mentions.clone());
        Ok(TypeItem { lifetimes, bounds, ty, is_unsized, mentions })
    }

    /// rustc ignores the bounds of an alias, so that needs none.
    fn type_parameters(&mut self, generics: &syn::Generics, is_alias: bool) -> Result<Vec<Bound>> {
        if let Some(constant) = generics.const_params().next() {
            refuse!(
                Site::of(constant),
                "a `#[tile_type]` takes only element types; a tile's shape is no part of its type, \
                 so pass the size to the function that makes it"
            );
        }
        let mut bounds = Vec::new();
        for parameter in generics.type_params() {
            let bound = if is_alias { Bound::Element } else { bound(parameter, generics)? };
            let name = parameter.ident.clone();
            self.generics.push(Generic { name, kind: GenericKind::Type(bound) });
            bounds.push(bound);
        }
        Ok(bounds)
    }

    fn definition(
        &mut self,
        item: &syn::Item,
        id: u64,
        name: &Ident,
        bounds: &[Bound],
    ) -> Result<Definition> {
        let written: Vec<(&[syn::Attribute], &Ident, &syn::Fields)> = match item {
            syn::Item::Enum(item) => item
                .variants
                .iter()
                .map(|case| (&case.attrs[..], &case.ident, &case.fields))
                .collect(),
            syn::Item::Struct(item) => vec![(&[], name, &item.fields)],
            _ => Vec::new(),
        };
        if written.is_empty() {
            refuse!(Site::of(name), "`{name}` has no values; give it a variant");
        }
        let (mut cases, mut fields) = (Vec::new(), Vec::new());
        for (attributes, name, members) in written {
            check_unconditional(attributes)?;
            let first = fields.len();
            for field in members {
                check_unconditional(&field.attrs)?;
                if let Some(blank) = field.ident.as_ref().filter(|name| *name == "_") {
                    refuse!(Site::of(blank), "give this field a name");
                }
                fields.push(self.written_ty(&field.ty)?);
                // The CPU's views are other types than an alias names.
                let is_alias = |item: &TypeItem| item.ty.record().is_none() && item.ty.has_view();
                if self.spellings.iter().any(|(_, item)| is_alias(item)) {
                    refuse!(
                        Site::of(&field.ty),
                        "a field cannot name a view by an alias; write its type out"
                    );
                }
            }
            let (name, members) = (name.clone(), members.members().collect());
            cases.push(Case { name, members, fields: first..fields.len() });
        }
        let is_enum = matches!(item, syn::Item::Enum(_));
        Ok(Definition { id, name: name.clone(), is_enum, bounds: bounds.to_vec(), cases, fields })
    }

    /// A `type` inside a function.
    pub(super) fn local_alias(&mut self, alias: &syn::ItemType) -> Result<()> {
        super::check_attributes(&alias.attrs)?;
        if alias.generics.lifetimes().count() < alias.generics.params.len() {
            refuse!(
                Site::of(&alias.generics),
                "an alias inside a function takes no parameters; move it out, and mark it \
                 `#[tile_type]`"
            );
        }
        let ty = self.written_ty(&alias.ty)?;
        self.aliases.push((alias.ident.clone(), ty));
        Ok(())
    }
}

/// An attribute macro sees what `#[cfg]` would remove.
pub(super) fn check_unconditional(attributes: &[syn::Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
        Some(cfg) => {
            refuse!(Site::of(cfg), "a kernel cannot see `#[cfg]` here; put it on the whole item")
        }
        None => Ok(()),
    }
}

/// Names.
impl Parser {
    /// Whether `path` is spelt as the name of an alias or a record would be.
    pub(super) fn may_name_type(&self, path: &syn::Path) -> bool {
        let is_parameter = self.generics.iter().any(|generic| path.is_ident(&generic.name));
        self.local_type(path).is_some() || is_type_path(path) && !is_parameter
    }

    /// What `Self` or a local alias stands for.
    fn local_type(&self, path: &syn::Path) -> Option<&Ty> {
        let alias = self.aliases.iter().rev().find(|(name, _)| path.is_ident(name));
        alias.map(|(_, ty)| ty).or(self.owner.as_ref().filter(|_| path.is_ident("Self")))
    }

    /// The element type of which `path` is an alias, as far as is known.
    pub(super) fn aliased_element(&self, path: &syn::Path) -> Option<Elem> {
        match (self.local_type(path), self.meaning(path)) {
            (Some(&Ty::Scalar(element)), _) => Some(element),
            (None, Some(Meaning::Type(item))) if item.bounds.is_empty() => {
                item.ty.element().filter(|_| matches!(item.ty, Ty::Scalar(_)))
            }
            _ => None,
        }
    }

    /// The alias or record at `written`, or `None` while it is wanted.
    pub(super) fn named_type(&mut self, written: &syn::Path) -> Result<Option<Ty>> {
        if let Some(ty) = self.local_type(written) {
            return Ok(Some(ty.clone()));
        }
        let (path, site) = (without_generics(written), Site::of(written));
        let name = path_text(&path);
        let is_own = |own: &Ident| path.is_ident(own) || path.is_ident("Self");
        if let Some(own) = self.declaring.as_ref().filter(|own| is_own(own)) {
            refuse!(site, "`{own}` cannot hold itself; a kernel has no pointers, so keep an index");
        } else if name == "Self" || !self.may_name_type(written) {
            refuse!(site, "unknown type `{name}`; {TYPES}");
        }
        let item = match self.meaning(&path) {
            Some(Meaning::Type(item)) => item,
            Some(Meaning::Function(_)) => refuse!(site, "`{name}` is not a type; {TYPES}"),
            None if self.wants.len() >= CALLEES => refuse!(site, "{}", advice::too_many_names()),
            None => {
                let missing = advice::unmarked_type(&path);
                self.want(Wanted::Item(path), missing);
                return Ok(None);
            }
        };
        let mut elements = Vec::new();
        for argument in arguments(written) {
            match argument {
                syn::GenericArgument::Lifetime(_) => {}
                syn::GenericArgument::Type(element) => elements.push(self.element(element)?),
                _ => refuse!(Site::of(argument), "`{name}` takes only element types"),
            }
        }
        let count = item.bounds.len();
        if elements.is_empty() {
            elements = vec![Elem::Omitted; count];
        } else if elements.len() != count {
            let (name, plural) = (last_name(&path), if count == 1 { "" } else { "s" });
            refuse!(site, "`{name}` takes {count} element type{plural}, not {}", elements.len());
        }
        let ty = item.ty.substituted(&elements);
        if !self.spellings.iter().any(|(_, known)| Rc::ptr_eq(known, &item)) {
            self.spellings.push((path, item));
        }
        Ok(Some(ty))
    }
}

/// Whether `path` is spelt as that of a `#[tile_type]` would be.
pub(crate) fn is_type_path(path: &syn::Path) -> bool {
    path.segments.last().is_some_and(|last| {
        let is_standard = STANDARD.iter().any(|name| last.ident == name)
            || ["std", "core", "alloc"].iter().any(|root| path.segments[0].ident == root);
        is_type_name(&last.ident) && !is_standard
    })
}

/// A macro cannot look a name up, so it goes by Rust's convention.
fn is_type_name(name: &Ident) -> bool {
    name.to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}
