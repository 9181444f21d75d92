//! What methods have that helpers lack, and how both take their arguments.

use std::rc::Rc;

use super::{Definition, LocalId, Ty};

/// What the parser needs of a function to read a call of it.
#[derive(Default)]
pub(crate) struct Header {
    pub(crate) name: String,
    /// One for each parameter, `self` included.
    pub(crate) passing: Vec<Passing>,
    pub(crate) takes_self: bool,
    /// How many of its generics, which come first, are those of its `impl`.
    pub(crate) inherited: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Value,
    Closure,
    /// A reference to a record. The callee gets a copy, which a mutable one copies back.
    Reference {
        mutable: bool,
    },
}

/// How a variable comes to be a reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reference {
    /// It is a [`Passing::Reference`].
    Parameter,
    /// A pattern bound it to all or part of another. It holds a copy, and so cannot be assigned.
    Copied,
}

/// The receiver of a method call. Only the checker can tell whether it is a record, so the parser
/// notes what it took it for, and is run again if that was wrong.
pub(crate) struct Receiver {
    /// The id of its expression.
    pub(crate) expr: usize,
    pub(crate) variable: Option<LocalId>,
    pub(crate) method: String,
    /// The record whose method was called, or else the built-in one was.
    pub(crate) owner: Option<Rc<Definition>>,
    /// Why the call is wrong if it is meant as a built-in one.
    pub(crate) refusal: Option<syn::Error>,
}

impl Receiver {
    pub(crate) fn was_taken_for(&self, ty: &Ty) -> bool {
        self.owner.as_ref().map(|owner| owner.id) == ty.record().map(|record| record.definition.id)
    }
}
