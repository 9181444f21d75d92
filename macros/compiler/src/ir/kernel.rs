//! A kernel: its arguments, options and values.

use super::{Block, Buffer, BufferId, Element, Op, Stage, TensorMap, Values};

/// The longest axis that an argument may have.
pub const MAX_DIM: u64 = 1 << 48;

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
    /// Allows fused multiply-adds, approximations and reassociation, where they change only
    /// rounding.
    pub fast_math: bool,
    /// The oldest architecture to support, as 80 for `sm_80`.
    pub min_arch: Option<u32>,
}

/// Which warps run a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WarpRole {
    /// That many extra threads, which load for the others.
    Producer(u32),
    /// The warps that hold tiles.
    Consumer,
}

/// Extra threads that load for the consumers.
#[derive(Clone, Debug)]
pub(crate) struct Producer {
    /// One if it only issues TMA, and else whole warps, which hold tiles of addresses.
    pub(crate) threads: u32,
    /// A slice of the kernel's body.
    pub(crate) program: Block,
}

/// How a multiprocessor is shared among blocks and warps, on a target with `wgmma`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Occupancy {
    /// How many blocks are meant to share it, if there is a producer.
    pub(crate) resident_blocks: u32,
    /// The threads that a block has beside its consumers.
    pub(crate) producer_threads: u32,
    /// What `setmaxnreg` gives each role, if it is used.
    pub(crate) registers: Option<RegisterSplit>,
    /// The most accumulator registers that one `wgmma` may take.
    pub(crate) max_accumulators: u32,
    /// The registers that a consumer can have.
    pub(crate) consumer_registers: u32,
    /// Whether the two blocks of a cluster may share their loads.
    pub(crate) can_multicast: bool,
}

/// The registers of one thread in each role.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegisterSplit {
    pub(crate) producer: u32,
    pub(crate) consumer: u32,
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
    pub(crate) stage: Stage,
    pub(crate) values: Values,
    /// The consumers' program.
    pub(crate) body: Block,
    /// The first also takes programs from the queue: with a producer, each block runs many.
    pub(crate) producers: Vec<Producer>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) tensor_maps: Vec<TensorMap>,
    pub(crate) occupancy: Option<Occupancy>,
    /// Where the producer posts each program's id, once shared memory is allocated.
    pub(crate) queue: Option<u32>,
    /// Where the multicast handshake's mailboxes are, likewise.
    pub(crate) mailboxes: Option<u32>,
    /// Whether the accumulators of `mma.sync` take half a thread's registers or more.
    pub(crate) is_register_bound: bool,
    /// What the passes could not use, and why.
    pub(crate) remarks: Vec<String>,
}

impl Kernel {
    pub(super) fn new(name: &str, arguments: Vec<Argument>, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            arguments,
            options,
            stage: Stage::Tile,
            values: Values::default(),
            body: Block::default(),
            producers: Vec::new(),
            buffers: Vec::new(),
            tensor_maps: Vec::new(),
            occupancy: None,
            queue: None,
            mailboxes: None,
            is_register_bound: false,
            remarks: Vec::new(),
        }
    }

    pub(crate) fn has_producer(&self) -> bool {
        !self.producers.is_empty()
    }

    /// For a piece of a dot whose B is one box with an odd side, the ring of that box.
    pub(crate) fn box_of_pieces(&self, op: &Op) -> Option<BufferId> {
        let buffer = self.values.buffer(op.is_dot().then(|| op.dot().b)?)?;
        Some(self.buffers[buffer].part?.ring)
    }

    /// Whether a producer makes loads by `cp.async`.
    pub(crate) fn has_copier(&self) -> bool {
        self.producers.iter().any(|producer| producer.threads > 1)
    }

    /// Each role that it has, with its program.
    pub(crate) fn roles(&self) -> impl Iterator<Item = (WarpRole, &Block)> {
        let producers =
            self.producers.iter().map(|each| (WarpRole::Producer(each.threads), &each.program));
        producers.chain([(WarpRole::Consumer, &self.body)])
    }
}
