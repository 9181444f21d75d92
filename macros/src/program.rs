//! A function with all that it uses, checked, and with a location for each expression.

use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::Span;
use syn::Result;

use crate::check::{Checked, check};
use crate::link::Unit;
use crate::tree::{Function, Role};
use crate::{host, parse};

pub(crate) struct Program {
    pub(crate) root: Rc<Checked>,
    by_id: HashMap<u64, Rc<Checked>>,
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
    pub(crate) fn new(units: &[Unit]) -> Result<Self> {
        let (mut by_id, mut origins) = (HashMap::<u64, Rc<Checked>>::new(), HashMap::new());
        let damaged = || {
            syn::Error::new(Span::call_site(), "only tile-kernel's own macros may call this one")
        };
        // Location 0 stands for the whole of the root.
        let (mut spans, mut root) = (vec![Span::call_site()], None);
        for unit in units {
            let callees =
                unit.callees.iter().map(|id| by_id.get(id).cloned()).collect::<Option<Vec<_>>>();
            let arities = callees.iter().flatten().map(|callee| callee.function.parameters.len());
            let function = parse_unit(unit, &arities.collect::<Vec<_>>())?;
            let callees =
                callees.filter(|all| all.len() == function.callees.len()).ok_or_else(damaged)?;
            let origin =
                Origin { package: unit.package.clone(), first_location: spans.len() as u32 };
            spans[0] = function.name.span();
            spans.extend(&function.spans);
            let checked = Rc::new(check(function, callees)?);
            origins.insert(Rc::as_ptr(&checked), origin);
            by_id.insert(unit.id, checked.clone());
            root = Some(checked);
        }
        let root = root.ok_or_else(damaged)?;
        Ok(Self { root, by_id, origins, spans })
    }

    /// The unit with this id.
    pub(crate) fn unit(&self, id: u64) -> Option<&Checked> {
        self.by_id.get(&id).map(|checked| &**checked)
    }

    pub(crate) fn origin(&self, function: &Checked) -> &Origin {
        &self.origins[&std::ptr::from_ref(function)]
    }

    /// The span of each location.
    pub(crate) fn spans(&self) -> &[Span] {
        &self.spans
    }
}

pub(crate) fn parse_unit(unit: &Unit, arities: &[usize]) -> Result<Function> {
    match unit.role {
        Role::Constant => parse::constant(&syn::parse2(unit.item.clone())?),
        Role::Helper => {
            parse::function(&syn::parse2(unit.item.clone())?, Role::Helper, &[], arities)
        }
        Role::Kernel => {
            let item: syn::ItemFn = syn::parse2(unit.item.clone())?;
            let constants = host::named_constants(&unit.attribute, &item.sig.generics);
            parse::function(&item, Role::Kernel, &constants, arities)
        }
    }
}

/// Outside rustc, as in this crate's own tests, spans have no position.
pub(crate) fn line_of(span: Span) -> u32 {
    if proc_macro::is_available() { span.unwrap().line() as u32 } else { 0 }
}
