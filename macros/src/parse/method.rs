//! The functions of a `#[tile_impl]`, calls of them, and references to records.

use std::rc::Rc;

use syn::{FnArg, Ident, Result};

use super::tile_type::{check_unconditional, is_type_path};
use super::{Parser, Parts, Scope, advice, bare, without_generics};
use crate::grouping::bare_ty;
use crate::tree::*;

/// The path of the record that an `impl` is for, less its generic arguments.
pub(crate) fn implemented(item: &syn::ItemImpl) -> Result<syn::Path> {
    if let Some((_, name, _)) = &item.trait_ {
        refuse!(
            Site::of(name),
            "a kernel has no traits; write these functions in an `impl` of the type"
        );
    }
    match bare_ty(&item.self_ty) {
        syn::Type::Path(syn::TypePath { qself: None, path }) if is_type_path(path) => {
            Ok(without_generics(path))
        }
        other => refuse!(Site::of(other), "expected a struct or an enum that is a `#[tile_type]`"),
    }
}

/// The functions of an `impl`.
pub(crate) fn functions_of(item: &syn::ItemImpl) -> Result<Vec<&syn::ImplItemFn>> {
    let mut functions = Vec::new();
    for member in &item.items {
        let syn::ImplItem::Fn(function) = member else {
            refuse!(
                Site::of(member),
                "a `#[tile_impl]` holds only functions; move this to a plain `impl`, or make it a \
                 `#[tile_const]` of the module"
            );
        };
        check_unconditional(&function.attrs)?;
        functions.push(function);
    }
    Ok(functions)
}

/// Parses one function of an `impl`, as a helper whose generics begin with the `impl`'s.
pub(crate) fn method(
    item: &syn::ItemImpl,
    function: &syn::ImplItemFn,
    scope: Scope,
) -> std::result::Result<Function, Halt> {
    let mut signature = function.sig.clone();
    let own = std::mem::replace(&mut signature.generics, item.generics.clone());
    signature.generics.params.extend(own.params);
    let predicates = own.where_clause.into_iter().flat_map(|clause| clause.predicates);
    signature.generics.make_where_clause().predicates.extend(predicates);

    let mut parser = Parser::new(scope);
    let parts = parser.generics(&signature, Role::Helper).and_then(|()| {
        parser.owner = Some(parser.written_ty(&item.self_ty)?);
        let (parameters, result) = parser.signature(&signature, Role::Helper)?;
        Ok(Parts { parameters, result, body: parser.block(&function.block)? })
    });
    let parts = parser.outcome(parts)?;
    let header = header(&function.sig, Some(&item.generics), &parser.scope);
    Ok(parser.finish(&signature.ident, Role::Helper, header, parts))
}

/// `inherited` are the generics of its `impl`.
pub(crate) fn header(
    signature: &syn::Signature,
    inherited: Option<&syn::Generics>,
    scope: &Scope,
) -> Rc<Header> {
    Rc::new(Header {
        name: syn::ext::IdentExt::unraw(&signature.ident).to_string(),
        passing: signature.inputs.iter().map(|input| passing(input, scope)).collect(),
        takes_self: signature.receiver().is_some(),
        inherited: inherited.map_or(0, |all| all.params.len() - all.lifetimes().count()),
    })
}

pub(super) fn passing(parameter: &FnArg, scope: &Scope) -> Passing {
    let (FnArg::Receiver(syn::Receiver { ty, .. }) | FnArg::Typed(syn::PatType { ty, .. })) =
        parameter;
    match bare_ty(ty) {
        syn::Type::ImplTrait(_) => Passing::Closure,
        syn::Type::Reference(reference) => match bare_ty(&reference.elem) {
            syn::Type::ImplTrait(_) => Passing::Closure,
            syn::Type::Path(ty) if is_type_path(&ty.path) && !scope.is_unsized(&ty.path) => {
                Passing::Reference { mutable: reference.mutability.is_some() }
            }
            _ => Passing::Value,
        },
        _ => Passing::Value,
    }
}

/// Parameters.
impl Parser {
    /// `self` in any form, or a parameter that is a [`Passing::Reference`].
    pub(super) fn record_parameter(&mut self, parameter: &FnArg) -> Result<(Pattern, Ty)> {
        let (name, is_mut, written) = match parameter {
            FnArg::Receiver(receiver) => {
                (Ident::from(receiver.self_token), receiver.mutability.is_some(), &*receiver.ty)
            }
            FnArg::Typed(syn::PatType { pat, ty, .. }) => match &**pat {
                syn::Pat::Ident(name) if name.subpat.is_none() => {
                    (name.ident.clone(), false, &**ty)
                }
                _ => refuse!(
                    Site::of(pat),
                    "give a reference a plain name, and take it apart with `let`"
                ),
            },
        };
        let reference = match bare_ty(written) {
            syn::Type::Reference(reference) => Some(reference),
            _ => None,
        };
        let ty = self.written_ty(reference.map_or(written, |reference| &reference.elem))?;
        if ty.record().is_none() && self.wants.is_empty() {
            refuse!(Site::of(written), "{}", advice::BORROWED_VALUE);
        }
        let is_mut = reference.map_or(is_mut, |reference| reference.mutability.is_some());
        let id =
            self.declare(&name, if is_mut { LocalKind::Mutable } else { LocalKind::Immutable });
        self.locals[id].reference = reference.map(|_| Reference::Parameter);
        Ok((Pattern { site: Site::of(&name), kind: PatternKind::Bind(id) }, ty))
    }
}

/// References.
impl Parser {
    /// The variable that `written` is, if Rust would give it a reference's type.
    pub(super) fn reference(&self, written: &syn::Expr) -> Option<LocalId> {
        let syn::Expr::Path(name) = bare(written) else { return None };
        let id = self.local(name.path.get_ident()?)?;
        self.locals[id].reference.map(|_| id)
    }

    /// Parses a pattern for `subject`. What Rust would bind to a part of a reference is a copy here.
    pub(super) fn binding_from<T>(
        &mut self,
        subject: &syn::Expr,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (is_reference, first) = (self.reference(subject).is_some(), self.locals.len());
        let parsed = parse(self)?;
        for local in self.locals[first..].iter_mut().filter(|_| is_reference) {
            local.reference = Some(Reference::Copied);
        }
        Ok(parsed)
    }

    /// An argument as its parameter takes it. Only a receiver is borrowed mutably with no `&mut`.
    pub(super) fn passed(&mut self, value: Expr, how: Passing, is_receiver: bool) -> Result<Expr> {
        let Passing::Reference { mutable } = how else { return Ok(value) };
        let site = value.site;
        let place = match value.kind {
            ExprKind::Borrow { view, writable } if writable || !mutable => view,
            ExprKind::Local(id) if self.locals[id].reference.is_some() => Box::new(value),
            _ if is_receiver || !mutable => Box::new(value),
            _ => refuse!(site, "the function changes this; pass it with `&mut`"),
        };
        if mutable {
            self.note_assignment(&place)?;
        }
        Ok(self.node(site, ExprKind::Lend { place, mutable }))
    }
}

/// Calls.
impl Parser {
    /// Notes the receiver of a call of `method`, and returns the record that it is taken for.
    pub(super) fn note_receiver(
        &mut self,
        receiver: &Expr,
        method: String,
        refusal: Option<syn::Error>,
    ) -> Option<Rc<Definition>> {
        let variable = if let ExprKind::Local(id) = receiver.kind { Some(id) } else { None };
        let is_alike = |earlier: &&Receiver| {
            variable.is_some() && earlier.variable == variable
                || refusal.is_some() && earlier.method == method
        };
        let is_self = variable.is_some_and(|id| self.locals[id].text == "self");
        let own = self.owner.as_ref().filter(|_| is_self).and_then(Ty::record);
        let known = own.map(|own| &own.definition).or(self.scope.owners.get(&self.receivers.len()));
        let owner = known.cloned().or_else(|| {
            let earlier = if self.scope.guesses { &self.receivers[..] } else { &[] };
            earlier.iter().rev().filter(is_alike).find_map(|earlier| earlier.owner.clone())
        });
        let (expr, refusal) = (receiver.id, refusal.filter(|_| owner.is_none()));
        self.receivers.push(Receiver { expr, variable, method, owner: owner.clone(), refusal });
        owner
    }

    /// A function of a record's `#[tile_impl]`, or `None` while that is wanted.
    pub(super) fn member(
        &mut self,
        owner: &Rc<Definition>,
        name: &Ident,
    ) -> Result<Option<Rc<Header>>> {
        let (site, text) = (Site::of(name), syn::ext::IdentExt::unraw(name).to_string());
        let Some(headers) = self.scope.methods.get(&owner.id) else {
            self.want(Wanted::Methods(owner.clone(), site), advice::unmarked_impl(owner, name));
            return Ok(None);
        };
        match headers.iter().find(|header| header.name == text) {
            Some(header) => Ok(Some(header.clone())),
            None => refuse!(site, "{}", advice::unknown_function(owner, headers, &text)),
        }
    }

    /// `receiver.name(..)`, where the receiver is an `owner`.
    pub(super) fn own_method(
        &mut self,
        owner: &Rc<Definition>,
        receiver: Expr,
        call: &syn::ExprMethodCall,
        site: Site,
    ) -> Result<Expr> {
        let name = &call.method;
        if name == "clone" {
            refuse!(Site::of(name), "every value is `Copy` in a kernel, so remove `clone()`");
        }
        let Some(header) = self.member(owner, name)? else {
            return self.arguments(&call.args, None).map(|_| self.pending(site));
        };
        let Some((how, rest)) = header.passing.split_first().filter(|_| header.takes_self) else {
            refuse!(Site::of(name), "`{name}` takes no `self`; write `{}::{name}(..)`", owner.name);
        };
        if rest.len() != call.args.len() {
            let (expected, given) = (rest.len(), call.args.len());
            let plural = if expected == 1 { "" } else { "s" };
            refuse!(Site::of(name), "`{name}` takes {expected} argument{plural}, not {given}");
        }
        let mut values = vec![self.passed(receiver, *how, true)?];
        values.extend(self.arguments(&call.args, Some(rest))?);
        let generics: Vec<_> = call.turbofish.iter().flat_map(|list| &list.args).collect();
        let call = self.member_call(owner, &header, name, &generics, values)?;
        Ok(self.node(site, ExprKind::Call(Box::new(call))))
    }

    pub(super) fn member_call(
        &mut self,
        owner: &Definition,
        header: &Header,
        name: &Ident,
        written: &[&syn::GenericArgument],
        arguments: Vec<Expr>,
    ) -> Result<Call> {
        let inherited = if written.is_empty() { 0 } else { header.inherited };
        let omitted = |_| GenericArgument::Type(Elem::Omitted, Site::of(name));
        let mut generics: Vec<_> = (0..inherited).map(omitted).collect();
        for argument in written {
            generics.push(self.generic_argument(argument)?);
        }
        let path = syn::Path::from(name.clone());
        let callee = self.join_callees(Callee {
            name: format!("{}::{name}", owner.name),
            owner: Some(owner.id),
            ..Callee::new(path.clone(), Usage::Call)
        })?;
        Ok(Call { callee, path, owner: None, generics, arguments })
    }
}
