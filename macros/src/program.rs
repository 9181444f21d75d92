//! A function with all that it uses, checked, and with a location for each expression.

use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::Span;

use crate::check::Checked;
use crate::declaration::Primitive;
use crate::link::Unit;
use crate::resolve::{Resolved, damaged};
use crate::tree::{Elem, Halt, Ty, TypeItem};

pub(crate) struct Program {
    pub(crate) root: Rc<Checked>,
    by_id: HashMap<u64, Rc<Checked>>,
    types: HashMap<u64, Rc<TypeItem>>,
    /// The id of the unit at each path that the root names.
    pub(crate) names: Vec<(String, u64)>,
    origins: HashMap<*const Checked, Origin>,
    /// By [`ir::Location`].
    spans: Vec<Span>,
}

pub(crate) struct Origin {
    pub(crate) package: String,
    /// That of the function's expression 0.
    pub(crate) first_location: u32,
}

impl Program {
    /// Each unit comes after those that it uses, and the root is the last.
    pub(crate) fn new(units: &[Unit]) -> Result<Self, Halt> {
        let Resolved { functions: by_id, types, order, .. } = Resolved::new(units)?;
        let unit = units.last().ok_or_else(damaged)?;
        let root = by_id.get(&unit.id).ok_or_else(damaged)?.clone();
        // Location 0 stands for the whole of the root.
        let (mut spans, mut origins) = (vec![root.function.name.span()], HashMap::new());
        for (checked, package) in order {
            let origin = Origin { package, first_location: spans.len() as u32 };
            spans.extend(&checked.function.spans);
            origins.insert(Rc::as_ptr(&checked), origin);
        }
        Ok(Self { root, by_id, types, names: unit.names.clone(), origins, spans })
    }

    /// The unit with this id.
    pub(crate) fn unit(&self, id: u64) -> Option<&Checked> {
        self.by_id.get(&id).map(|checked| &**checked)
    }

    /// The element type of which the unit with this id is an alias.
    pub(crate) fn aliased_element(&self, id: u64) -> Option<Primitive> {
        match self.types.get(&id)?.ty {
            Ty::Scalar(Elem::Known(known)) => Some(known),
            _ => None,
        }
    }

    pub(crate) fn origin(&self, function: &Checked) -> &Origin {
        &self.origins[&std::ptr::from_ref(function)]
    }

    /// The span of each location.
    pub(crate) fn spans(&self) -> &[Span] {
        &self.spans
    }
}

/// Outside rustc, as in this crate's own tests, spans have no position.
pub(crate) fn line_of(span: Span) -> u32 {
    if proc_macro::is_available() { span.unwrap().line() as u32 } else { 0 }
}
