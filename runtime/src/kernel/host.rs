//! What a kernel's host expressions are given, and the words for their failures.

use std::fmt::{Debug, Write};

use super::Argument;
use crate::error::{Error, ErrorKind};
use crate::table::{KernelTable, Variant};

/// An expression of a kernel's attributes. Its error goes on from "kernel `name` ".
pub type HostFunction<T> = fn(&Inputs<'_>) -> Result<T, String>;

/// A bit for each of up to 64 variants, set if it meets the kernel's shapes and requirements.
pub type Filter = fn(&Inputs<'_>, &[Variant]) -> u64;

/// What an expression sees.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub(super) table: &'static KernelTable,
    /// Empty until the arguments have chosen among the variants.
    pub constants: &'a [usize],
    /// Those of the kernel's signature.
    pub arguments: &'a [Argument<'a>],
    /// Off while candidates are filtered, where a failure is normal and must not allocate.
    pub(super) explains: bool,
}

/// Why an expression refuses a launch.
#[derive(Clone, Copy)]
pub enum Failure {
    /// A result is outside its type.
    Overflow,
    /// An integer is divided by zero.
    DivisionByZero,
    /// The bounds of a `clamp` are reversed.
    EmptyRange,
    /// A `requires` is false.
    Unmet,
    /// An argument's axis, by their positions, does not have this length.
    Axis((usize, usize), usize),
}

/// A name in an expression, its value, and the axis that it stands for, if any.
pub type Mention<'a> = (&'static str, &'a dyn Debug, &'static str);

impl Inputs<'_> {
    /// For the grid, whose values come from the kernel's struct.
    #[inline]
    pub fn of_grid(table: &'static KernelTable) -> Self {
        Self { table, constants: &[], arguments: &[], explains: true }
    }

    /// The body of a `Filter`. `check` is inlined, so what no constant affects is computed once.
    #[inline]
    pub fn filter(
        &self,
        variants: &[Variant],
        check: impl Fn(&Inputs<'_>) -> Result<(), String>,
    ) -> u64 {
        variants.iter().rev().fold(0, |mask, Variant { constants, .. }| {
            mask << 1 | u64::from(check(&Inputs { constants, explains: false, ..*self }).is_ok())
        })
    }

    /// Says that two axes, each an argument's position and its own, differ though both are `name`.
    #[cold]
    pub fn mismatch(&self, name: &str, axes: [(usize, usize); 2]) -> String {
        let [a, b] = axes.map(|axis| format!("{} is {}", self.axis_name(axis), self.length(axis)));
        let [first, second] = axes.map(|(argument, _)| self.arguments[argument].dims());
        format!(
            "needs one size for `{name}`, but {a} and {b}; the shapes are {first:?} and {second:?}"
        )
    }

    /// Says how the expression `text` failed.
    #[inline]
    pub fn explain(&self, failure: Failure, text: &str, mentions: &[Mention<'_>]) -> String {
        if self.explains { self.describe(failure, text, mentions) } else { String::new() }
    }

    #[cold]
    fn describe(self, failure: Failure, text: &str, mentions: &[Mention<'_>]) -> String {
        let mut message = match failure {
            Failure::Overflow => format!("cannot compute `{text}`, which leaves its type's range"),
            Failure::DivisionByZero => format!("cannot compute `{text}`, which divides by zero"),
            Failure::EmptyRange => format!("cannot compute `{text}`, which clamps to no range"),
            Failure::Unmet => format!("requires `{text}`, which is false"),
            Failure::Axis(axis, expected) => format!(
                "needs {} to be `{text}`, which is {expected}, but it is {}",
                self.axis_name(axis),
                self.length(axis)
            ),
        };
        for (position, &(name, value, axis)) in mentions.iter().enumerate() {
            let selector = self.table.selectors.iter().find(|selector| selector.name == name);
            let lead = if position == 0 { "; here" } else { "," };
            let _ = match selector.map_or(axis, |selector| selector.origin) {
                "" => write!(message, "{lead} {name} = {value:?}"),
                origin => write!(message, "{lead} {name} = {value:?} (from {origin})"),
            };
        }
        message
    }

    /// The error for what an expression said.
    #[cold]
    pub fn error(&self, kind: ErrorKind, why: String) -> Error {
        Error::new(kind, format!("kernel `{}` {why}", self.table.name))
    }

    fn axis_name(&self, (argument, axis): (usize, usize)) -> String {
        format!("axis {axis} of `{}`", self.table.arguments[argument])
    }

    fn length(&self, (argument, axis): (usize, usize)) -> usize {
        self.arguments[argument].dim(axis)
    }
}
