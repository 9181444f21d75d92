//! From syn's tree to ours. Rust that the language lacks is refused here, with what to write instead.

mod advice;
mod call;
mod closure;
mod control;
mod expr;
mod macros;
mod pattern;
mod signature;
mod ty;

use std::collections::HashMap;

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::{Ident, Result};

use crate::tree::*;
pub(crate) use advice::{closest, not_marked};
pub(crate) use macros::matches_arguments;

/// Parses a kernel or a helper. `constants` are those that a kernel's attribute names. `arities` has
/// each callee's number of parameters, once those have been fetched.
pub(crate) fn function(
    item: &syn::ItemFn,
    role: Role,
    constants: &[syn::Path],
    arities: &[usize],
) -> Result<Function> {
    let mut parser = Parser { arities: arities.to_vec(), ..Parser::new() };
    parser.generics(&item.sig, role)?;
    let (parameters, result) = parser.signature(&item.sig, role)?;
    for constant in constants {
        parser.callee(constant, Usage::Value)?;
    }
    let body = parser.block(&item.block)?;
    let name = item.sig.ident.to_string();
    let is_self = |callee: &&Callee| callee.name.trim_start_matches("self::") == name;
    if let Some(callee) = parser.callees.iter().find(is_self) {
        refuse!(
            Site::of(&callee.path),
            "calls are inlined, so `{name}` cannot call itself; write a loop"
        );
    }
    Ok(parser.finish(&item.sig.ident, role, parameters, result, body))
}

/// Parses a `#[tile_const]`.
pub(crate) fn constant(item: &syn::ItemConst) -> Result<Function> {
    let mut parser = Parser::new();
    let result = parser.written_ty(&item.ty)?;
    let body = parser.expr(&item.expr)?;
    if let Some(callee) = parser.callees.iter().find(|callee| !callee.is_constant()) {
        refuse!(
            Site::of(&callee.path),
            "a `#[tile_const]` cannot call `{}`; write its value out, or call a `#[tile_fn]` in the \
             kernel",
            callee.name
        );
    }
    Ok(parser.finish(&item.ident, Role::Constant, Vec::new(), result, body))
}

#[derive(Default)]
struct Parser {
    generics: Vec<Generic>,
    axes: Vec<NamedAxis>,
    locals: Vec<Local>,
    closures: Vec<Closure>,
    targets: Vec<Target>,
    callees: Vec<Callee>,
    arities: Vec<usize>,
    mentions: Vec<(syn::Path, Mention)>,
    spans: Vec<Span>,
    /// What each name means here.
    visible: HashMap<String, LocalId>,
    /// What each name meant before it was declared, in order, for when its scope ends.
    hidden: Vec<(String, Option<LocalId>)>,
    /// Every use of a variable so far.
    uses: Vec<LocalId>,
    /// Every assignment so far.
    assignments: Vec<LocalId>,
    /// The loops and labelled blocks round here, innermost last.
    enclosing: Vec<Enclosing>,
    context: Context,
    depth: usize,
}

struct Enclosing {
    target: TargetId,
    label: Option<Ident>,
    is_loop: bool,
}

#[derive(Clone, Copy, Default)]
struct Context {
    is_unsafe: bool,
    is_const: bool,
    /// Within a closure, its first local.
    closure: Option<LocalId>,
    /// Within one that is not a fold's, what `return` leaves.
    returns_to: Option<TargetId>,
}

/// Where a branch, loop or block starts.
#[derive(Clone, Copy)]
struct Start {
    locals: usize,
    assignments: usize,
}

impl Parser {
    fn new() -> Self {
        Self { targets: vec![Target::default()], ..Self::default() }
    }

    fn finish(
        self,
        name: &Ident,
        role: Role,
        parameters: Vec<(Pattern, Ty)>,
        result: Ty,
        body: Expr,
    ) -> Function {
        let Self { generics, axes, locals, closures, targets, callees, mentions, spans, .. } = self;
        let name = name.clone();
        Function {
            name,
            role,
            generics,
            parameters,
            axes,
            result,
            body,
            locals,
            closures,
            targets,
            callees,
            mentions,
            spans,
        }
    }

    fn node(&mut self, site: Site, kind: ExprKind) -> Expr {
        self.spans.push(site.focus);
        Expr { id: self.spans.len() - 1, site, kind }
    }

    fn declare(&mut self, name: &Ident, kind: LocalKind) -> LocalId {
        let (id, text) = (self.locals.len(), name.unraw().to_string());
        self.locals.push(Local {
            name: name.clone(),
            text: text.clone(),
            kind,
            is_deferred: false,
        });
        let before = self.visible.insert(text.clone(), id);
        self.hidden.push((text, before));
        id
    }

    fn variable(&mut self, site: Site, id: LocalId) -> Expr {
        self.uses.push(id);
        self.node(site, ExprKind::Local(id))
    }

    fn local(&self, name: &Ident) -> Option<LocalId> {
        self.visible.get(&name.unraw().to_string()).copied()
    }

    /// Forgets the names that `parse` declares, and any change that it makes to the context.
    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (declared, context) = (self.hidden.len(), self.context);
        let parsed = parse(self)?;
        for (name, before) in self.hidden.drain(declared..).rev() {
            match before {
                Some(id) => self.visible.insert(name, id),
                None => self.visible.remove(&name),
            };
        }
        self.context = context;
        Ok(parsed)
    }

    fn start(&self) -> Start {
        Start { locals: self.locals.len(), assignments: self.assignments.len() }
    }

    fn assigned_since(&self, start: Start) -> Assigned {
        let mut assigned = self.assignments[start.assignments..].to_vec();
        assigned.retain(|&id| id < start.locals);
        assigned.sort_unstable();
        assigned.dedup();
        assigned
    }
}

/// Refuses attributes that would mean something to rustc and nothing to the GPU.
fn check_attributes(attributes: &[syn::Attribute]) -> Result<()> {
    const INERT: [&str; 8] =
        ["doc", "allow", "expect", "warn", "deny", "forbid", "rustfmt", "clippy"];
    for attribute in attributes {
        let Some(first) = attribute.path().segments.first() else { continue };
        if first.ident == "unroll" {
            refuse!(Site::of(attribute), "`#[unroll]` takes no arguments and goes on a `for` loop");
        } else if first.ident == "shape" {
            refuse!(
                Site::of(attribute),
                "`#[shape]` goes on a kernel's argument, which the host checks; here, `assert!` on \
                 `dim(axis)`"
            );
        } else if !INERT.iter().any(|name| first.ident == name) {
            refuse!(
                Site::of(attribute),
                "`#[{}]` is not supported inside a kernel; to leave code out, put it under an `if` \
                 on a `#[tile_const]`, which may have a `#[cfg]` of its own",
                first.ident
            );
        }
    }
    Ok(())
}

/// A path as a user would write it, less any generic arguments.
pub(crate) fn path_text(path: &syn::Path) -> String {
    let names: Vec<String> = path.segments.iter().map(|part| part.ident.to_string()).collect();
    format!("{}{}", if path.leading_colon.is_some() { "::" } else { "" }, names.join("::"))
}

/// A macro cannot look a name up, so it goes by Rust's convention that constants are in capitals.
pub(crate) fn is_constant_name(name: &str) -> bool {
    !name.contains(char::is_lowercase)
}

fn without_generics(path: &syn::Path) -> syn::Path {
    let mut path = path.clone();
    path.segments.iter_mut().for_each(|part| part.arguments = syn::PathArguments::None);
    path
}

/// Looks through parentheses, and the invisible ones that `macro_rules!` leaves.
pub(crate) fn bare(mut expr: &syn::Expr) -> &syn::Expr {
    while let syn::Expr::Paren(syn::ExprParen { expr: inner, .. })
    | syn::Expr::Group(syn::ExprGroup { expr: inner, .. }) = expr
    {
        expr = inner;
    }
    expr
}
