//! The expressions of `at_least`, `exactly` and `key`.

use syn::visit::Visit;
use syn::{Expr, Ident};

use super::{list, refuse};
use crate::declaration::Argument;

/// An expression over the arguments, evaluated on the host at each launch.
pub(super) struct HostExpr {
    pub(super) expr: Expr,
    /// Whether it was written at the original of a specialisation, where its names resolve.
    pub(super) inherited: bool,
}

impl HostExpr {
    pub(super) fn new(
        expr: &Expr,
        constants: &[Ident],
        arguments: &[Argument],
    ) -> syn::Result<Self> {
        let mut check = Check { constants, arguments, result: Ok(()) };
        check.visit_expr(expr);
        check.result.map(|()| Self { expr: expr.clone(), inherited: false })
    }
}

/// Finds the mistakes in a host expression that would otherwise panic, or puzzle rustc's reader.
struct Check<'a> {
    constants: &'a [Ident],
    arguments: &'a [Argument],
    result: syn::Result<()>,
}

impl Visit<'_> for Check<'_> {
    fn visit_expr_path(&mut self, path: &syn::ExprPath) {
        if let Some(name) = path.path.get_ident().filter(|name| self.constants.contains(name)) {
            self.result = refuse(name, "this expression sees the arguments, but not the constants");
        }
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if call.method == "dim"
            && let Expr::Path(receiver) = &*call.receiver
            && let Some(argument) = self.arguments.iter().find(|a| receiver.path.is_ident(&a.name))
            && let Some(axis) = call.args.first()
            && let rank @ 1.. = argument.kind.rank()
            && list::number(axis).is_ok_and(|axis| axis >= rank)
        {
            let (name, last) = (&argument.name, rank - 1);
            self.result = refuse(axis, format!("the last axis of `{name}` is {last}"));
        }
        syn::visit::visit_expr_method_call(self, call);
    }
}
