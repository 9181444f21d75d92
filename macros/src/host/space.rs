//! What an attribute means: the space of a kernel's variants, and who chooses among them.

use syn::visit::Visit;
use syn::{Expr, Ident};
use tile_kernel_compiler::ir;

use super::attribute::{Entry, Row, Value};
use super::signature::TypeParameter;
use super::{list, refuse};
use crate::declaration::{Argument, Primitive, Variant};

const MAX_VARIANTS: usize = 1024;
const MAX_STAGES: usize = 16;

/// An expression over the arguments, evaluated on the host at each launch.
pub(super) struct HostExpr {
    pub(super) expr: Expr,
    /// Whether it was written at the original of a specialisation, where its names resolve.
    pub(super) inherited: bool,
}

/// How a constant, `warps` or `stages` gets its value.
pub(super) enum Rule {
    Fixed(usize),
    Tuned(Vec<usize>),
    /// `at_least` or `exactly`, with the values in rising order.
    Selected {
        by: Box<HostExpr>,
        exact: bool,
        values: Vec<usize>,
    },
}

impl Rule {
    fn values(&self) -> &[usize] {
        match self {
            Self::Fixed(value) => std::slice::from_ref(value),
            Self::Tuned(values) | Self::Selected { values, .. } => values,
        }
    }
}

/// Values for some of the constants, `warps` and `stages`.
type Assignment = Vec<(Ident, usize)>;

pub(super) struct Space {
    pub(super) types: Vec<(TypeParameter, Vec<Primitive>)>,
    pub(super) constants: Vec<Ident>,
    pub(super) rules: Vec<(Ident, Rule)>,
    configs: Vec<Assignment>,
    pub(super) key: Option<HostExpr>,
    pub(super) keep_ir: bool,
    pub(super) options: ir::Options,
}

impl Space {
    pub(super) fn new(types: Vec<TypeParameter>, constants: Vec<Ident>) -> Self {
        Self {
            types: types.into_iter().map(|parameter| (parameter, Vec::new())).collect(),
            constants,
            rules: Vec::new(),
            configs: Vec::new(),
            key: None,
            keep_ir: false,
            options: ir::Options::default(),
        }
    }

    /// Marks all that is known so far as the original's.
    pub(super) fn inherit(&mut self) {
        for (_, rule) in &mut self.rules {
            if let Rule::Selected { by, .. } = rule {
                by.inherited = true;
            }
        }
        if let Some(key) = &mut self.key {
            key.inherited = true;
        }
    }

    pub(super) fn is_tuned(&self) -> bool {
        !self.configs.is_empty()
            || self.rules.iter().any(|(_, rule)| matches!(rule, Rule::Tuned(_)))
    }

    /// Takes in an attribute's entries, which replace those of an earlier call.
    pub(super) fn apply(&mut self, entries: Vec<Entry>, arguments: &[Argument]) -> syn::Result<()> {
        for entry in &entries {
            let name = &entry.name;
            if let Some((parameter, types)) = self.types.iter_mut().find(|(t, _)| t.name == *name) {
                *types = list::types(entry.expr()?)?;
                check_bounds(parameter, types, entry.expr()?)?;
            } else if self.takes_number(name) {
                self.set_rule(name, entry.expr()?, arguments)?;
            } else if let Value::Rows(rows) = &entry.value {
                self.set_configs(rows, &entries)?;
            } else if name == "key" {
                self.key = Some(self.host_expr(entry.expr()?, arguments)?);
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
                     {own}`warps`, `stages`, `configs`, `key`, `fast_math`, `min_arch` or `keep_ir`"
                )
            }
        }
    }

    fn set_rule(&mut self, name: &Ident, expr: &Expr, arguments: &[Argument]) -> syn::Result<()> {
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
                by: Box::new(self.host_expr(by, arguments)?),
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
            row.retain(|(known, _)| known != name);
            if !self.configs.contains(&row) {
                self.configs.push(row);
            }
        }
        if self.configs.iter().all(Vec::is_empty) {
            self.configs.clear();
        }
        Ok(())
    }

    fn set_configs(&mut self, rows: &[Row], siblings: &[Entry]) -> syn::Result<()> {
        self.configs.clear();
        for row in rows {
            let mut values = Assignment::new();
            for entry in &row.entries {
                let name = &entry.name;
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
                values.push((name.clone(), value));
            }
            values.sort();
            let at = row.parentheses.span.join();
            if self.configs.contains(&values) {
                return Err(syn::Error::new(at, "this row repeats an earlier one; remove it"));
            }
            let gives = |row: &Row, name: &Ident| row.entries.iter().any(|e| e.name == *name);
            let lacked = |name: &&Ident| !gives(row, name) && rows.iter().any(|r| gives(r, name));
            if let Some(name) = self.constants.iter().find(lacked) {
                return Err(syn::Error::new(
                    at,
                    format!("this row needs a value for `{name}` too"),
                ));
            }
            self.configs.push(values);
        }
        Ok(())
    }

    fn host_expr(&self, expr: &Expr, arguments: &[Argument]) -> syn::Result<HostExpr> {
        let mut check = HostExprCheck { constants: &self.constants, arguments, result: Ok(()) };
        check.visit_expr(expr);
        check.result.map(|()| HostExpr { expr: expr.clone(), inherited: false })
    }

    /// Every choice of types, in the order of the variants.
    pub(super) fn type_choices(&self) -> Vec<Vec<(Ident, Primitive)>> {
        let axes = self.types.iter().map(|(parameter, types)| axis(&parameter.name, types));
        product(axes)
    }

    /// The number of variants among which the tuner chooses.
    pub(super) fn candidates(&self) -> usize {
        let tuned = self.rules.iter().filter(|(_, rule)| matches!(rule, Rule::Tuned(_)));
        tuned.map(|(_, rule)| rule.values().len()).product::<usize>() * self.configs.len().max(1)
    }

    pub(super) fn variants(&self, kernel: &Ident) -> syn::Result<Vec<Variant>> {
        self.check_complete()?;
        self.check_size(kernel)?;
        let axes = |tuned: bool| {
            let rules = self.rules.iter().filter(move |r| matches!(r.1, Rule::Tuned(_)) == tuned);
            rules.map(|(name, rule)| axis(name, rule.values()))
        };
        let configs = (!self.configs.is_empty()).then(|| self.configs.clone());
        let assignments = product(axes(false).chain(configs).chain(axes(true)));
        let mut variants = Vec::new();
        for types in self.type_choices() {
            for assignment in &assignments {
                let find = |name: &str| assignment.iter().find(|(known, _)| known == name);
                let option = |name: &str| find(name).map(|&(_, value)| value as u32);
                let constants = (self.constants.iter())
                    .filter_map(|name| Some((name.clone(), find(&name.to_string())?.1)))
                    .collect();
                let options = ir::Options {
                    warps: option("warps"),
                    stages: option("stages"),
                    ..self.options
                };
                variants.push(Variant { types: types.clone(), constants, options });
            }
        }
        Ok(variants)
    }

    fn check_complete(&self) -> syn::Result<()> {
        if let Some((TypeParameter { name, .. }, _)) = self.types.iter().find(|t| t.1.is_empty()) {
            let example = format!("`#[tile_kernel({name} = [f32, f16])]`");
            return refuse(name, format!("list the types that `{name}` may be, as in {example}"));
        }
        let ruled = self.rules.iter().map(|(name, _)| name);
        let given: Vec<&Ident> = ruled.chain(self.configs.iter().flatten().map(|c| &c.0)).collect();
        match self.constants.iter().find(|name| !given.contains(name)) {
            Some(name) => refuse(
                name,
                format!(
                    "give `{name}` a value in the attribute, as in `#[tile_kernel({name} = 128)]`"
                ),
            ),
            None => Ok(()),
        }
    }

    fn check_size(&self, kernel: &Ident) -> syn::Result<()> {
        let types = self.types.iter().map(|(t, types)| (t.name.to_string(), types.len()));
        let rules = self.rules.iter().map(|(name, rule)| (name.to_string(), rule.values().len()));
        let configs = ("configs".to_owned(), self.configs.len());
        let factors: Vec<_> = types.chain(rules).chain([configs]).filter(|f| f.1 > 1).collect();
        let count = factors.iter().fold(1_usize, |count, factor| count.saturating_mul(factor.1));
        if count <= MAX_VARIANTS {
            return Ok(());
        }
        let factors: Vec<_> = factors.iter().map(|(name, n)| format!("{n} for `{name}`")).collect();
        refuse(
            kernel,
            format!(
                "this kernel has {count} variants ({}), and the limit is {MAX_VARIANTS}; shorten \
                 the lists, replace several `tune`s by `configs`, or pass sizes that shape no \
                 tile as arguments",
                factors.join(" × ")
            ),
        )
    }
}

fn axis<T: Copy>(name: &Ident, values: &[T]) -> Vec<Vec<(Ident, T)>> {
    values.iter().map(|&value| vec![(name.clone(), value)]).collect()
}

/// Every way to take one entry from each axis, the last axis varying fastest.
fn product<T: Clone>(axes: impl Iterator<Item = Vec<Vec<T>>>) -> Vec<Vec<T>> {
    axes.fold(vec![Vec::new()], |heads, axis| {
        let extend = |head: &Vec<T>| -> Vec<_> {
            axis.iter().map(|tail| [&head[..], &tail[..]].concat()).collect()
        };
        heads.iter().flat_map(extend).collect()
    })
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
        let meets = |element: ir::Element| match bound.to_string().as_str() {
            "Float" => element.is_float(),
            "Int" => element.is_int(),
            "Num" => element.is_float() || element.is_int(),
            _ => true,
        };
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

/// Finds the mistakes in a host expression that would otherwise panic, or puzzle rustc's reader.
struct HostExprCheck<'a> {
    constants: &'a [Ident],
    arguments: &'a [Argument],
    result: syn::Result<()>,
}

impl Visit<'_> for HostExprCheck<'_> {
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
