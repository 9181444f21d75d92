//! The `#[tile_const]`s that stand for numbers and lists in an attribute, and the aliases that stand
//! for element types.

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Generics, Ident, Path};

use super::attribute::{self, Entry, Value};
use super::{list, refuse};
use crate::check::Checked;
use crate::parse::{is_constant_name, is_type_path, path_text};
use crate::program::Program;
use crate::tree::{Callee, Function, Role, Site, Ty};
use crate::{cpu, lower};

/// Each once. An attribute that does not parse names none, and is refused later.
pub(crate) fn named_constants(attribute: &TokenStream, generics: &Generics) -> Vec<Path> {
    let mut paths: Vec<Path> = Vec::new();
    let mut entries = attribute::parse(attribute.clone()).unwrap_or_default();
    replace_names(&mut entries, generics, &mut |path| {
        if paths.iter().all(|known| path_text(known) != path_text(path)) {
            paths.push(path.clone());
        }
        None
    });
    paths
}

/// The constants that have been fetched for an attribute.
#[derive(Default)]
pub(crate) struct Constants<'a> {
    program: Option<&'a syn::Result<Program>>,
    /// The id of the unit at each path.
    names: Vec<(String, u64)>,
}

impl<'a> Constants<'a> {
    /// Those of a kernel's own attribute.
    pub(crate) fn of_root(program: &'a syn::Result<Program>) -> Self {
        let names = program.iter().flat_map(|program| program.names.clone()).collect();
        Self { program: Some(program), names }
    }

    /// Those of a specialisation, with the id of each.
    pub(crate) fn of_units(
        program: &'a syn::Result<Program>,
        callees: &[Callee],
        ids: &[u64],
    ) -> Self {
        let names = callees.iter().zip(ids).map(|(callee, &id)| (callee.name.clone(), id));
        Self { program: Some(program), names: names.collect() }
    }

    /// The kernel that they were fetched for, or its mistake.
    pub(super) fn root(&self) -> Option<syn::Result<&'a Function>> {
        Some(self.program?.as_ref().map(|program| &program.root.function).map_err(Clone::clone))
    }

    /// Has rustc confirm that no plain constant hides one of those that `attribute` names.
    pub(crate) fn checks(&self, attribute: &TokenStream, generics: &Generics) -> TokenStream {
        let check = |path: Path| Some(cpu::confirm_constant(&path, self.find(&path)?));
        named_constants(attribute, generics).into_iter().filter_map(check).collect()
    }

    /// The attribute's entries, with each constant's value in place of its name.
    pub(super) fn resolve(
        &self,
        attribute: TokenStream,
        generics: &Generics,
    ) -> syn::Result<Vec<Entry>> {
        let (mut entries, mut failure) = (attribute::parse(attribute)?, None);
        replace_names(&mut entries, generics, &mut |path| {
            self.value(path).map_err(|error| failure.get_or_insert(error)).ok()
        });
        failure.map_or(Ok(entries), Err)
    }

    fn unit(&self, path: &Path) -> Option<(&'a Program, u64)> {
        let name = path_text(path);
        Some((self.program?.as_ref().ok()?, self.names.iter().find(|known| known.0 == name)?.1))
    }

    fn find(&self, path: &Path) -> Option<&'a Checked> {
        let (program, id) = self.unit(path)?;
        program.unit(id).filter(|checked| checked.function.role == Role::Constant)
    }

    fn value(&self, path: &Path) -> syn::Result<Expr> {
        let name = path_text(path);
        let program = self.program.map(Result::as_ref).transpose().map_err(Clone::clone)?;
        if let Some(known) = self.unit(path).and_then(|(program, id)| program.aliased_element(id)) {
            return syn::parse2(known.path(Site::of(path).focus));
        } else if !is_constant_path(path) {
            return refuse(path, list::NOT_AN_ELEMENT);
        }
        let Some((program, constant)) = program.zip(self.find(path)) else {
            return refuse(path, format!("`{name}` is not a `#[tile_const]`; write a number"));
        };
        let values = lower::integers(program, constant)?;
        let Some(values) = values.filter(|values| values.iter().all(|&value| value >= 0)) else {
            return refuse(
                path,
                format!(
                    "`{name}` must be a whole number or an array of them, made of integers alone"
                ),
            );
        };
        let span = Site::of(path).focus;
        let values = values.into_iter().map(|value| {
            let mut literal = Literal::i128_unsuffixed(value);
            literal.set_span(span);
            literal
        });
        syn::parse2(match constant.function.result {
            Ty::Scalar(_) => quote!(#(#values)*),
            _ => quote::quote_spanned!(span=> [#(#values),*]),
        })
    }
}

fn is_constant_path(path: &Path) -> bool {
    path.segments
        .last()
        .is_some_and(|last| last.arguments.is_none() && is_constant_name(&last.ident.to_string()))
}

/// Offers `replace` each name with a capital that stands where a number, a type or a list may.
fn replace_names(
    entries: &mut [Entry],
    generics: &Generics,
    replace: &mut dyn FnMut(&Path) -> Option<Expr>,
) {
    let own = generics.const_params().map(|constant| &constant.ident);
    let own: Vec<Ident> = own.chain(entries.iter().map(|entry| &entry.name)).cloned().collect();
    for Entry { name, value } in entries {
        let is_other =
            ["grid", "requires", "key", "fast_math", "keep_ir"].iter().any(|n| name == n);
        match value {
            Value::Rows(rows) => {
                rows.iter_mut().for_each(|row| replace_names(&mut row.entries, generics, replace));
            }
            Value::Expr(expr) if !is_other => {
                Names { entry: name, own: &own, replace }.visit_expr_mut(expr);
            }
            _ => {}
        }
    }
}

struct Names<'a> {
    entry: &'a Ident,
    /// The kernel's constants. In `BLOCK = BLOCK`, the second can only be the module's.
    own: &'a [Ident],
    replace: &'a mut dyn FnMut(&Path) -> Option<Expr>,
}

impl VisitMut for Names<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let is_selector = list::call(expr).is_some_and(|(f, _)| f == "at_least" || f == "exactly");
        match expr {
            // The size is evaluated at each launch.
            Expr::Call(call) if is_selector => {
                call.args.iter_mut().skip(1).for_each(|list| self.visit_expr_mut(list));
            }
            Expr::Path(syn::ExprPath { qself: None, path, .. }) => {
                let is_own = self.own.iter().any(|own| path.is_ident(own) && own != self.entry);
                if (is_constant_path(path) || is_type_path(path))
                    && !is_own
                    && let Some(value) = (self.replace)(path)
                {
                    *expr = value;
                }
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}
