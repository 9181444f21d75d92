//! Calls of built-in functions, methods and helpers.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::punctuated::Punctuated;
use syn::{Result, Token};
use tile_kernel_compiler::ir::ElementOp;

use super::record::Inside;
use super::ty::{arguments, last_name};
use super::{Meaning, Parser, advice, bare, parent, without_generics};
use crate::grouping::bare_ty;
use crate::limits::CALLEES;
use crate::tree::*;

pub(super) type Arguments = Punctuated<syn::Expr, Token![,]>;

/// Functions.
impl Parser {
    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Result<Expr> {
        let syn::Expr::Path(function) = bare(&call.func) else {
            refuse!(
                Site::of(&call.func),
                "only a name can be called; give this one with `let`, or write a `#[tile_fn]`"
            );
        };
        let (path, name) = (&function.path, last_name(&function.path));
        let site = Site::of(function).ending(Site::at(call.paren_token.span.close()));
        if let Some(closure) = path.get_ident().and_then(|name| self.local(name)) {
            let arguments = self.exprs(&call.args)?;
            return Ok(self.invocation(closure, Site::of(path), site, arguments));
        }
        if self.owner(function)?.is_some() {
            refuse!(Site::of(function), "{}", advice::associated_function(&name));
        }
        let kind = if name == "Some" {
            check_count(Site::of(path), &name, &["value"], &call.args)?;
            ExprKind::Option(Some(self.boxed(&call.args[0])?))
        } else if let Some(function) = Builtin::named(&name)
            && !self.may_name_type(&parent(path))
        {
            check_count(Site::of(path), &name, function.parameters(), &call.args)?;
            let takes_type = matches!(function, Builtin::Zeros | Builtin::Full);
            let element = self.type_argument(&name, takes_type, &arguments(path))?;
            let (path, arguments) = (without_generics(path), self.exprs(&call.args)?);
            ExprKind::Builtin { function, path, element, arguments }
        } else {
            return self
                .named_call(path, site, |this, passing| this.arguments(&call.args, passing));
        };
        Ok(self.node(site, kind))
    }

    /// A call of a helper or of a record's function, or a record's literal. `values` is told how the
    /// function takes its arguments, once that is known.
    pub(super) fn named_call(
        &mut self,
        path: &syn::Path,
        site: Site,
        mut values: impl FnMut(&mut Self, Option<&[Passing]>) -> Result<Vec<Expr>>,
    ) -> Result<Expr> {
        let (record, name) = match self.inside(path)? {
            Some(Inside::Other(record, name)) => (record, name),
            Some(Inside::Pending) => return values(self, None).map(|_| self.pending(site)),
            Some(Inside::Case(record, case)) => {
                let values =
                    values(self, Some(&vec![Passing::Value; record.fields_of(case).len()]))?;
                return self.positional_literal(path, site, values);
            }
            None => {
                let header = match self.meaning(path) {
                    Some(Meaning::Function(header)) => Some(header),
                    Some(Meaning::Type(_)) | None => None,
                };
                let values = values(self, header.as_ref().map(|header| &header.passing[..]))?;
                return self.helper_call(path, Some(values), site);
            }
        };
        if record.definition.is_enum && name.to_string().starts_with(char::is_uppercase) {
            return Err(advice::unknown_variant(&record.definition, &name));
        }
        let Some(header) = self.member(&record.definition, &name)? else {
            return values(self, None).map(|_| self.pending(site));
        };
        let values = values(self, Some(&header.passing))?;
        let call =
            self.member_call(&record.definition, &header, &name, &arguments(path), values)?;
        Ok(self.node(site, ExprKind::Call(Box::new(Call { owner: Some(record), ..call }))))
    }

    /// Without arguments, the path is a constant's.
    pub(super) fn helper_call(
        &mut self,
        written: &syn::Path,
        values: Option<Vec<Expr>>,
        site: Site,
    ) -> Result<Expr> {
        let generics = arguments(written).into_iter().map(|generic| self.generic_argument(generic));
        let generics = generics.collect::<Result<_>>()?;
        let path = without_generics(written);
        let usage = if values.is_some() { Usage::Call } else { Usage::Value };
        let callee = self.callee(&path, usage)?;
        let call =
            Call { callee, path, owner: None, generics, arguments: values.unwrap_or_default() };
        Ok(self.node(site, ExprKind::Call(Box::new(call))))
    }

    /// Its position among the callees, which it joins if it is new.
    pub(super) fn callee(&mut self, path: &syn::Path, usage: Usage) -> Result<usize> {
        let (new, site) = (Callee::new(path.clone(), usage), Site::of(path));
        let root = new.name.trim_start_matches("::").split_once("::");
        if let Some(("std" | "core" | "alloc", _)) = root {
            refuse!(site, "{}", advice::standard_item(path, usage));
        }
        match self.meaning(path) {
            Some(Meaning::Function(_)) => {}
            Some(Meaning::Type(_)) => refuse!(site, "`{}` is a type; give a value here", new.name),
            None => self.want(Wanted::Item(path.clone()), advice::not_marked(&new)),
        }
        self.join_callees(new)
    }

    pub(super) fn join_callees(&mut self, new: Callee) -> Result<usize> {
        let is_same = |old: &Callee| {
            (&old.name, old.owner, old.is_constant()) == (&new.name, new.owner, new.is_constant())
        };
        let position = self.callees.iter().position(is_same).unwrap_or(self.callees.len());
        if position == CALLEES || self.wants.len() > CALLEES {
            refuse!(Site::of(&new.path), "{}", advice::too_many_names());
        } else if position == self.callees.len() {
            self.callees.push(new);
        }
        Ok(position)
    }

    pub(super) fn generic_argument(
        &mut self,
        argument: &syn::GenericArgument,
    ) -> Result<GenericArgument> {
        let site = Site::of(argument);
        let ty = match argument {
            syn::GenericArgument::Const(value) => {
                return self.expr(value).map(GenericArgument::Value);
            }
            syn::GenericArgument::Type(ty) => ty,
            _ => refuse!(site, "expected an element type or a constant"),
        };
        // Rust's grammar cannot tell a constant's name from a type's.
        if let syn::Type::Path(syn::TypePath { qself: None, path }) = bare_ty(ty)
            && self.element_named(path).is_none()
        {
            let value = syn::ExprPath { attrs: Vec::new(), qself: None, path: path.clone() };
            return self.path(&value).map(GenericArgument::Value);
        }
        Ok(GenericArgument::Type(self.element(ty)?, site))
    }

    fn type_argument(
        &mut self,
        name: &str,
        takes_type: bool,
        written: &[&syn::GenericArgument],
    ) -> Result<Elem> {
        match written {
            [] => Ok(Elem::Omitted),
            [syn::GenericArgument::Type(ty)] if takes_type => self.element(ty),
            [.., last] if takes_type => {
                refuse!(Site::of(last), "`{name}` takes one element type, as in `{name}::<f32>`")
            }
            [first, ..] => {
                refuse!(Site::of(first), "`{name}` takes nothing in `::<..>`; remove it")
            }
        }
    }
}

/// Methods.
impl Parser {
    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Result<Expr> {
        let receiver = self.expr(&call.receiver)?;
        let (name, at_name) = (call.method.to_string(), Site::at(call.method.span()));
        let site = at_name.starting(receiver.site).ending(Site::at(call.paren_token.span.close()));
        let refusal = check_built_in(&name, call).err();
        if let Some(owner) = self.note_receiver(&receiver, name.clone(), refusal.clone()) {
            return self.own_method(&owner, receiver, call, site);
        } else if refusal.is_some() {
            // The checker goes no further than the receiver.
            return Ok(self.node(site, ExprKind::Tuple(vec![receiver])));
        } else if let Some(definition) = derived(&name, at_name.focus) {
            return self.derived_call(site, receiver, &syn::parse2(definition)?);
        }
        let generics: Vec<_> = call.turbofish.iter().flat_map(|list| &list.args).collect();
        let element = self.type_argument(&name, name == "cast" || name == "bit_cast", &generics)?;

        let kind = if let Some(op) = element_op(&name) {
            let mut operands = self.exprs(&call.args)?;
            operands.insert(0, receiver);
            ExprKind::Map(op, operands)
        } else if let Some(&(_, _, method)) = Method::TABLE.iter().find(|row| row.0 == name) {
            let (name, arguments) = (call.method.clone(), self.exprs(&call.args)?);
            ExprKind::Method(Box::new(MethodCall { method, name, element, receiver, arguments }))
        } else {
            match name.as_str() {
                "slice_axis" => {
                    let axis = self.expr(&call.args[0])?;
                    return self.slice(site, receiver, axis, &call.args[1]);
                }
                "map_ptx" => self.ptx(receiver, call)?,
                "scan" => self.fold(FoldKind::Scan { reverse: false }, receiver, call)?,
                "scan_rev" => self.fold(FoldKind::Scan { reverse: true }, receiver, call)?,
                _ => self.fold(FoldKind::Reduce, receiver, call)?,
            }
        };
        Ok(self.node(site, kind))
    }

    /// `{ let n = receiver; definition }`.
    fn derived_call(&mut self, site: Site, value: Expr, definition: &syn::Block) -> Result<Expr> {
        self.scoped(|this| {
            let id = this.declare(&syn::Ident::new("n", site.focus), LocalKind::Immutable);
            let pattern = Pattern { site: site.narrowed(), kind: PatternKind::Bind(id) };
            let binding = Let { attributes: Vec::new(), pattern, ty: None, value, otherwise: None };
            let (statements, tail) =
                (vec![Statement::Let(binding.into())], this.block(definition)?);
            let block = Block { statements, tail: Some(tail), label: None, unsafety: None };
            Ok(this.node(site, ExprKind::Block(block.into())))
        })
    }

    fn fold(
        &mut self,
        kind: FoldKind,
        receiver: Expr,
        call: &syn::ExprMethodCall,
    ) -> Result<ExprKind> {
        let axis = (call.args.len() == 2).then(|| self.expr(&call.args[0])).transpose()?;
        let combine = bare(&call.args[call.args.len() - 1]);
        let enclosing = std::mem::take(&mut self.enclosing);
        let (parameters, result, body) = self.scoped(|this| {
            (this.context.closure, this.context.returns_to) = (Some(this.locals.len()), None);
            match combine {
                syn::Expr::Closure(closure) if closure.inputs.len() == 2 => {
                    this.closure_parts(closure)
                }
                syn::Expr::Path(helper) if this.owner(helper)?.is_none() => this
                    .forwarding(&helper.path, Some(2))
                    .map(|(parameters, body)| (parameters, None, body)),
                _ => refuse!(
                    Site::of(combine),
                    "expected a closure of two values, as in `|a, b| a.max(b)`, or a helper's name"
                ),
            }
        })?;
        self.enclosing = enclosing;
        let name = call.method.clone();
        Ok(ExprKind::Fold(Box::new(Fold { kind, name, receiver, axis, parameters, result, body })))
    }

    fn ptx(&mut self, receiver: Expr, call: &syn::ExprMethodCall) -> Result<ExprKind> {
        if !self.context.is_unsafe {
            refuse!(
                Site::of(&call.method),
                "nothing checks inline PTX, so `map_ptx` must be inside `unsafe {{ .. }}`"
            );
        }
        let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) = bare(&call.args[0])
        else {
            refuse!(Site::of(&call.args[0]), "expected the PTX as a string literal");
        };
        let syn::Expr::Closure(
            closure @ syn::ExprClosure { output: syn::ReturnType::Type(_, ty), .. },
        ) = bare(&call.args[1])
        else {
            refuse!(
                Site::of(&call.args[1]),
                "expected a closure with its result type, as in `|x: f32| -> f32 {{ x.tanh() }}`"
            );
        };
        let result = self.element(ty)?;
        let (text, closure) = (text.clone(), closure.clone());
        Ok(ExprKind::Ptx(Box::new(Ptx { receiver, text, closure, result })))
    }
}

/// Refuses a call that no built-in method takes.
fn check_built_in(name: &str, call: &syn::ExprMethodCall) -> Result<()> {
    let site = Site::at(call.method.span());
    let parameters: &[&str] = match name {
        _ if let Some(op) = element_op(name) => &["a", "b"][..op.signature().operands.len() - 1],
        _ if let Some(row) = Method::TABLE.iter().find(|row| row.0 == name) => row.1,
        "slice_axis" => &["axis", "range"],
        "map_ptx" => &["\"instructions\"", "closure"],
        "reduce" => &["|a, b| .."],
        "reduce_axis" => &["axis", "|a, b| .."],
        "scan" | "scan_rev" => &["axis", "|earlier, later| .."],
        _ if derived(name, site.focus).is_some() => &[],
        _ => refuse!(site, "{}", advice::unknown_method(name)),
    };
    check_count(site, name, parameters, &call.args)
}

/// The block that defines one of the methods that are written in the language itself, on `n`.
fn derived(name: &str, span: Span) -> Option<TokenStream> {
    // `n ^ n` is a zero of the receiver's type and shape.
    let definition = match name {
        "is_power_of_two" => quote_spanned!(span=> (n.count_ones() == 1) & (n > 0)),
        "ilog2" => quote_spanned! {span=>
            assert!(n > 0, "the number given to `ilog2` is positive");
            (n ^ n).leading_zeros() - 1 - n.leading_zeros()
        },
        "next_power_of_two" => quote_spanned! {span=>
            let bits = (n ^ n).leading_zeros() - (n.max(1) - 1).leading_zeros();
            ((n ^ n) + 1) << (bits / 2) << (bits - bits / 2)
        },
        _ => return None,
    };
    Some(quote_spanned!(span=> { #definition }))
}

fn element_op(name: &str) -> Option<ElementOp> {
    match name {
        "wrapping_add" => Some(ElementOp::Add),
        "wrapping_sub" => Some(ElementOp::Sub),
        "wrapping_mul" => Some(ElementOp::Mul),
        _ => ElementOp::named(name),
    }
}

fn check_count(site: Site, name: &str, parameters: &[&str], given: &Arguments) -> Result<()> {
    if parameters.len() != given.len() {
        refuse!(site, "{}", advice::argument_count(name, parameters, given.len()));
    }
    Ok(())
}
