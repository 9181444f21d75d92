//! A kernel: its arguments, options and values.

use super::{Block, Element, Value, Values};
use crate::layout::Swizzle;
use crate::output::TensorMap;

/// A place in the source: an index into whatever the front end keeps of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location(pub u32);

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
    /// Allows fused multiply-adds, approximations and reassociation, where they change only rounding.
    pub fast_math: bool,
    /// The oldest architecture to support, as 80 for `sm_80`.
    pub min_arch: Option<u32>,
}

/// Tiles in shared memory.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    /// The value that it holds, for its type and name.
    pub(crate) holds: Value,
    pub(crate) slots: u32,
    pub(crate) swizzle: Swizzle,
    pub(crate) role: Role,
    /// Whether its elements must be rounded to tf32 on their way in. `wgmma` would truncate them.
    pub(crate) is_tf32: bool,
    /// Where it starts, once shared memory is placed.
    pub(crate) offset: u32,
}

/// Who orders a buffer's reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The barrier pass.
    Plain,
    /// The pass that pipelined its loop.
    Ring,
    /// Its own barriers, at that offset. It is in use throughout the kernel.
    Received { barriers: u32 },
    /// Each warp, for its own slots. It is in use throughout the kernel.
    Staging,
}

/// What a kernel has on Hopper alone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hopper {
    pub(crate) maps: Vec<TensorMap>,
    /// What the producer warp runs. With one, each block runs many programs.
    pub(crate) producer: Option<Block>,
    /// How many blocks are meant to share a multiprocessor, if there is a producer.
    pub(crate) resident_blocks: u32,
    /// Where the producer's letters are in shared memory, if two blocks can share their loads.
    pub(crate) pair: Option<u32>,
    /// The threads that a block has beside those that hold tiles.
    pub(crate) producer_threads: u32,
    /// The registers of each producer and consumer thread, if they differ.
    pub(crate) registers: Option<[u32; 2]>,
    /// Whether all the products' operands and results fit in them at once.
    pub(crate) has_registers_to_overlap: bool,
    /// The most sums that one instruction may give a thread.
    pub(crate) most_sums: u32,
    pub(crate) remarks: Vec<String>,
}

impl Buffer {
    pub(crate) fn new(holds: Value, swizzle: Swizzle) -> Self {
        Self { holds, slots: 1, swizzle, role: Role::Plain, is_tf32: false, offset: 0 }
    }

    /// Whether it outlives each program.
    pub(crate) fn is_resident(&self) -> bool {
        matches!(self.role, Role::Received { .. } | Role::Staging)
    }

    pub(crate) fn bytes(&self) -> std::ops::Range<u32> {
        self.offset..self.offset + self.slots * self.swizzle.bytes()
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
    pub(crate) values: Values,
    pub(crate) body: Block,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) hopper: Hopper,
}
