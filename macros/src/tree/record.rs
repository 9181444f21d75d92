//! `#[tile_type]`s. A *record* is a struct or an enum, and a struct is a record of one *case*.

use std::ops::Range;
use std::rc::Rc;

use syn::ext::IdentExt;
use syn::{Ident, Member};

use super::{Bound, Elem, Expr, Pattern, Ty};

/// What the name of a `#[tile_type]` stands for: a record, or the type behind an alias.
pub(crate) struct TypeItem {
    pub(crate) lifetimes: usize,
    /// One for each type parameter.
    pub(crate) bounds: Vec<Bound>,
    /// In terms of those parameters.
    pub(crate) ty: Ty,
    /// Whether it names a `Tensor` or a slice that is yet to be borrowed. `ty` is then its `&`.
    pub(crate) is_unsized: bool,
    /// As [`Function::mentions`](super::Function::mentions).
    pub(crate) mentions: Vec<(syn::Path, super::Mention)>,
}

impl TypeItem {
    /// The arguments that make this item `ty`, if any do.
    pub(crate) fn arguments_for(&self, ty: &Ty) -> Option<Vec<Elem>> {
        let mut arguments = vec![Elem::Omitted; self.bounds.len()];
        for (declared, found) in self.ty.elements().into_iter().zip(ty.elements()) {
            if let Elem::Generic(position) = declared {
                arguments[position] = found;
            }
        }
        (self.ty.substituted(&arguments) == *ty).then_some(arguments)
    }
}

/// A record as it is declared.
pub(crate) struct Definition {
    /// That of its unit.
    pub(crate) id: u64,
    pub(crate) name: Ident,
    pub(crate) is_enum: bool,
    pub(crate) bounds: Vec<Bound>,
    pub(crate) cases: Vec<Case>,
    /// The types of the fields of every case, in terms of the type parameters.
    pub(crate) fields: Vec<Ty>,
}

pub(crate) struct Case {
    pub(crate) name: Ident,
    pub(crate) members: Vec<Member>,
    /// Its part of [`Definition::fields`].
    pub(crate) fields: Range<usize>,
}

impl Case {
    pub(crate) fn position(&self, member: &Member) -> Option<usize> {
        self.members.iter().position(|own| member_name(own) == member_name(member))
    }
}

pub(crate) fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

/// A record with a type for each of its parameters.
pub(crate) struct Record {
    pub(crate) definition: Rc<Definition>,
    pub(crate) arguments: Vec<Elem>,
    /// [`Definition::fields`], for those arguments.
    pub(crate) fields: Vec<Ty>,
}

impl Record {
    pub(crate) fn new(definition: Rc<Definition>, arguments: Vec<Elem>) -> Rc<Self> {
        let fields = definition.fields.iter().map(|ty| ty.substituted(&arguments)).collect();
        Rc::new(Self { definition, arguments, fields })
    }

    /// The types of one case's fields.
    pub(crate) fn fields_of(&self, case: usize) -> &[Ty] {
        &self.fields[self.definition.cases[case].fields.clone()]
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.definition.id == other.definition.id && self.arguments == other.arguments
    }
}

/// One case of a record with some of its fields: a literal, or a pattern.
pub(crate) struct Fields<T> {
    /// As written, so its arguments may be omitted.
    pub(crate) record: Rc<Record>,
    pub(crate) case: usize,
    /// In the order written, each with its position in the case and its name.
    pub(crate) items: Vec<(usize, Member, T)>,
}

pub(crate) struct RecordLiteral {
    pub(crate) fields: Fields<Expr>,
    /// What follows `..`.
    pub(crate) base: Option<Expr>,
}

pub(crate) type RecordPattern = Fields<Pattern>;
