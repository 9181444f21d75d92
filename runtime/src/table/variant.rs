//! One choice of a kernel's types and constants.

use std::fmt;

use super::{KernelTable, Lowered, Lowering};

/// A kernel for one choice of its types and constants, as compiled with the user's crate.
///
/// It is displayed as those choices: `T = f16, BLOCK = 1024`.
pub struct Variant {
    #[doc(hidden)]
    pub table: &'static KernelTable,
    #[doc(hidden)]
    pub types: &'static [&'static str],
    #[doc(hidden)]
    pub constants: &'static [usize],
    /// 0 where the attribute gives none.
    #[doc(hidden)]
    pub warps: u32,
    #[doc(hidden)]
    pub stages: u32,
    #[doc(hidden)]
    pub ir: &'static [(&'static str, &'static str)],
    #[doc(hidden)]
    pub left_out: &'static [&'static str],
    #[doc(hidden)]
    pub record: usize,
    #[doc(hidden)]
    pub lowered: &'static Lowered,
}

impl Variant {
    /// The kernel's name.
    pub fn kernel(&self) -> &'static str {
        self.table.name
    }

    /// The Rust name of the type that a type parameter stands for.
    pub fn element_type(&self, parameter: &str) -> Option<&'static str> {
        self.table.types.iter().position(|name| *name == parameter).map(|at| self.types[at])
    }

    /// The value of a constant, or of `warps` or `stages` if the attribute gives it.
    pub fn constant(&self, name: &str) -> Option<usize> {
        self.named_constants().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The ways to run it, the fastest first: those for row-major arguments and, if at most two
    /// tensors are operands of products, for each way to transpose them. The first call lowers those
    /// that the macro did not. A launch with any other layout gets lowerings of its own.
    pub fn lowerings(&self) -> &'static [Lowering] {
        self.listed_lowerings()
    }

    /// The CUDA C of its fastest lowering, without the shared headers.
    pub fn cuda(&self) -> &'static str {
        self.usual_lowerings().first().map_or("", Lowering::cuda)
    }

    /// The name and text of each stage of the tile IR. Empty unless the attribute says `keep_ir`.
    pub fn ir(&self) -> &'static [(&'static str, &'static str)] {
        self.ir
    }

    /// The configs that would be candidates beside this one but fit no GPU, each with the reason.
    pub fn left_out(&self) -> &'static [&'static str] {
        self.left_out
    }

    /// The same, as lines to follow a list of candidates.
    pub(crate) fn left_out_lines(&self) -> String {
        self.left_out.iter().map(|reason| format!("\n  left out {reason}")).collect()
    }

    fn named_constants(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let options = [("warps", self.warps as usize), ("stages", self.stages as usize)];
        let constants = self.table.constants.iter().copied().zip(self.constants.iter().copied());
        constants.chain(options.into_iter().filter(|&(_, value)| value != 0))
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        // A filtered list of candidates holds copies.
        let choices = |v: &Self| (v.constants, v.warps, v.stages, v.types);
        std::ptr::eq(self.table, other.table) && choices(self) == choices(other)
    }
}

impl Eq for Variant {}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = self.table.types.iter().zip(self.types).map(|(n, ty)| format!("{n} = {ty}"));
        let constants = self.named_constants().map(|(name, value)| format!("{name} = {value}"));
        f.pad(&types.chain(constants).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({self})", self.kernel())
    }
}
