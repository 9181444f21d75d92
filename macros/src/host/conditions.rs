//! What a launch's arguments must meet, beyond that axes of one name are equal.

use syn::Expr;

use super::host_expr::{HostExpr, Scope};
use super::refuse;
use crate::declaration::{Argument, ElementType};
use crate::shapes::{Position, Written, lone_name};

/// A `requires`, or an axis that is written as an expression.
pub(super) struct Condition {
    pub(super) expr: HostExpr,
    /// The axis whose length the expression gives.
    pub(super) axis: Option<Position>,
}

/// Checks each `#[shape]` against its argument, and returns its expressions.
pub(super) fn of_axes(shapes: &[Written], scope: &Scope<'_>) -> syn::Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for shape in shapes {
        check_rank(shape, &scope.arguments[shape.argument])?;
    }
    for &Written { argument, ref axes, .. } in shapes {
        for (axis, expr) in axes.iter().enumerate() {
            let Some(expr) = expr else { continue };
            check_lone_argument(expr, scope)?;
            let axis = Some(Position { argument, axis });
            conditions.push(Condition { expr: HostExpr::new(expr, scope)?, axis });
        }
    }
    Ok(conditions)
}

fn check_rank(shape: &Written, Argument { name, kind, .. }: &Argument) -> syn::Result<()> {
    let given = shape.axes.len();
    Err(shape.site.error(match kind.rank() {
        0 => {
            format!("`{name}` is a scalar, so it has no shape; to limit it, write `requires = ..`")
        }
        rank if rank == given => return Ok(()),
        rank => format!(
            "`{name}` has {rank} {}, but this gives {given}; write a name, an expression or `_` \
             for each",
            if rank == 1 { "axis" } else { "axes" }
        ),
    }))
}

/// An axis may be an argument's name only if that argument is an integer.
fn check_lone_argument(expr: &Expr, scope: &Scope<'_>) -> syn::Result<()> {
    let Some(argument @ Argument { name, .. }) = lone_name(expr).and_then(|n| scope.argument(n))
    else {
        return Ok(());
    };
    let is_integer = matches!(argument.element, ElementType::Known(ty) if ty.element().is_int());
    if argument.kind.rank() == 0 && is_integer && !argument.optional {
        return Ok(());
    }
    refuse(expr, format!("`{name}` is an argument, and not a length; give this axis another name"))
}
