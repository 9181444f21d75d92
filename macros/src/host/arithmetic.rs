//! Rewrites a host expression so that the runtime's `Guard` does whatever could panic or wrap.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, Ident, UnOp};

use super::host_expr::HostExpr;
use super::launcher::local;
use crate::declaration::Primitive;
use crate::parse::{bare, is_constant_name};

/// The code of `expr`, for a scope that has a `Guard` as the [`local`] `guard`.
///
/// `casts_wrap` is for a tuning key, where only a value's identity matters.
pub(super) fn guarded(expr: &HostExpr, casts_wrap: bool) -> Expr {
    let mut code = expr.expr.clone();
    Rewriter { constants: expr.constants().collect(), casts_wrap }.visit_expr_mut(&mut code);
    code
}

/// The variable that holds a kernel's constant. Under its own name it would be a pattern for any
/// `const` of the user's module.
pub(super) fn constant_variable(name: &Ident) -> Ident {
    format_ident!("constant_{}", name, span = Span::mixed_site().located_at(name.span()))
}

struct Rewriter<'a> {
    constants: Vec<&'a Ident>,
    casts_wrap: bool,
}

impl VisitMut for Rewriter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        // rustc evaluates a constant itself, and refuses one that overflows.
        match expr {
            Expr::Const(_) => return,
            Expr::Repeat(array) => return self.visit_expr_mut(&mut array.expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        let code = match &*expr {
            Expr::Path(path) => (path.path.get_ident())
                .filter(|name| self.constants.contains(name))
                .map(|name| quote::ToTokens::into_token_stream(constant_variable(name))),
            Expr::Binary(binary) => operator(binary),
            Expr::Unary(syn::ExprUnary { op: UnOp::Neg(minus), expr, .. }) => {
                let guard = guard(minus.span);
                (!is_literal(expr)).then(|| quote_spanned!(minus.span=> #guard.neg(#expr)))
            }
            Expr::Cast(cast) if !self.casts_wrap => conversion(cast),
            Expr::MethodCall(call) => method(call),
            _ => None,
        };
        if let Some(code) = code {
            *expr = Expr::Verbatim(code);
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
}

fn guard(at: Span) -> Ident {
    let mut guard = local("guard");
    guard.set_span(guard.span().located_at(at));
    guard
}

fn is_literal(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Lit(_))
}

fn operator(syn::ExprBinary { left, op, right, .. }: &syn::ExprBinary) -> Option<TokenStream> {
    let (name, assigns) = match op {
        BinOp::Add(_) => ("add", false),
        BinOp::Sub(_) => ("sub", false),
        BinOp::Mul(_) => ("mul", false),
        BinOp::Div(_) => ("div", false),
        BinOp::Rem(_) => ("rem", false),
        BinOp::Shl(_) => ("shl", false),
        BinOp::Shr(_) => ("shr", false),
        BinOp::AddAssign(_) => ("add", true),
        BinOp::SubAssign(_) => ("sub", true),
        BinOp::MulAssign(_) => ("mul", true),
        BinOp::DivAssign(_) => ("div", true),
        BinOp::RemAssign(_) => ("rem", true),
        BinOp::ShlAssign(_) => ("shl", true),
        BinOp::ShrAssign(_) => ("shr", true),
        _ => return None,
    };
    let span = op.span();
    let (guard, name) = (guard(span), Ident::new(name, span));
    let target = assigns.then(|| quote_spanned!(span=> #left =));
    Some(quote_spanned!(span=> #target #guard.#name(#left, #right)))
}

fn conversion(syn::ExprCast { expr, as_token, ty, .. }: &syn::ExprCast) -> Option<TokenStream> {
    let syn::Type::Path(target) = crate::grouping::bare_ty(ty) else { return None };
    let target = Primitive::named(&target.path.get_ident()?.to_string())?;
    // The guard takes only numbers, and a variant of an enum may be cast too.
    let is_variant = matches!(bare(expr), Expr::Path(path) if path.path.segments.last()
        .map(|last| last.ident.to_string())
        .is_some_and(|name| name.starts_with(char::is_uppercase) && !is_constant_name(&name)));
    let guard = guard(as_token.span);
    (target.element().is_int() && !is_variant && !is_literal(expr))
        .then(|| quote_spanned!(as_token.span=> #guard.cast::<#ty>(#expr)))
}

fn method(call: &syn::ExprMethodCall) -> Option<TokenStream> {
    let (receiver, name, span) = (&call.receiver, &call.method, call.method.span());
    let (guard, checked) = (guard(span), format_ident!("checked_{}", name));
    let arguments: Vec<&Expr> = call.args.iter().collect();
    let (a, b) = (local("a"), local("b"));
    Some(match (name.to_string().as_str(), &arguments[..]) {
        ("div_ceil", [by]) => quote_spanned!(span=> (#receiver).#name(#guard.divisor(#by))),
        ("next_multiple_of", [by]) => {
            quote_spanned!(span=> #guard.checked((#receiver).#checked(#guard.divisor(#by))))
        }
        ("div_euclid" | "rem_euclid", [by]) => {
            quote_spanned!(span=> #guard.euclid(#receiver, #by, |#a, #b| #a.#name(#b)))
        }
        ("next_power_of_two" | "ilog2" | "ilog10", []) | ("pow" | "ilog", [_]) => {
            quote_spanned!(span=> #guard.checked((#receiver).#checked(#(#arguments)*)))
        }
        ("abs", []) | ("clamp", [_, _]) => {
            quote_spanned!(span=> #guard.#name(#receiver #(, #arguments)*))
        }
        _ => return None,
    })
}
