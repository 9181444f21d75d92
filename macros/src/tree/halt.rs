//! Why an item is not checked yet.

use std::rc::Rc;

use super::{Definition, Site};

#[derive(Clone)]
pub(crate) enum Halt {
    Error(syn::Error),
    /// It needs source that has not been fetched.
    Wants(Vec<Want>),
    /// The [`Receiver`](super::Receiver) at this position is a record that the parser did not expect.
    Receiver(usize, Rc<Definition>),
}

impl From<syn::Error> for Halt {
    fn from(error: syn::Error) -> Self {
        Self::Error(error)
    }
}

#[derive(Clone)]
pub(crate) struct Want {
    pub(crate) source: Wanted,
    /// The error for when there is no such source.
    pub(crate) missing: String,
}

#[derive(Clone)]
pub(crate) enum Wanted {
    /// The marked item at this path.
    Item(syn::Path),
    /// The `#[tile_impl]` of this record, for the call at this site.
    Methods(Rc<Definition>, Site),
}
