//! What the names from outside an item mean. One that has not been fetched is noted as wanted, and
//! something stands in for it so that the parser can go on to find the others.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Parser, path_text, without_generics};
use crate::tree::*;

#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// By each path as the item writes it.
    pub(crate) names: HashMap<String, Meaning>,
    /// By the id of each record whose `#[tile_impl]` has been fetched.
    pub(crate) methods: HashMap<u64, Vec<Rc<Header>>>,
    /// Whether any value here could be a record.
    pub(crate) has_records: bool,
    /// What the checker has found of the receivers, by their position.
    pub(crate) owners: HashMap<usize, Rc<Definition>>,
    /// Whether the other receivers may be guessed from those.
    pub(crate) guesses: bool,
}

#[derive(Clone)]
pub(crate) enum Meaning {
    /// A kernel, a helper or a constant.
    Function(Rc<Header>),
    Type(Rc<TypeItem>),
}

impl Scope {
    /// Whether `path` is known to be an alias that only a reference makes a view.
    pub(super) fn is_unsized(&self, path: &syn::Path) -> bool {
        let meaning = self.names.get(&path_text(&without_generics(path)));
        matches!(meaning, Some(Meaning::Type(item)) if item.is_unsized)
    }
}

impl Parser {
    pub(super) fn meaning(&self, path: &syn::Path) -> Option<Meaning> {
        self.scope.names.get(&path_text(path)).cloned()
    }

    pub(super) fn want(&mut self, source: Wanted, missing: String) {
        add_want(&mut self.wants, Want { source, missing });
    }

    /// Stands in for an expression that needs what is wanted.
    pub(super) fn pending(&mut self, site: Site) -> Expr {
        self.node(site, ExprKind::Tuple(Vec::new()))
    }

    /// What parsing came to. A refused method call may be right for a record, so its error waits
    /// for the checker unless no record is in reach.
    pub(super) fn outcome<T>(&mut self, parsed: syn::Result<T>) -> Result<T, Halt> {
        let refusal = self.receivers.iter().find_map(|receiver| receiver.refusal.clone());
        match (parsed, refusal) {
            (Err(error), None) => Err(error.into()),
            _ if !self.wants.is_empty() => Err(Halt::Wants(std::mem::take(&mut self.wants))),
            (_, Some(refusal)) if !self.scope.has_records => Err(refusal.into()),
            (parsed, _) => Ok(parsed?),
        }
    }
}

/// Adds `want`, unless its source is among those of `wants`.
pub(crate) fn add_want(wants: &mut Vec<Want>, want: Want) {
    let is_same = |old: &Want| match (&old.source, &want.source) {
        (Wanted::Item(old), Wanted::Item(new)) => path_text(old) == path_text(new),
        (Wanted::Methods(old, _), Wanted::Methods(new, _)) => old.id == new.id,
        (Wanted::Item(_), Wanted::Methods(..)) | (Wanted::Methods(..), Wanted::Item(_)) => false,
    };
    if !wants.iter().any(is_same) {
        wants.push(want);
    }
}
