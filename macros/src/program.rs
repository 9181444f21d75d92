//! A function with all that it uses, checked, and with a location for each expression.

use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::Span;
use syn::Result;
use tile_kernel_compiler::ir;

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
    lines: std::cell::OnceCell<Vec<ir::SourceLine>>,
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
            let function = parse_unit(unit)?;
            let callees =
                unit.callees.iter().map(|id| by_id.get(id).cloned()).collect::<Option<Vec<_>>>();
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
        Ok(Self { root, by_id, origins, spans, lines: Default::default() })
    }

    /// The unit with this id.
    pub(crate) fn unit(&self, id: u64) -> Option<&Checked> {
        self.by_id.get(&id).map(|checked| &**checked)
    }

    pub(crate) fn origin(&self, function: &Checked) -> &Origin {
        &self.origins[&std::ptr::from_ref(function)]
    }

    pub(crate) fn span(&self, location: ir::Location) -> Span {
        self.spans.get(location.0 as usize).copied().unwrap_or(self.spans[0])
    }

    pub(crate) fn lines(&self) -> &[ir::SourceLine] {
        self.lines.get_or_init(|| self.spans.iter().map(|&span| source_line(span)).collect())
    }
}

pub(crate) fn parse_unit(unit: &Unit) -> Result<Function> {
    match unit.role {
        Role::Constant => parse::constant(&syn::parse2(unit.item.clone())?),
        Role::Helper => parse::function(&syn::parse2(unit.item.clone())?, Role::Helper, &[]),
        Role::Kernel => {
            let item: syn::ItemFn = syn::parse2(unit.item.clone())?;
            let constants = host::named_constants(&unit.attribute, &item.sig.generics);
            parse::function(&item, Role::Kernel, &constants)
        }
    }
}

/// Outside rustc, as in this crate's own tests, spans have no position.
pub(crate) fn source_line(span: Span) -> ir::SourceLine {
    if !proc_macro::is_available() {
        return ir::SourceLine::default();
    }
    let span = span.unwrap();
    ir::SourceLine { file: span.file().into(), line: span.line() as u32 }
}
