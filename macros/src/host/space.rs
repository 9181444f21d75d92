//! The space of a kernel's variants, and who chooses among them.

use syn::Ident;
use tile_kernel_compiler::ir;

use super::conditions::Condition;
use super::host_expr::{HostExpr, Scope};
use super::refuse;
use super::signature::TypeParameter;
use crate::declaration::{Argument, Primitive, Variant};
use crate::shapes::Name;

const MAX_VARIANTS: usize = 1024;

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
    pub(super) fn values(&self) -> &[usize] {
        match self {
            Self::Fixed(value) => std::slice::from_ref(value),
            Self::Tuned(values) | Self::Selected { values, .. } => values,
        }
    }
}

/// Values for some of the constants, `warps` and `stages`.
pub(super) type Assignment = Vec<(Ident, usize)>;

/// A row of `configs`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Config {
    pub(super) values: Assignment,
    /// The row is only for these types, and for these values of constants that it does not set.
    pub(super) types: Vec<(Ident, Vec<Primitive>)>,
    pub(super) sizes: Vec<(Ident, Vec<usize>)>,
}

impl Config {
    fn is_for(&self, types: &[(Ident, Primitive)], sizes: &Assignment) -> bool {
        fn allows<T: PartialEq>(lists: &[(Ident, Vec<T>)], chosen: &[(Ident, T)]) -> bool {
            lists
                .iter()
                .all(|(name, list)| chosen.iter().all(|c| c.0 != *name || list.contains(&c.1)))
        }
        allows(&self.types, types) && allows(&self.sizes, sizes)
    }
}

pub(super) struct Space {
    pub(super) types: Vec<(TypeParameter, Vec<Primitive>)>,
    pub(super) constants: Vec<Ident>,
    pub(super) rules: Vec<(Ident, Rule)>,
    pub(super) configs: Vec<Config>,
    pub(super) key: Option<HostExpr>,
    /// In the order in which they are checked.
    pub(super) conditions: Vec<Condition>,
    pub(super) grid: Option<HostExpr>,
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
            conditions: Vec::new(),
            grid: None,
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
        let conditions = self.conditions.iter_mut().map(|condition| &mut condition.expr);
        for expr in conditions.chain(&mut self.key).chain(&mut self.grid) {
            expr.inherited = true;
        }
    }

    pub(super) fn scope<'a>(&self, arguments: &'a [Argument], names: &'a [Name]) -> Scope<'a> {
        Scope { constants: self.constants.clone(), arguments, names }
    }

    /// Whether the tuner chooses this constant.
    pub(super) fn tunes(&self, constant: &Ident) -> bool {
        self.configs.iter().flat_map(|row| &row.values).any(|(name, _)| name == constant)
            || self.rules.iter().any(|(n, rule)| n == constant && matches!(rule, Rule::Tuned(_)))
    }

    /// Each `at_least` and `exactly`.
    pub(super) fn selectors(&self) -> impl Iterator<Item = (&Ident, &HostExpr)> {
        self.rules.iter().filter_map(|(name, rule)| match rule {
            Rule::Selected { by, .. } => Some((name, &**by)),
            _ => None,
        })
    }

    pub(super) fn is_tuned(&self) -> bool {
        !self.configs.is_empty()
            || self.rules.iter().any(|(_, rule)| matches!(rule, Rule::Tuned(_)))
    }

    /// Every choice of types, in the order of the variants.
    pub(super) fn type_choices(&self) -> Vec<Vec<(Ident, Primitive)>> {
        let axes = self.types.iter().map(|(parameter, types)| axis(&parameter.name, types));
        product(axes)
    }

    /// Each row of `configs`, and each value of each `tune`.
    pub(super) fn tuned_choices(&self) -> impl Iterator<Item = Assignment> {
        let tuned = self.rules.iter().filter(|(_, rule)| matches!(rule, Rule::Tuned(_)));
        let rows = self.configs.iter().map(|row| row.values.clone());
        rows.chain(tuned.flat_map(|(name, rule)| axis(name, rule.values())))
    }

    pub(super) fn variants(&self, kernel: &Ident) -> syn::Result<Vec<Variant>> {
        self.check_complete()?;
        self.check_size(kernel)?;
        let axes = |tuned: bool| {
            let rules = self.rules.iter().filter(move |r| matches!(r.1, Rule::Tuned(_)) == tuned);
            rules.map(|(name, rule)| axis(name, rule.values()))
        };
        let (all_types, all_sizes) = (self.type_choices(), product(axes(false)));
        let groups = all_types.iter().flat_map(|types| all_sizes.iter().map(move |s| (types, s)));
        let mut variants = Vec::new();
        for (group, (types, sizes)) in groups.enumerate() {
            let leading = [vec![sizes.clone()], self.rows_for(types, sizes, kernel)?];
            for assignment in product(leading.into_iter().chain(axes(true))) {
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
                variants.push(Variant { types: types.clone(), constants, options, group });
            }
        }
        Ok(variants)
    }

    /// The values of each row that is for this choice; one empty row if there is no `configs`.
    fn rows_for(
        &self,
        types: &[(Ident, Primitive)],
        sizes: &Assignment,
        kernel: &Ident,
    ) -> syn::Result<Vec<Assignment>> {
        let mut rows = Vec::from_iter(self.configs.is_empty().then(Assignment::new));
        for row in self.configs.iter().filter(|row| row.is_for(types, sizes)) {
            if !rows.contains(&row.values) {
                rows.push(row.values.clone());
            }
        }
        if rows.is_empty() {
            let types = types.iter().map(|(name, ty)| format!("{name} = {}", ty.name()));
            let sizes = sizes.iter().map(|(name, value)| format!("{name} = {value}"));
            let choice = types.chain(sizes).collect::<Vec<_>>().join(", ");
            return refuse(kernel, format!("no row of `configs` is for `{choice}`; add one"));
        }
        Ok(rows)
    }

    fn check_complete(&self) -> syn::Result<()> {
        if let Some((TypeParameter { name, .. }, _)) = self.types.iter().find(|t| t.1.is_empty()) {
            let example = format!("`#[tile_kernel({name} = [f32, f16])]`");
            return refuse(name, format!("list the types that `{name}` may be, as in {example}"));
        }
        let ruled = self.rules.iter().map(|(name, _)| name);
        let in_rows = self.configs.iter().flat_map(|row| &row.values).map(|(name, _)| name);
        let given: Vec<&Ident> = ruled.chain(in_rows).collect();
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
