//! From syn's tree to ours. Rust that the language lacks is refused here, with what to write instead.

mod advice;
mod call;
mod closure;
mod control;
mod expr;
mod macros;
mod method;
mod pattern;
mod record;
mod scope;
mod signature;
mod tile_type;
mod ty;

use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::{Ident, Result};

use crate::tree::*;
pub(crate) use advice::{closest, not_marked, unknown_field, unknown_member, unmarked_type};
pub(crate) use macros::matches_arguments;
pub(crate) use method::{functions_of, header, implemented, method};
pub(crate) use scope::{Meaning, Scope, add_want};
pub(crate) use tile_type::{is_type_path, tile_type};

/// Parses a kernel or a helper. `constants` are those that a kernel's attribute names, and its aliases.
pub(crate) fn function(
    item: &syn::ItemFn,
    role: Role,
    constants: &[syn::Path],
    scope: Scope,
) -> std::result::Result<Function, Halt> {
    let (mut parser, name) = (Parser::new(scope), item.sig.ident.to_string());
    if role == Role::Helper && Builtin::named(&name).is_some() {
        refuse!(
            Site::of(&item.sig.ident),
            "`{name}` is built into the language; give this helper another name"
        );
    }
    let parts = parser.parts(&item.sig, role, constants, &item.block);
    let is_self = |callee: &&Callee| callee.name.trim_start_matches("self::") == name;
    if let Some(callee) = parser.callees.iter().find(is_self) {
        refuse!(
            Site::of(&callee.path),
            "calls are inlined, so `{name}` cannot call itself; write a loop"
        );
    }
    let parts = parser.outcome(parts)?;
    let header = header(&item.sig, None, &parser.scope);
    Ok(parser.finish(&item.sig.ident, role, header, parts))
}

/// Parses a `#[tile_const]`.
pub(crate) fn constant(item: &syn::ItemConst, scope: Scope) -> std::result::Result<Function, Halt> {
    let mut parser = Parser::new(scope);
    let parts = parser.written_ty(&item.ty).and_then(|result| {
        Ok(Parts { parameters: Vec::new(), result, body: parser.expr(&item.expr)? })
    });
    if let Some(callee) = parser.callees.iter().find(|callee| !callee.is_constant()) {
        refuse!(
            Site::of(&callee.path),
            "a `#[tile_const]` cannot call `{}`; write its value out, or call a `#[tile_fn]` in the \
             kernel",
            callee.name
        );
    }
    let parts = parser.outcome(parts)?;
    Ok(parser.finish(&item.ident, Role::Constant, Rc::default(), parts))
}

struct Parts {
    parameters: Vec<(Pattern, Ty)>,
    result: Ty,
    body: Expr,
}

#[derive(Default)]
struct Parser {
    scope: Scope,
    wants: Vec<Want>,
    /// `Self`, in a `#[tile_impl]`.
    owner: Option<Ty>,
    /// The `#[tile_type]` whose declaration this is.
    declaring: Option<Ident>,
    /// The `type`s of the blocks round here, innermost last.
    aliases: Vec<(Ident, Ty)>,
    spellings: Vec<(syn::Path, Rc<TypeItem>)>,
    receivers: Vec<Receiver>,
    generics: Vec<Generic>,
    axes: Vec<NamedAxis>,
    locals: Vec<Local>,
    closures: Vec<Closure>,
    targets: Vec<Target>,
    callees: Vec<Callee>,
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
    fn new(scope: Scope) -> Self {
        Self { scope, targets: vec![Target::default()], ..Self::default() }
    }

    fn parts(
        &mut self,
        signature: &syn::Signature,
        role: Role,
        constants: &[syn::Path],
        body: &syn::Block,
    ) -> Result<Parts> {
        self.generics(signature, role)?;
        let (parameters, result) = self.signature(signature, role)?;
        for constant in constants {
            if !matches!(self.meaning(constant), Some(Meaning::Type(_))) {
                self.callee(constant, Usage::Value)?;
            }
        }
        Ok(Parts { parameters, result, body: self.block(body)? })
    }

    fn finish(self, name: &Ident, role: Role, header: Rc<Header>, parts: Parts) -> Function {
        let is_lent = |&id: &LocalId| {
            let Local { kind, reference, .. } = self.locals[id];
            (kind, reference) == (LocalKind::Mutable, Some(Reference::Parameter))
        };
        Function {
            name: name.clone(),
            role,
            header,
            lent: (0..self.locals.len()).filter(is_lent).collect(),
            owner: self.owner,
            generics: self.generics,
            parameters: parts.parameters,
            axes: self.axes,
            result: parts.result,
            body: parts.body,
            locals: self.locals,
            closures: self.closures,
            targets: self.targets,
            callees: self.callees,
            mentions: self.mentions,
            spellings: self.spellings,
            receivers: self.receivers,
            spans: self.spans,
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
            reference: None,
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
        let (declared, aliases, context) = (self.hidden.len(), self.aliases.len(), self.context);
        let parsed = parse(self)?;
        self.aliases.truncate(aliases);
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

/// All but the last name of a path.
fn parent(path: &syn::Path) -> syn::Path {
    let mut parent = path.clone();
    parent.segments.pop();
    parent.segments.pop_punct();
    parent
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
