//! Parses and checks units in order, each with the meaning of what it names.

use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::Span;

use crate::check::{Checked, check};
use crate::host;
use crate::limits::{HELPER_DEPTH, RECEIVERS};
use crate::link::{Mark, Unit};
use crate::parse::{self, Meaning, Scope, path_text};
use crate::tree::*;

#[derive(Default)]
pub(crate) struct Resolved {
    /// By the id of their units.
    pub(crate) functions: HashMap<u64, Rc<Checked>>,
    pub(crate) types: HashMap<u64, Rc<TypeItem>>,
    /// By the id of their record, in the order of its `impl`.
    pub(crate) methods: HashMap<u64, Vec<Rc<Checked>>>,
    /// Every function with the package that it is in, after those that it calls.
    pub(crate) order: Vec<(Rc<Checked>, String)>,
}

/// An `impl` that is being resolved. Its functions may call each other in any order.
struct Siblings<'a> {
    record: u64,
    item: &'a syn::ItemImpl,
    functions: Vec<&'a syn::ImplItemFn>,
    headers: Vec<Rc<Header>>,
    outcomes: Vec<Option<Result<Rc<Checked>, Halt>>>,
    /// The functions that wait for one that they call.
    callers: Vec<usize>,
}

pub(crate) fn damaged() -> syn::Error {
    syn::Error::new(Span::call_site(), "only tile-kernel's own macros may call this one")
}

impl Resolved {
    /// Each unit comes after those that it uses. Only the last may want more.
    pub(crate) fn new(units: &[Unit]) -> Result<Self, Halt> {
        let mut resolved = Self::default();
        for (position, unit) in units.iter().enumerate() {
            match resolved.add(unit) {
                Err(Halt::Wants(_)) if position + 1 < units.len() => return Err(damaged().into()),
                outcome => outcome?,
            }
        }
        Ok(resolved)
    }

    fn add(&mut self, unit: &Unit) -> Result<(), Halt> {
        match (&*unit.syntax()?, unit.mark) {
            (item, Mark::Type) => {
                let item = parse::tile_type(item, unit.id, self.scope(unit))?;
                self.types.insert(unit.id, item.into());
            }
            (syn::Item::Impl(item), Mark::Impl) => self.add_impl(unit, item)?,
            (syn::Item::Const(item), Mark::Function(Role::Constant)) => {
                let checked = self.function(unit, None, &|scope| parse::constant(item, scope))?;
                self.functions.insert(unit.id, checked);
            }
            (syn::Item::Fn(item), Mark::Function(role)) => {
                let constants = match role {
                    Role::Kernel => host::named_constants(&unit.attribute, &item.sig.generics),
                    Role::Helper | Role::Constant => Vec::new(),
                };
                let parse = |scope| parse::function(item, role, &constants, scope);
                let checked = self.function(unit, None, &parse)?;
                self.functions.insert(unit.id, checked);
            }
            _ => return Err(damaged().into()),
        }
        Ok(())
    }

    fn scope(&self, unit: &Unit) -> Scope {
        let header = |checked: &Rc<Checked>| checked.function.header.clone();
        let names = unit.names.iter().filter_map(|(name, id)| {
            let function = self.functions.get(id).map(header).map(Meaning::Function);
            Some((name.clone(), function.or(self.types.get(id).cloned().map(Meaning::Type))?))
        });
        let methods = self.methods.iter().map(|(&id, all)| (id, all.iter().map(header).collect()));
        let has_records = !self.types.is_empty();
        Scope {
            names: names.collect(),
            methods: methods.collect(),
            has_records,
            ..Scope::default()
        }
    }

    /// Parses and checks a function until the two agree on the receiver of each method. To need few
    /// rounds the parser guesses, so an error counts only once it has been found without that.
    fn function(
        &mut self,
        unit: &Unit,
        mut siblings: Option<&mut Siblings<'_>>,
        parse: &dyn Fn(Scope) -> Result<Function, Halt>,
    ) -> Result<Rc<Checked>, Halt> {
        let (mut scope, mut may_guess) = (self.scope(unit), true);
        scope.methods.extend(siblings.as_ref().map(|own| (own.record, own.headers.clone())));
        let mut too_many = None;
        for _ in 0..RECEIVERS {
            scope.guesses = may_guess && !scope.owners.is_empty();
            let outcome = parse(scope.clone()).and_then(|function| {
                too_many = Some(Site::of(&function.name));
                let callee = |callee| self.callee(unit, siblings.as_deref_mut(), callee);
                let callees = function.callees.iter().map(callee).collect::<Result<_, _>>()?;
                check(function, callees)
            });
            match outcome {
                Ok(checked) => {
                    self.order.push((checked.into(), unit.package.clone()));
                    return Ok(self.order[self.order.len() - 1].0.clone());
                }
                Err(Halt::Receiver(position, owner)) => {
                    // The call's arguments will be read now, which moves the later positions.
                    scope.owners.retain(|&earlier, _| earlier < position);
                    scope.owners.insert(position, owner);
                }
                Err(Halt::Error(_)) if scope.guesses => {
                    (may_guess, scope.owners) = (false, HashMap::new())
                }
                Err(halt @ (Halt::Error(_) | Halt::Wants(_))) => return Err(halt),
            }
        }
        let site = too_many.unwrap_or(Site::at(Span::call_site()));
        refuse!(site, "this calls the methods of too many structs and enums; split it up")
    }

    fn callee(
        &mut self,
        unit: &Unit,
        siblings: Option<&mut Siblings<'_>>,
        callee: &Callee,
    ) -> Result<Rc<Checked>, Halt> {
        let name = callee.path.get_ident().map(|name| syn::ext::IdentExt::unraw(name).to_string());
        let is_it = |header: &Header| Some(&header.name) == name.as_ref();
        let found = match (callee.owner, siblings) {
            (Some(owner), Some(siblings)) if owner == siblings.record => {
                let position = siblings.headers.iter().position(|header| is_it(header));
                return self.sibling(
                    unit,
                    siblings,
                    position.ok_or_else(damaged)?,
                    Site::of(&callee.path),
                );
            }
            (Some(owner), _) => self
                .methods
                .get(&owner)
                .into_iter()
                .flatten()
                .find(|each| is_it(&each.function.header)),
            (None, _) => unit.id_of(&callee.name).and_then(|id| self.functions.get(&id)),
        };
        Ok(found.ok_or_else(damaged)?.clone())
    }

    /// The function at `position` in the `impl`, for the call at `site`.
    fn sibling(
        &mut self,
        unit: &Unit,
        siblings: &mut Siblings<'_>,
        position: usize,
        site: Site,
    ) -> Result<Rc<Checked>, Halt> {
        if let Some(outcome) = &siblings.outcomes[position] {
            return outcome.clone();
        }
        let (item, function) = (siblings.item, siblings.functions[position]);
        if siblings.callers.contains(&position) {
            let name = &function.sig.ident;
            refuse!(
                site,
                "calls are inlined, so `{name}` cannot lead back to itself; write a loop"
            );
        } else if siblings.callers.len() > HELPER_DEPTH {
            refuse!(site, "methods may call methods {HELPER_DEPTH} deep; merge some");
        }
        siblings.callers.push(position);
        let parse = |scope| parse::method(item, function, scope);
        let outcome = self.function(unit, Some(siblings), &parse);
        siblings.callers.pop();
        siblings.outcomes[position].insert(outcome).clone()
    }

    fn add_impl(&mut self, unit: &Unit, item: &syn::ItemImpl) -> Result<(), Halt> {
        let (record, functions) = (self.implemented(unit, item)?, parse::functions_of(item)?);
        let scope = self.scope(unit);
        let header = |function: &&syn::ImplItemFn| {
            parse::header(&function.sig, Some(&item.generics), &scope)
        };
        let (headers, outcomes) =
            (functions.iter().map(header).collect(), vec![None; functions.len()]);
        let mut siblings =
            Siblings { record, item, functions, headers, outcomes, callers: Vec::new() };
        // One round fetches what all the functions want.
        let (mut methods, mut wants) = (Vec::new(), Vec::new());
        for position in 0..siblings.functions.len() {
            match self.sibling(unit, &mut siblings, position, Site::of(&item.impl_token)) {
                Ok(checked) => methods.push(checked),
                Err(Halt::Wants(more)) => {
                    more.into_iter().for_each(|want| parse::add_want(&mut wants, want))
                }
                Err(halt) if wants.is_empty() => return Err(halt),
                Err(_) => break,
            }
        }
        if !wants.is_empty() {
            return Err(Halt::Wants(wants));
        }
        self.methods.insert(record, methods);
        Ok(())
    }

    /// The id of the record that an `impl` is for.
    fn implemented(&self, unit: &Unit, item: &syn::ItemImpl) -> Result<u64, Halt> {
        let path = parse::implemented(item)?;
        let (name, site) = (path_text(&path), Site::of(&path));
        let Some(id) = unit.id_of(&name) else {
            let missing = parse::unmarked_type(&path);
            return Err(Halt::Wants(vec![Want { source: Wanted::Item(path), missing }]));
        };
        match self.types.get(&id).and_then(|item| item.ty.record()) {
            Some(record) if record.definition.id == id => Ok(id),
            _ => refuse!(
                site,
                "`{name}` is no struct or enum; write the `impl` for one, by its own name"
            ),
        }
    }
}
