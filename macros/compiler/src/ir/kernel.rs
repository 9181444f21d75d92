//! A kernel: its arguments, options and values.

use super::{Block, Element, Type};

/// An SSA value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(crate) u32);

impl Value {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A place in the source: an index into [`Kernel::lines`], and into whatever the front end keeps
/// beside them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location(pub u32);

/// The file and line of a [`Location`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct SourceLine {
    pub file: std::sync::Arc<str>,
    pub line: u32,
}

/// How an argument is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ArgumentKind {
    /// One element, by value. A `bool` is a flag: a constant by the time NVRTC runs.
    Scalar,
    /// Contiguous memory with one axis.
    Slice { writable: bool },
    /// Strided memory.
    Tensor { rank: usize, writable: bool },
}

impl ArgumentKind {
    /// The number of axes; 0 for a scalar.
    pub fn rank(self) -> usize {
        match self {
            Self::Scalar => 0,
            Self::Slice { .. } => 1,
            Self::Tensor { rank, .. } => rank,
        }
    }

    /// Whether the kernel may write to it.
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Slice { writable: true } | Self::Tensor { writable: true, .. })
    }
}

/// An argument of a kernel.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Argument {
    pub name: String,
    pub element: Element,
    pub kind: ArgumentKind,
    pub optional: bool,
}

/// What the attribute says of one variant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// A power of two up to 32; by default it follows from the tile shapes.
    pub warps: Option<u32>,
    /// How many iterations of a loop have their loads in flight at once.
    pub stages: Option<u32>,
    /// Allows fused multiply-adds, approximations and reassociation.
    pub fast_math: bool,
    /// The oldest architecture to support, as 80 for `sm_80`.
    pub min_arch: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct ValueInfo {
    pub(crate) ty: Type,
    pub(crate) name: Option<std::sync::Arc<str>>,
}

/// The types and names of a kernel's values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values(Vec<ValueInfo>);

impl Values {
    pub(crate) fn add(&mut self, ty: Type) -> Value {
        self.0.push(ValueInfo { ty, name: None });
        Value(self.0.len() as u32 - 1)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn ty(&self, value: Value) -> Type {
        self.0[value.index()].ty
    }

    pub(crate) fn name(&self, value: Value) -> Option<&str> {
        self.0[value.index()].name.as_deref()
    }

    /// Names a value, unless it has a name.
    pub(crate) fn suggest_name(&mut self, value: Value, name: &str) {
        self.0[value.index()].name.get_or_insert_with(|| name.into());
    }

    /// Gives `to` the name of `from`, unless it has one.
    pub(crate) fn pass_name(&mut self, from: Value, to: Value) {
        if self.0[to.index()].name.is_none() {
            self.0[to.index()].name = self.0[from.index()].name.clone();
        }
    }
}

/// One variant of a kernel, as made by a [`Builder`](super::Builder).
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The Rust function's name.
    pub name: String,
    /// The arguments, in order.
    pub arguments: Vec<Argument>,
    /// What the attribute says.
    pub options: Options,
    /// What each [`Location`] stands for.
    pub lines: Vec<SourceLine>,
    pub(crate) values: Values,
    pub(crate) body: Block,
}
