//! A generated kernel as lines of text.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::abstractions::ITEMS;
use super::values::Type;

const HELPER: &str = "
#[tile_fn]
fn shuffled<T: Element>(a: Tile<T>, b: Tile<T>, rounds: usize) -> (Tile<T>, Tile<T>) {
    let mut pair = (a, b);
    for round in 0..rounds {
        if round == 3 {
            return (pair.0, a);
        }
        pair = (pair.1.flip(a.rank() - 1), pair.0);
    }
    pair
}
";

/// The scalar arguments. `Trial` has a method of each name.
const SCALARS: [(&str, &str); 5] =
    [("n", "usize"), ("m", "usize"), ("w", "i64"), ("flag", "bool"), ("optional", "Option<usize>")];

/// How programs share a memory argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// All read it. A layered one has a first axis of 2 before its extent.
    Input { is_small: bool, is_layered: bool },
    /// A first axis gives each program its own extent, once for each layer.
    Layers,
    /// The same, and it starts with small numbers.
    SmallLayers,
    /// The programs' extents lie one after another along the first axis.
    Bands,
    /// All update it with the atomic of this name.
    Totals(&'static str),
}

#[derive(Clone, Debug)]
pub(super) struct Memory {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) role: Role,
    pub(super) extent: Vec<usize>,
    pub(super) layers: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub(super) text: String,
    /// A `let` of the same type and shape that depends on nothing.
    pub(super) replacement: Option<String>,
}

/// A kernel, and what it needs to be launched.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) seed: u64,
    pub(super) attribute: Vec<String>,
    pub(super) memory: Vec<Memory>,
    pub(super) min_arch: u32,
    pub(super) lines: Vec<Line>,
}

impl Program {
    /// Adds a line, and gives its position.
    pub(super) fn push(&mut self, text: String) -> usize {
        self.lines.push(Line { text, replacement: None });
        self.lines.len() - 1
    }

    pub(super) fn push_replaceable(&mut self, text: String, replacement: String) {
        self.lines.push(Line { text, replacement: Some(replacement) });
    }

    pub(super) fn replace(&mut self, position: usize, text: String) {
        self.lines[position].text = text;
    }

    /// The contents of a module, whose `CASE` is a `tile_kernel_tests::random::Case`.
    pub fn source(&self, name: &str) -> String {
        let (mut body, mut depth) = (String::new(), 1);
        for Line { text, .. } in &self.lines {
            let indent = "    ".repeat((depth - i32::from(text.starts_with('}'))) as usize);
            writeln!(body, "{indent}{text}").unwrap();
            depth += nesting(text);
        }
        let mentioned: BTreeSet<&str> = words(&body).collect();
        let [mut parameters, mut arguments] = [Vec::new(), Vec::new()];
        let [mut before, mut after] = [String::new(), String::new()];
        for (position, memory) in
            self.memory.iter().enumerate().filter(|(_, memory)| mentioned.contains(&*memory.name))
        {
            let Memory { name, ty, extent, layers, .. } = memory;
            let (first, is_small) = match memory.role {
                Role::Input { is_small, is_layered: true } => ("Layers(2)".to_owned(), is_small),
                Role::Input { is_small, .. } => ("Plain".to_owned(), is_small),
                Role::Layers => (format!("LayersEach({layers})"), false),
                Role::SmallLayers => (format!("LayersEach({layers})"), true),
                Role::Bands => ("Bands".to_owned(), false),
                Role::Totals(_) => ("Plain".to_owned(), true),
            };
            let rank = extent.len() + usize::from(first.starts_with("Layers"));
            let is_slice = rank == 1 && position % 3 != 2;
            let is_shared = matches!(memory.role, Role::Input { .. });
            writeln!(
                before,
                "    let mut {name} = trial.operand::<{ty}>(Parameter {{
        name: {name:?}, first: FirstAxis::{first}, extent: &{extent:?},
        is_small: {is_small}, is_slice: {is_slice}, is_shared: {is_shared},
    }})?;"
            )
            .unwrap();
            let target = if is_slice { format!("[{ty}]") } else { format!("Tensor<{ty}, {rank}>") };
            if is_shared {
                parameters.push(format!("{name}: &{target}"));
                arguments.push(format!("{name}.view::<{rank}>()?"));
            } else {
                parameters.push(format!("{name}: &mut {target}"));
                arguments.push(format!("{name}.view_mut::<{rank}>()?"));
                writeln!(after, "    trial.record({name})?;").unwrap();
            }
        }
        for (name, ty) in SCALARS.into_iter().filter(|(name, _)| mentioned.contains(name)) {
            parameters.push(format!("{name}: {ty}"));
            arguments.push(format!("trial.{name}()"));
        }
        let Self { seed, min_arch, .. } = self;
        let items = [("shuffled", HELPER)].into_iter().chain(ITEMS);
        let items: String =
            items.filter(|item| mentioned.contains(item.0)).map(|item| item.1).collect();
        let has_product = mentioned.contains("dot") || mentioned.contains("dot_tf32");
        let [attribute, parameters, arguments] =
            [&self.attribute, &parameters, &arguments].map(|list| list.join(", "));
        format!(
            "use tile_kernel::prelude::*;
use tile_kernel_tests::random::{{Case, FirstAxis, Kernels, Parameter, Trial}};
{items}
#[tile_kernel({attribute})]
fn {name}({parameters}) {{
    let id = program_id(0) + num_programs(0) * program_id(1);
    let programs = num_programs(0) * num_programs(1);
{body}}}

fn launch(trial: &mut Trial) -> Result<(), tile_kernel::Error> {{
{before}    {name}({arguments}).launch(trial.device(), trial.grid())?;
{after}    Ok(())
}}

pub const CASE: Case = Case {{
    name: {name:?},
    seed: {seed},
    kernels: Kernels::One {{ has_product: {has_product}, min_arch: {min_arch}, launch }},
}};
"
        )
    }
}

pub(super) fn nesting(text: &str) -> i32 {
    text.matches('{').count() as i32 - text.matches('}').count() as i32
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}
