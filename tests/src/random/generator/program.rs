//! A generated kernel as lines of text, and the smaller kernels that lie within it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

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
struct Line {
    text: String,
    /// A `let` of the same type and shape that depends on nothing.
    replacement: Option<String>,
}

/// A kernel, and what it needs to be launched.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) seed: u64,
    pub(super) attribute: Vec<String>,
    pub(super) memory: Vec<Memory>,
    pub(super) min_arch: u32,
    lines: Vec<Line>,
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

    /// What shrinking lowers: the lines, then those that could be replaced.
    pub fn size(&self) -> (usize, usize) {
        (self.lines.len(), self.lines.iter().filter(|line| line.replacement.is_some()).count())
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
        let helper = if mentioned.contains("shuffled") { HELPER } else { "" };
        let has_product = mentioned.contains("dot") || mentioned.contains("dot_tf32");
        let [attribute, parameters, arguments] =
            [&self.attribute, &parameters, &arguments].map(|list| list.join(", "));
        format!(
            "use tile_kernel::prelude::*;
use tile_kernel_tests::random::{{Case, FirstAxis, Parameter, Trial}};
{helper}
#[tile_kernel({attribute})]
fn {name}({parameters}) {{
    let id = program_id(0) + num_programs(0) * program_id(1);
    let programs = num_programs(0) * num_programs(1);
{body}}}

fn launch(trial: &mut Trial) -> Result<(), tile_kernel::Error> {{
{before}    {name}({arguments}).launch(trial.device(), trial.grid())?;
{after}    Ok(())
}}

pub const CASE: Case =
    Case {{ name: {name:?}, seed: {seed}, has_product: {has_product}, min_arch: {min_arch}, launch }};
"
        )
    }

    /// Valid kernels that are smaller than this one, the smallest first.
    pub fn simplifications(&self) -> Vec<Self> {
        let all = 0..self.lines.len();
        let stores: Vec<usize> = all.clone().filter(|&i| writes(&self.lines[i].text)).collect();
        let mut found = Vec::new();
        for &kept in &stores {
            found.push(self.without(|i| i != kept && stores.contains(&i)));
        }
        for (i, line) in self.lines.iter().enumerate() {
            if let Some(text) = line.replacement.clone() {
                let mut program = self.clone();
                program.lines[i] = Line { text, replacement: None };
                found.push(program.without(|_| false));
            } else if !line.text.starts_with('}') && !line.text.starts_with("let ") {
                found.push(self.without(|other| other == i));
            }
        }
        found.retain(|program| program.size() < self.size() && !program.lines.is_empty());
        found.sort_by_key(Self::size);
        found.dedup_by_key(|program| program.source(""));
        found
    }

    /// Drops some statements, those that need their variables, and variables that none needs.
    fn without(&self, is_dropped: impl Fn(usize) -> bool) -> Self {
        let (mut seen, mut lost) = (BTreeSet::new(), BTreeSet::new());
        let (mut lines, mut next) = (Vec::new(), 0);
        for (i, line) in self.lines.iter().enumerate() {
            let defined: Vec<&str> = variables(&line.text).filter(|&v| seen.insert(v)).collect();
            if i >= next && (is_dropped(i) || variables(&line.text).any(|v| lost.contains(v))) {
                next = self.statement(i).end;
            }
            if i < next { lost.extend(defined) } else { lines.push((line, defined)) }
        }
        let mut needed = BTreeSet::new();
        lines.reverse();
        lines.retain(|(line, defined)| {
            let is_pure = line.text.starts_with("let ") && !writes(&line.text);
            let is_kept = !is_pure || defined.iter().any(|name| needed.contains(name));
            needed.extend(variables(&line.text).filter(|_| is_kept));
            is_kept
        });
        Self { lines: lines.iter().rev().map(|&(line, _)| line.clone()).collect(), ..self.clone() }
    }

    /// The lines of the statement that starts at `first`.
    fn statement(&self, first: usize) -> Range<usize> {
        let mut depth = 0;
        let is_last = |line: &Line| {
            depth += nesting(&line.text);
            depth == 0
        };
        first..first + 1 + self.lines[first..].iter().position(is_last).expect("braces match")
    }
}

fn nesting(text: &str) -> i32 {
    text.matches('{').count() as i32 - text.matches('}').count() as i32
}

fn writes(text: &str) -> bool {
    text.contains(".store(") || text.contains(".atomic_")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

fn variables(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| word.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok()))
}
