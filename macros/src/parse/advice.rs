//! What to tell someone who wrote Rust, Triton or NumPy that the language lacks.

use std::rc::Rc;

use syn::{Ident, Member};
use tile_kernel_compiler::ir::ElementOp;

use super::path_text;
use super::ty::last_name;
use crate::limits::CALLEES;
use crate::tree::{Callee, Case, Definition, Header, Method, Site, Usage, member_name};

pub(super) const BORROWED_VALUE: &str = "only slices, tensors, and parameters that are structs or \
    enums are borrowed; pass this by value, and return the new value to change it";

/// Names from elsewhere, and what to write for them.
const INSTEAD: &[(&[&str], &str)] = &[
    (&["sum"], "write `reduce_sum()`, or `sum_axis(axis)`"),
    (&["product", "prod"], "write `reduce_product()`, or `product_axis(axis)`"),
    (&["mean"], "divide `reduce_sum()` by the number of elements"),
    (&["argmax"], "write `reduce_argmax()`, or `argmax_axis(axis)`"),
    (&["argmin"], "write `reduce_argmin()`, or `argmin_axis(axis)`"),
    (&["relu"], "write `maximum(0.0)`"),
    (&["log"], "write `ln()`"),
    (&["fma"], "write `a.mul_add(b, c)`"),
    (&["cdiv"], "write `a.div_ceil(b)`"),
    (&["where", "r#where", "where_"], "write `mask.select(a, b)`"),
    (&["to", "astype", "into", "to_f32", "to_f64", "try_into"], "convert with `cast::<T>()`"),
    (&["to_bits"], "write `bit_cast::<u32>()`, or another integer of the same size"),
    (&["transpose", "trans", "T"], "write `t()`, or `permute([..])`"),
    (&["unsqueeze", "expand_dims"], "write `insert_axis(axis)`"),
    (&["squeeze"], "write `remove_axis(axis)`"),
    (&["view", "ravel", "flatten"], "write `reshape([..])`"),
    (&["broadcast_to", "expand"], "write `broadcast([..])`"),
    (&["size", "dims"], "write `dim(axis)`, or `len()`"),
    (&["numel"], "write `len()`"),
    (&["stride", "strides"], "strides are applied for you: write `t.at((rows, cols))`"),
    (&["row"], "write `index_axis(0, row)`"),
    (&["dot", "matmul"], "write `dot(a, b)`"),
    (&["sort"], "call a function of `tile_kernel::sort`"),
    (&["clone", "copied", "to_owned"], "every value is `Copy`, so remove it"),
    (&["as_ref", "as_mut", "as_deref", "as_deref_mut"], "every value is `Copy`, so remove it"),
    (&["get", "get_mut", "get_unchecked"], "write `x[i]`, or `x.at(i).clip().load()`"),
    (&["is_multiple_of"], "write `a % b == 0`"),
    (&["expect"], "write `unwrap()`"),
    (
        &["iter", "iter_mut", "into_iter", "chunks", "enumerate", "zip", "for_each"],
        "load a tile with `x.tile([start], [N]).load()`, or count with `for i in 0..x.len()`",
    ),
    (
        &["map"],
        "operators and maths apply to each element of a tile; open an `Option` with `if let`",
    ),
    (&["swap"], "write `(a, b) = (b, a)`"),
    (&["size_of", "size_of_val"], "pass the size as an argument"),
    (&["fold"], "write `reduce(|a, b| ..)`"),
    (&["step_by", "rev"], "that belongs on the range of a `for` loop"),
];

fn instead(name: &str) -> Option<&'static str> {
    INSTEAD.iter().find(|row| row.0.contains(&name)).map(|row| row.1)
}

fn methods() -> impl Iterator<Item = &'static str> {
    let element_wise = ElementOp::ALL.iter().map(|op| op.signature().name);
    let special = ["slice_axis", "reduce", "reduce_axis", "scan", "scan_rev", "map_ptx"];
    let derived = ["ilog2", "is_power_of_two", "next_power_of_two"];
    Method::TABLE.iter().map(|row| row.0).chain(element_wise).chain(special).chain(derived)
}

pub(super) fn unknown_method(name: &str) -> String {
    let advice = match (instead(name), closest(name, methods())) {
        (Some(advice), _) => advice.to_owned(),
        (None, Some(close)) => format!("did you mean `{close}`?"),
        (None, None) => "write it as a `#[tile_fn]`, and call that as a function".to_owned(),
    };
    format!("there is no method `{name}` in a kernel; {advice}")
}

/// `found` describes a value that is no struct.
pub(crate) fn unknown_field(field: &Ident, found: &str) -> String {
    let name = field.to_string();
    if methods().any(|method| method == name) {
        return format!("`{name}` is a method; call it with `{name}(..)`");
    }
    format!(
        "{found} has no field `{name}`; {}",
        instead(&name).unwrap_or("only a struct has named fields")
    )
}

/// How a case is written, as in `Affine { scale, shift }`.
pub(super) fn form(name: &str, case: &Case) -> String {
    let names: Vec<String> = case.members.iter().map(member_name).collect();
    match case.members.first() {
        None => name.to_owned(),
        Some(Member::Unnamed(_)) => format!("{name}({})", vec!["_"; names.len()].join(", ")),
        Some(Member::Named(_)) => format!("{name} {{ {} }}", names.join(", ")),
    }
}

pub(crate) fn unknown_member(owner: &str, case: &Case, member: &Member) -> String {
    let (name, names) =
        (member_name(member), case.members.iter().map(member_name).collect::<Vec<_>>());
    match closest(&name, names.iter().map(String::as_str)) {
        Some(close) => format!("`{owner}` has no field `{name}`; did you mean `{close}`?"),
        None => format!("`{owner}` has no field `{name}`; it is `{}`", form(owner, case)),
    }
}

/// The nearest of `names` to a wrong one, or else all of them.
fn choices(wrong: &str, names: &[String]) -> String {
    match closest(wrong, names.iter().map(String::as_str)) {
        Some(close) => format!("did you mean `{close}`?"),
        None if names.is_empty() => "add it".to_owned(),
        None => format!("it has `{}`", names.join("`, `")),
    }
}

pub(super) fn unknown_variant(owner: &Definition, variant: &Ident) -> syn::Error {
    let (name, text) = (&owner.name, variant.to_string());
    let names: Vec<String> = owner.cases.iter().map(|case| case.name.to_string()).collect();
    Site::of(variant).error(if !text.starts_with(char::is_uppercase) {
        format!("`{name}::{text}` is no value; call it with `{name}::{text}(..)`")
    } else if owner.is_enum {
        format!("`{name}` has no variant `{text}`; {}", choices(&text, &names))
    } else {
        format!("a kernel cannot see `{name}::{text}`; write a `#[tile_const]` outside any `impl`")
    })
}

pub(super) fn unknown_function(owner: &Definition, headers: &[Rc<Header>], name: &str) -> String {
    let names: Vec<String> = headers.iter().map(|header| header.name.clone()).collect();
    format!("the `#[tile_impl]` of `{}` has no `{name}`; {}", owner.name, choices(name, &names))
}

pub(super) fn unmarked_impl(Definition { name, .. }: &Definition, function: &Ident) -> String {
    format!(
        "a kernel cannot call `{name}::{function}`; mark its `impl` `#[tile_impl]`, and mark all \
         that the `impl` calls, none of which may call back into it"
    )
}

pub(crate) fn unmarked_type(path: &syn::Path) -> String {
    format!(
        "a kernel cannot see `{}`; mark its struct, enum or alias `#[tile_type]`, and write a \
         variant with its enum's name",
        path_text(path)
    )
}

pub(super) fn too_many_names() -> String {
    format!("one function may use {CALLEES} helpers, constants and types; split it up")
}

pub(super) fn unknown_variable<'a>(name: &str, variables: impl Iterator<Item = &'a str>) -> String {
    match closest(name, variables) {
        Some(close) => format!("cannot find `{name}` here; did you mean `{close}`?"),
        None => {
            format!("cannot find `{name}` here; declare it with `let`, or pass it as an argument")
        }
    }
}

/// For a name that is passed to a helper, and is neither a variable nor another helper.
pub(super) fn unknown_argument<'a>(name: &str, variables: impl Iterator<Item = &'a str>) -> String {
    match closest(name, variables) {
        Some(close) => format!("`{name}` is no variable or `#[tile_fn]`; did you mean `{close}`?"),
        None => {
            format!("`{name}` is no variable or `#[tile_fn]`; declare it with `let`, or mark it")
        }
    }
}

pub(super) fn associated_function(name: &str) -> String {
    let advice = match name {
        "from_bits" => "write `bits.bit_cast::<T>()`".to_owned(),
        "default" | "zero" => "write `T::ZERO`".to_owned(),
        _ if name.contains("from") => "convert with `value.cast::<T>()`".to_owned(),
        _ => format!("call it as a method, as in `a.{name}(..)`"),
    };
    format!("element types have no functions in a kernel; {advice}")
}

/// For a function or a constant that turns out not to be marked.
pub(crate) fn not_marked(Callee { path, name, usage, .. }: &Callee) -> String {
    if *usage == Usage::Value && !super::is_constant_name(&last_name(path)) {
        return unmarked_type(path);
    }
    let owner = path.segments.iter().rev().nth(1).map(|part| part.ident.to_string());
    let is_associated = owner.is_some_and(|owner| owner.starts_with(char::is_uppercase));
    match (usage, built_in_instead(&last_name(path))) {
        (Usage::Call, Some(advice)) => format!("`{name}` is not a `#[tile_fn]`; {advice}"),
        (Usage::Call, _) if is_associated => format!(
            "a kernel cannot call `{name}`; write a `#[tile_fn]` outside any `impl`, or compute \
             the value on the host"
        ),
        (Usage::Call, _) => format!(
            "a kernel cannot call `{name}`; mark it and all that it calls `#[tile_fn]`, and use no \
             recursion"
        ),
        _ if is_associated => format!(
            "a kernel cannot see the value of `{name}`; write a `#[tile_const]` outside any \
             `impl`, or pass the value as an argument"
        ),
        (Usage::Value, _) => format!(
            "a kernel cannot see the value of `{name}`; mark it `#[tile_const]`, or write one of \
             `std` in full, as in `std::f32::consts::PI`"
        ),
        (Usage::Axis, _) => format!(
            "`{name}` is not a `#[tile_const]`; to name an axis, write it in lower case: `{}`",
            name.to_lowercase()
        ),
    }
}

/// For a function or a constant of `std` that the language lacks.
pub(super) fn standard_item(path: &syn::Path, usage: Usage) -> String {
    let advice = built_in_instead(&last_name(path)).filter(|_| usage == Usage::Call);
    let advice = advice.as_deref().unwrap_or("compute it on the host, and pass it as an argument");
    format!("a kernel cannot use `{}`; {advice}", path_text(path))
}

/// How the language spells what a function of this name does.
fn built_in_instead(name: &str) -> Option<String> {
    if !methods().any(|method| method == name) {
        return instead(name).map(str::to_owned);
    }
    let operands = ElementOp::named(name).map(|op| op.signature().operands.len() - 1);
    let arguments = operands.and_then(|count| ["", "b", "b, c"].get(count)).unwrap_or(&"..");
    Some(format!("the built-in one is a method: write `a.{name}({arguments})`"))
}

pub(super) fn argument_count(name: &str, parameters: &[&str], given: usize) -> String {
    let aside = match (name, given) {
        ("max" | "min", 0) => format!(", or `reduce_{name}()` for that of a whole tile"),
        ("arange", 2) => ", and add the start to it".to_owned(),
        ("load", _) | ("store", 2) => ", after any `.mask(mask)`".to_owned(),
        ("at", 2..) => ", with a tuple such as `(rows, cols)`".to_owned(),
        ("zeros" | "reshape" | "broadcast", 2..) => ", with an array such as `[M, N]`".to_owned(),
        ("dot", 3) => ", and accumulate with `acc += dot(a, b)`".to_owned(),
        ("cast" | "bit_cast", 1) => return format!("the type goes first: write `{name}::<T>()`"),
        ("reduce_sum" | "reduce_max" | "reduce_min", 1) => {
            format!(", or `{}_axis(axis)`", name.trim_start_matches("reduce_"))
        }
        _ => String::new(),
    };
    format!("wrong number of arguments; write `{name}({})`{aside}", parameters.join(", "))
}

pub(super) fn unsupported(expr: &syn::Expr) -> syn::Error {
    Site::of(expr).error(match expr {
        syn::Expr::Range(_) => {
            "a range is only for `for` and `slice_axis`; for a tile of positions, write \
             `start + arange(N)`"
        }
        syn::Expr::Try(_) => "a kernel cannot use `?`; write `if let`, or `assert!` to fail",
        syn::Expr::Let(_) => "`let` must be the whole condition; nest one `if` in another",
        syn::Expr::Infer(_) => "`_` cannot be assigned in a kernel; use `let` with a pattern",
        _ => "this kind of expression is not supported in a kernel; compute it on the host",
    })
}

/// The candidate that a slip of the fingers would explain.
pub(crate) fn closest<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let most = (name.len() / 3).min(2);
    let near =
        candidates.filter(|other| other.len().abs_diff(name.len()) <= most && name.len() < 64);
    let best = near.map(|other| (edits(name.as_bytes(), other.as_bytes()), other)).min()?;
    (best.0 <= most).then_some(best.1)
}

/// How many insertions, removals, replacements and swaps turn `a` into `b`.
fn edits(a: &[u8], b: &[u8]) -> usize {
    let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            table[i][j] = if i == 0 || j == 0 {
                i + j
            } else {
                let is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
                let swapped = if is_swap { table[i - 2][j - 2] + 1 } else { usize::MAX };
                let replaced = table[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
                replaced.min(swapped).min(table[i - 1][j].min(table[i][j - 1]) + 1)
            };
        }
    }
    table[a.len()][b.len()]
}
