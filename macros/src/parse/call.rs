//! Calls of built-in functions, methods and helpers.

use quote::quote_spanned;
use syn::punctuated::Punctuated;
use syn::{Result, Token};
use tile_kernel_compiler::ir::ElementOp;

use super::ty::{arguments, last_name};
use super::{Parser, advice, bare, without_generics};
use crate::grouping::bare_ty;
use crate::limits::CALLEES;
use crate::tree::*;

type Arguments = Punctuated<syn::Expr, Token![,]>;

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
        } else if let Some(function) = Builtin::named(&name) {
            check_count(Site::of(path), &name, function.parameters(), &call.args)?;
            let takes_type = matches!(function, Builtin::Zeros | Builtin::Full);
            let element = self.type_argument(&name, takes_type, &arguments(path))?;
            let (path, arguments) = (without_generics(path), self.exprs(&call.args)?);
            ExprKind::Builtin { function, path, element, arguments }
        } else {
            let arguments =
                call.args.iter().map(|each| self.argument(each)).collect::<Result<_>>()?;
            return self.helper_call(path, Some(arguments), site);
        };
        Ok(self.node(site, kind))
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
        let call = Call { callee, path, generics, arguments: values.unwrap_or_default() };
        Ok(self.node(site, ExprKind::Call(Box::new(call))))
    }

    /// Its position among the callees, which it joins if it is new.
    pub(super) fn callee(&mut self, path: &syn::Path, usage: Usage) -> Result<usize> {
        let (new, site) = (Callee::new(path.clone(), usage), Site::of(path));
        let root = new.name.trim_start_matches("::").split_once("::");
        if let Some(("std" | "core" | "alloc", _)) = root {
            refuse!(site, "{}", advice::standard_item(path, usage));
        }
        let is_same = |old: &Callee| old.name == new.name && old.is_constant() == new.is_constant();
        let position = self.callees.iter().position(is_same).unwrap_or(self.callees.len());
        if position == CALLEES {
            refuse!(site, "one function may use {CALLEES} helpers and constants; split it up");
        } else if position == self.callees.len() {
            self.callees.push(new);
        }
        Ok(position)
    }

    fn generic_argument(&mut self, argument: &syn::GenericArgument) -> Result<GenericArgument> {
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
        if let Some(definition) = derived(call)? {
            return Ok(Expr { site: Site::of(call), ..self.expr(&definition)? });
        }
        let receiver = self.expr(&call.receiver)?;
        let (name, at_name) = (call.method.to_string(), Site::at(call.method.span()));
        let site = at_name.starting(receiver.site).ending(Site::at(call.paren_token.span.close()));
        let generics: Vec<_> = call.turbofish.iter().flat_map(|list| &list.args).collect();
        let element = self.type_argument(&name, name == "cast" || name == "bit_cast", &generics)?;
        let takes = |parameters: &[&str]| check_count(at_name, &name, parameters, &call.args);

        let kind = if let Some(op) = element_op(&name) {
            takes(&["a", "b"][..op.signature().operands.len() - 1])?;
            let mut operands = self.exprs(&call.args)?;
            operands.insert(0, receiver);
            ExprKind::Map(op, operands)
        } else if let Some(&(_, parameters, method)) = Method::TABLE.iter().find(|m| m.0 == name) {
            takes(parameters)?;
            let (name, arguments) = (call.method.clone(), self.exprs(&call.args)?);
            ExprKind::Method(Box::new(MethodCall { method, name, element, receiver, arguments }))
        } else if name == "slice_axis" {
            takes(&["axis", "range"])?;
            let axis = self.expr(&call.args[0])?;
            return self.slice(site, receiver, axis, &call.args[1]);
        } else if name == "map_ptx" {
            takes(&["\"instructions\"", "closure"])?;
            self.ptx(receiver, call)?
        } else {
            let (kind, parameters): (_, &[&str]) = match name.as_str() {
                "reduce" => (FoldKind::Reduce, &["|a, b| .."]),
                "reduce_axis" => (FoldKind::Reduce, &["axis", "|a, b| .."]),
                "scan" => (FoldKind::Scan { reverse: false }, &["axis", "|earlier, later| .."]),
                "scan_rev" => (FoldKind::Scan { reverse: true }, &["axis", "|earlier, later| .."]),
                _ => refuse!(at_name, "{}", advice::unknown_method(&name)),
            };
            takes(parameters)?;
            self.fold(kind, receiver, call)?
        };
        Ok(self.node(site, kind))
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
                    .forwarding(&helper.path, 2)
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

/// A call of one of the methods that are written in the language itself, as its definition.
fn derived(call: &syn::ExprMethodCall) -> Result<Option<syn::Expr>> {
    let (name, span, receiver) = (call.method.to_string(), call.method.span(), &call.receiver);
    // `n ^ n` is a zero of the receiver's type and shape.
    let definition = match name.as_str() {
        "is_power_of_two" => quote_spanned!(span=> (n.count_ones() == 1) & (n > 0)),
        "ilog2" => quote_spanned! {span=>
            assert!(n > 0, "the number given to `ilog2` is positive");
            (n ^ n).leading_zeros() - 1 - n.leading_zeros()
        },
        "next_power_of_two" => quote_spanned! {span=>
            let bits = (n ^ n).leading_zeros() - (n.max(1) - 1).leading_zeros();
            ((n ^ n) + 1) << (bits / 2) << (bits - bits / 2)
        },
        _ => return Ok(None),
    };
    check_count(Site::at(span), &name, &[], &call.args)?;
    syn::parse2(quote_spanned!(span=> { let n = #receiver; #definition })).map(Some)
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
