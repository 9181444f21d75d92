//! What each entry of an attribute does to the space of variants.

use syn::{Expr, Ident};

use super::attribute::{Entry, Row, Value};
use super::conditions::Condition;
use super::host_expr::{HostExpr, Scope, Variable};
use super::signature::TypeParameter;
use super::space::{Config, Rule, Space};
use super::{list, refuse};
use crate::declaration::{ElementType, Primitive};
use crate::tree::Bound;

const MAX_STAGES: usize = 16;

impl Space {
    /// Takes in an attribute's entries, which replace those of an earlier call.
    pub(super) fn apply(&mut self, entries: Vec<Entry>, scope: &Scope<'_>) -> syn::Result<()> {
        for entry in &entries {
            let name = &entry.name;
            if let Some((parameter, types)) = self.types.iter_mut().find(|(t, _)| t.name == *name) {
                *types = list::types(entry.expr()?)?;
                check_bounds(parameter, types, entry.expr()?)?;
            } else if self.takes_number(name) {
                self.set_rule(name, entry.expr()?, scope)?;
            } else if let Value::Rows(rows) = &entry.value {
                self.set_configs(rows, &entries)?;
            } else if name == "key" {
                self.key = Some(HostExpr::without_constants(entry.expr()?, scope)?);
            } else if name == "requires" {
                let expr = HostExpr::new(entry.expr()?, scope)?;
                self.conditions.push(Condition { expr, axis: None });
            } else if name == "grid" {
                self.grid = Some(grid(entry.expr()?, scope)?);
            } else if name == "fast_math" {
                self.options.fast_math = switch(entry)?;
            } else if name == "keep_ir" {
                self.keep_ir = switch(entry)?;
            } else if name == "min_arch" {
                self.options.min_arch = Some(architecture(entry.expr()?)?);
            } else {
                return refuse(name, self.unknown(name));
            }
        }
        for entry in &entries {
            if let Value::Rows(rows) = &entry.value {
                self.check_row_lists(rows)?;
            }
        }
        match entries.iter().find(|entry| entry.name == "key") {
            Some(key) if !self.is_tuned() => refuse(
                &key.name,
                "`key` says when to tune again, but nothing is tuned; \
                 add `tune(..)` or `configs`, or remove it",
            ),
            _ => Ok(()),
        }
    }

    fn takes_number(&self, name: &Ident) -> bool {
        self.constants.contains(name) || name == "warps" || name == "stages"
    }

    fn unknown(&self, name: &Ident) -> String {
        match name.to_string().as_str() {
            "num_warps" => "this is called `warps`".to_owned(),
            "num_stages" => "this is called `stages`".to_owned(),
            "configs" => {
                "give `configs` its rows: `configs = [(BM = 128, BN = 64), ..]`".to_owned()
            }
            _ => {
                let generics = self.types.iter().map(|(t, _)| &t.name).chain(&self.constants);
                let own: String = generics.map(|name| format!("`{name}`, ")).collect();
                format!(
                    "`{name}` is neither a generic parameter of this kernel nor an option; expected \
                     {own}`grid`, `requires`, `warps`, `stages`, `configs`, `key`, `fast_math`, \
                     `min_arch` or `keep_ir`"
                )
            }
        }
    }

    fn set_rule(&mut self, name: &Ident, expr: &Expr, scope: &Scope<'_>) -> syn::Result<()> {
        let earlier = self.rules.iter().position(|(known, _)| known == name);
        let earlier = earlier.map(|position| self.rules.remove(position).1);
        let call = list::call(expr);
        let mut rule = match call.as_ref().map(|(function, inputs)| (&function[..], &inputs[..])) {
            _ if list::is_list(expr) => match (earlier, list::numbers(expr)?) {
                (Some(Rule::Selected { by, exact, .. }), values) => {
                    Rule::Selected { by, exact, values }
                }
                (Some(Rule::Tuned(_)), values) => Rule::Tuned(values),
                (Some(Rule::Fixed(_)), values) if values.len() == 1 => Rule::Fixed(values[0]),
                _ => {
                    return refuse(
                        expr,
                        "say who chooses from this list: `tune(list)`, `at_least(size, list)` \
                         or `exactly(size, list)`",
                    );
                }
            },
            Some(("tune", [values])) => Rule::Tuned(list::numbers(values)?),
            Some((function @ ("at_least" | "exactly"), [by, values])) => Rule::Selected {
                by: Box::new(HostExpr::without_constants(by, scope)?),
                exact: function == "exactly",
                values: list::numbers(values)?,
            },
            Some(_) => {
                return refuse(
                    expr,
                    "expected a number, `tune([64, 128])`, `at_least(x.len(), [64, 128])` \
                     or `exactly(x.len(), [64, 128])`",
                );
            }
            None => Rule::Fixed(list::number(expr)?),
        };
        if let Rule::Selected { values, .. } = &mut rule {
            values.sort_unstable();
        }
        rule.values().iter().try_for_each(|&value| check_value(name, value, expr))?;
        self.rules.push((name.clone(), rule));

        for mut row in std::mem::take(&mut self.configs) {
            row.values.retain(|(known, _)| known != name);
            if !self.configs.contains(&row) {
                self.configs.push(row);
            }
        }
        if self.configs.iter().all(|row| row.values.is_empty()) {
            self.configs.clear();
        }
        Ok(())
    }

    fn set_configs(&mut self, rows: &[Row], siblings: &[Entry]) -> syn::Result<()> {
        self.configs.clear();
        for row in rows {
            let mut config = Config::default();
            for entry in &row.entries {
                let name = &entry.name;
                if self.types.iter().any(|(parameter, _)| parameter.name == *name) {
                    config.types.push((name.clone(), list::types(entry.expr()?)?));
                    continue;
                }
                if self.constants.contains(name) && list::is_list(entry.expr()?) {
                    config.sizes.push((name.clone(), list::numbers(entry.expr()?)?));
                    continue;
                }
                if !self.takes_number(name) {
                    let message = match name.to_string().strip_prefix("num_") {
                        Some("warps" | "stages") => self.unknown(name),
                        _ => "a row holds the kernel's constants, `warps` and `stages`".to_owned(),
                    };
                    return refuse(name, message);
                }
                if siblings.iter().any(|sibling| sibling.name == *name) {
                    return refuse(
                        name,
                        format!("`{name}` is also given outside `configs`; remove one"),
                    );
                }
                let value = list::number(entry.expr()?)?;
                check_value(name, value, entry.expr()?)?;
                self.rules.retain(|(known, _)| known != name);
                config.values.push((name.clone(), value));
            }
            config.values.sort();
            let at = row.parentheses.span.join();
            if self.configs.contains(&config) {
                return Err(syn::Error::new(at, "this row repeats an earlier one; remove it"));
            }
            let gives = |row: &Row, name: &Ident| {
                row.entries.iter().any(|e| e.name == *name && !e.expr().is_ok_and(list::is_list))
            };
            let lacked = |name: &&Ident| !gives(row, name) && rows.iter().any(|r| gives(r, name));
            if let Some(name) = self.constants.iter().find(lacked) {
                return Err(syn::Error::new(
                    at,
                    format!("this row needs a value for `{name}` too"),
                ));
            }
            self.configs.push(config);
        }
        Ok(())
    }

    /// Refuses a list in a row that names what the arguments do not choose, or cannot.
    fn check_row_lists(&self, rows: &[Row]) -> syn::Result<()> {
        for (row, config) in rows.iter().zip(&self.configs) {
            let is_listed = |(name, types): &&(Ident, Vec<Primitive>)| {
                let mut all = self.types.iter().filter(|(parameter, _)| parameter.name == *name);
                all.all(|(_, all)| all.is_empty() || types.iter().all(|ty| all.contains(ty)))
            };
            let is_selected = |(name, sizes): &&(Ident, Vec<usize>)| {
                self.rules.iter().any(|(known, rule)| {
                    let is_among = sizes.iter().all(|size| rule.values().contains(size));
                    known == name && !matches!(rule, Rule::Tuned(_)) && is_among
                })
            };
            let strays = config.types.iter().filter(|list| !is_listed(list)).map(|list| &list.0);
            let mut strays =
                strays.chain(config.sizes.iter().filter(|list| !is_selected(list)).map(|l| &l.0));
            if let Some(name) = strays.next() {
                let message = format!(
                    "a list in a row says which of the arguments' choices the row is for, so take \
                     it from the types or the `at_least` or `exactly` values of `{name}`; for the \
                     tuner, write a row for each value"
                );
                return Err(syn::Error::new(row.parentheses.span.join(), message));
            }
        }
        Ok(())
    }
}

fn grid(expr: &Expr, scope: &Scope<'_>) -> syn::Result<HostExpr> {
    if !matches!(list::ungrouped(expr), Expr::Tuple(axes) if (1..=3).contains(&axes.elems.len())) {
        return refuse(
            expr,
            "a grid is a tuple of one to three sizes; write `(x,)` with its comma, `(x, y)` or \
             `(x, y, z)`",
        );
    }
    let grid = HostExpr::new(list::ungrouped(expr), scope)?;
    for (name, variable) in &grid.variables {
        if let &Variable::Argument(position) = variable
            && let argument = &scope.arguments[position]
            && let (0, ElementType::Generic(_)) = (argument.kind.rank(), &argument.element)
        {
            return refuse(
                name,
                format!("a grid is the same for all types; give `{name}` a type such as `usize`"),
            );
        }
    }
    Ok(grid)
}

fn switch(entry: &Entry) -> syn::Result<bool> {
    let Value::Expr(expr) = &entry.value else { return Ok(true) };
    match list::ungrouped(expr) {
        Expr::Lit(syn::ExprLit { lit: syn::Lit::Bool(on), .. }) => Ok(on.value),
        _ => refuse(expr, format!("write `{}` alone, or give it `true` or `false`", entry.name)),
    }
}

fn architecture(expr: &Expr) -> syn::Result<u32> {
    match list::number(expr) {
        Ok(arch @ 80..1000) => Ok(arch as u32),
        _ => refuse(expr, "write an architecture from 80 on as a number: `90` for `sm_90`"),
    }
}

fn check_value(name: &Ident, value: usize, at: &Expr) -> syn::Result<()> {
    if name == "warps" && !(value.is_power_of_two() && value <= 32) {
        return refuse(at, format!("`warps` is 1, 2, 4, 8, 16 or 32, not {value}"));
    }
    if name == "stages" && !(1..=MAX_STAGES).contains(&value) {
        return refuse(at, format!("`stages` is from 1 to {MAX_STAGES}, not {value}"));
    }
    Ok(())
}

fn check_bounds(parameter: &TypeParameter, types: &[Primitive], at: &Expr) -> syn::Result<()> {
    for bound in &parameter.bounds {
        let known = Bound::named(&bound.to_string());
        let meets = |element| known.is_none_or(|bound| bound.domain().contains(element));
        if let Some(outsider) = types.iter().find(|primitive| !meets(primitive.element())) {
            let (outsider, name) = (outsider.name(), &parameter.name);
            return refuse(
                at,
                format!(
                    "`{outsider}` does not meet `{name}: {bound}`; remove it, or widen the bound"
                ),
            );
        }
    }
    Ok(())
}
