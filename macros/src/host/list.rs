//! The numbers, lists of numbers and lists of types of an attribute.

use syn::{BinOp, Expr, Lit, RangeLimits};

use super::refuse;
use crate::declaration::Primitive;

pub(super) const NOT_AN_ELEMENT: &str = "this is not an element type; write `bool`, an integer of \
    up to 64 bits, `f16`, `bf16`, `f32`, `f64`, `f8e4m3`, `f8e5m2`, or a `#[tile_type]` alias of one";

/// Looks through the invisible parentheses of `macro_rules!`.
pub(super) fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungrouped(&group.expr),
        _ => expr,
    }
}

/// The name and arguments of a call such as `tune(..)`.
pub(super) fn call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Call(call) = ungrouped(expr) else { return None };
    let Expr::Path(function) = &*call.func else { return None };
    Some((function.path.get_ident()?.to_string(), call.args.iter().collect()))
}

/// A literal, or arithmetic on literals.
pub(super) fn number(expr: &Expr) -> syn::Result<usize> {
    match ungrouped(expr) {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(literal), .. }) => literal.base10_parse(),
        Expr::Paren(paren) => number(&paren.expr),
        Expr::Binary(binary) => {
            let (left, right) = (number(&binary.left)?, number(&binary.right)?);
            let value = match binary.op {
                BinOp::Add(_) => left.checked_add(right),
                BinOp::Sub(_) => left.checked_sub(right),
                BinOp::Mul(_) => left.checked_mul(right),
                BinOp::Div(_) => left.checked_div(right),
                BinOp::Shl(_) => (u32::try_from(right).ok())
                    .and_then(|bits| left.checked_mul(1_usize.checked_shl(bits)?)),
                _ => return refuse(binary.op, "only `+`, `-`, `*`, `/` and `<<` work here"),
            };
            value.map_or_else(|| refuse(expr, "this does not give a `usize`"), Ok)
        }
        Expr::Path(_) => refuse(
            expr,
            "write a number, or a `#[tile_const]` named in capitals; \
             to derive one of the kernel's constants from another, write `const B: usize = A / 2;` in the body",
        ),
        _ => refuse(expr, "expected a whole number, such as `128`"),
    }
}

/// Whether this has the form of a list of numbers.
pub(super) fn is_list(expr: &Expr) -> bool {
    matches!(ungrouped(expr), Expr::Array(_)) || call(expr).is_some_and(|(name, _)| name == "pow2")
}

/// `[64, 128]` or `pow2(64..=16384)`, in the order written.
pub(super) fn numbers(expr: &Expr) -> syn::Result<Vec<usize>> {
    match (ungrouped(expr), call(expr)) {
        (Expr::Array(array), _) => distinct(array, number),
        (_, Some((name, arguments))) if name == "pow2" => powers_of_two(expr, &arguments),
        _ => refuse(expr, "expected a list: `[64, 128]` or `pow2(64..=16384)`"),
    }
}

fn powers_of_two(whole: &Expr, arguments: &[&Expr]) -> syn::Result<Vec<usize>> {
    let usage = "`pow2` takes a range with both ends, as in `pow2(64..=16384)`";
    let [range] = arguments else { return refuse(whole, usage) };
    let Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) =
        ungrouped(range)
    else {
        return refuse(range, usage);
    };
    let (start, end) = (number(start)?, number(end)?);
    let closed = matches!(limits, RangeLimits::Closed(_));
    let values: Vec<usize> = (0..usize::BITS)
        .map(|bits| 1 << bits)
        .filter(|&value| start <= value && (value < end || closed && value == end))
        .collect();
    if values.is_empty() {
        return refuse(range, "this range holds no power of two");
    }
    Ok(values)
}

/// `[f32, f16]`, or one type.
pub(super) fn types(expr: &Expr) -> syn::Result<Vec<Primitive>> {
    match ungrouped(expr) {
        Expr::Array(array) => distinct(array, element_type),
        Expr::Path(_) => Ok(vec![element_type(expr)?]),
        _ => refuse(expr, "expected a list of element types, such as `[f32, f16]`"),
    }
}

fn element_type(expr: &Expr) -> syn::Result<Primitive> {
    let name = match ungrouped(expr) {
        Expr::Path(path) => path.path.segments.last().map(|segment| segment.ident.to_string()),
        _ => None,
    };
    name.and_then(|name| Primitive::named(&name)).map_or_else(|| refuse(expr, NOT_AN_ELEMENT), Ok)
}

fn distinct<T: PartialEq>(
    array: &syn::ExprArray,
    parse: fn(&Expr) -> syn::Result<T>,
) -> syn::Result<Vec<T>> {
    let mut values = Vec::new();
    for element in &array.elems {
        let value = parse(element)?;
        if values.contains(&value) {
            return refuse(element, "this is in the list already; remove it");
        }
        values.push(value);
    }
    if values.is_empty() {
        return refuse(array, "a list needs at least one value");
    }
    Ok(values)
}
