//! Operations and blocks. Every operation has one form, so a pass can walk those it does not know.

use super::{BufferId, ElementOp, Location, OpId, Shape, Value};
use crate::layout::Layout;

/// Names a loop or a scope, for the exits that leave or repeat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(crate) u32);

/// Where control goes at the end of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum Exit {
    /// On to whatever follows. The outputs are the results of the block's operation or, in a
    /// loop's body, the next carried values.
    #[default]
    Yield,
    /// To the next iteration of an enclosing loop. The outputs are its next carried values.
    Continue(Label),
    /// Out of an enclosing loop or scope. The outputs are its results.
    Break(Label),
    /// Out of the program.
    Return,
}

/// A sequence of operations.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub(crate) params: Vec<Value>,
    pub(crate) ops: Vec<Op>,
    pub(crate) exit: Exit,
    pub(crate) outputs: Vec<Value>,
}

#[derive(Clone, Debug)]
pub(crate) struct Op {
    /// Set by [`Block::number_ops`].
    pub(crate) id: Option<OpId>,
    pub(crate) kind: OpKind,
    pub(crate) operands: Vec<Value>,
    pub(crate) results: Vec<Value>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) at: Location,
    /// How the elements of its site are dealt to the threads, once layouts are assigned.
    pub(crate) layout: Option<Layout>,
    /// The bytes of shared memory that it may use while it runs, once those are placed.
    pub(crate) scratch: std::ops::Range<u32>,
}

/// What becomes of an index outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bounds {
    /// The element is masked off.
    Clip,
    /// It is a fault, unless the element is masked off.
    Check,
    /// It cannot happen: an earlier [`assert`](super::Builder::assert) saw to that.
    Proven,
}

/// A hint to the caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Eviction {
    #[default]
    Normal,
    First,
    Last,
}

/// A read-modify-write operation. `And`, `Or` and `Xor` take integers only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Atomic {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Swap,
    /// Takes the expected value, then the new one, and compares bits.
    CompareAndSwap,
}

/// How many bits a `dot` keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// All that its types have. Tensor cores' sums of fp8 products are promoted to `f32` as they
    /// go.
    Full,
    /// Operands of `f32` are first rounded to 10 bits of mantissa, ties to even.
    Tf32,
    /// Sums of fp8 products stay in the tensor cores' short accumulators.
    FastAccum,
}

/// A piece of a printed line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    /// Literal text.
    Text(String),
    /// The next operand.
    Value {
        /// The digits after a float's point.
        precision: Option<u32>,
        /// Prints an integer in hexadecimal.
        hex: bool,
        /// The corner of a tile to print, where the compiler has padded it.
        corner: Option<Shape>,
    },
}

/// Why a launch failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// An access, `index_axis` or `slice_axis` outside the argument of that position.
    OutOfBounds(usize),
    /// A gather from a tile, or a part of one, that is outside it.
    GatherOutOfBounds,
    /// An integer division by zero.
    DivisionByZero,
    /// A failed `assert!` or the like, with its text.
    Assertion(String),
}

/// What an access does with its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// Takes the value of masked elements.
    Load,
    /// Takes the value to store.
    Store,
    /// Takes the operation's one or two values.
    Atomic { op: Atomic, acquires: bool, releases: bool },
    /// Starts a load into a buffer. Takes the value of masked elements, then the slot.
    CpAsync(BufferId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) argument: usize,
    pub(crate) action: Action,
    pub(crate) eviction: Eviction,
    pub(crate) shape: Shape,
    /// Whether it can fault.
    pub(crate) is_checked: bool,
    /// No two elements share an address.
    pub(crate) is_injective: bool,
    /// It is an atomic addition of floats whose old values nobody reads, and so can go by vectors.
    pub(crate) only_adds: bool,
    /// It takes one more operand, a *turn*. Element `e` of its tile is then element `e + turn` of
    /// its place, modulo their number.
    pub(crate) is_rotated: bool,
    /// A loop of which no two iterations share an address.
    pub(crate) sweeps: Option<Label>,
    /// Names the access of which it is a piece. Its pieces may be made in any order.
    pub(crate) whole: Option<Label>,
}

impl Access {
    /// Whether it takes a value to memory, and brings none back.
    pub(crate) fn only_writes(&self) -> bool {
        self.action == Action::Store || self.only_adds
    }
}

/// How much of a reduction is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Whole,
    /// All of one piece of a tile, whose result only meets those of the other pieces.
    Piece,
    /// Each thread combines its own elements, so copies of the result differ.
    WithinThreads,
    /// The threads combine their first elements.
    AcrossThreads,
}

/// Operands of element-wise operations and of accesses are scalars, or tiles of one shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OpKind {
    /// The bits of a scalar, zero-extended.
    Constant(u64),
    Argument(usize),
    IsPresent(usize),
    Dim {
        argument: usize,
        axis: usize,
    },
    ProgramId(usize),
    NumPrograms(usize),
    Arange,
    Map(ElementOp),
    Cast,
    BitCast,
    /// `(value, least, greatest)`: the value, which is known to lie between the others.
    Between,
    InlinePtx(String),
    Broadcast,
    Reshape,
    /// A reshape that regroups an odd side, and so is no view.
    Reflow,
    Permute(Vec<usize>),
    Split,
    Join,
    /// The result's length of positions from `start`. Once sides are split, that length divides
    /// `start`, so a slice fixes the axis's high bits.
    Slice {
        axis: usize,
        start: usize,
    },
    /// Two tiles end to end. Once sides are split, they have one shape.
    Concat {
        axis: usize,
    },
    /// Where the table's side is a power of two, indices count modulo that.
    Gather {
        axis: usize,
    },
    Reduce {
        axis: usize,
        part: Part,
    },
    Scan {
        axis: usize,
        reverse: bool,
    },
    /// `(a, b, accumulator)`: `a × b + accumulator`.
    Dot {
        precision: Precision,
        uses_wgmma: bool,
    },
    /// `(index, start, len)` for each axis, the mask, then the action's values.
    Place(Access, Vec<Bounds>),
    Assert(Fault),
    Print(Vec<Piece>),
    If,
    /// `(start, end, step, carried..)`; the body takes the counter, then the carried values.
    For(Label),
    Loop(Label),
    Scope(Label),

    // Only passes make the rest. `stage.rs` says when each may appear.
    /// Element `e` of the result is the operand's `e ^ flip`.
    Butterfly {
        flip: u32,
    },
    /// In elements.
    Stride {
        argument: usize,
        axis: usize,
    },
    /// `(base)`: how many elements of an argument lie from `base` to the next multiple of 16 bytes.
    Misalignment(usize),
    /// `(base, offset, mask, inside)`, then the action's values. An element is at `base + offset`;
    /// it is a fault if it is in `mask` but not `inside`.
    Memory(Access),
    /// `(origin.., [room])`: a load that TMA can make, from that origin on each axis of the
    /// argument. On the `clipped` axis only the first `room` positions take part.
    TmaLoad {
        argument: usize,
        axes: BoxAxes,
        clipped: Option<usize>,
        /// Names the load of which it is a piece, if one piece's `room` implies the others'.
        whole: Option<Label>,
    },
    /// `(origin.., [room], tile)`: a store that TMA can make, or a relaxed atomic addition.
    TmaStore {
        argument: usize,
        axes: BoxAxes,
        clipped: Option<usize>,
        adds: bool,
    },
    /// `(origin..)`: a box that the threads are about to load, and that TMA could fetch into L2.
    Upcoming {
        argument: usize,
        axes: BoxAxes,
    },
    /// `(base, length)`: fetches that many consecutive elements of an argument into L2.
    PrefetchRow {
        argument: usize,
        eviction: Eviction,
    },

    /// `(slot)`: the tile in a buffer. It stays in shared memory, and is read where it is used.
    SharedTile(BufferId),
    /// `(slot, tile)`.
    StoreShared(BufferId),
    /// Reads a shared tile into registers.
    LoadShared,
    /// Moves a tile to the result's layout. With `from_owners`, only the first copy of each
    /// element is valid.
    Convert {
        from_owners: bool,
    },
    CpAsyncCommit,
    /// Leaves that many groups of copies in flight.
    CpAsyncWait(u32),
    /// Runs its block once for each of 2 to the power `bits` parts of its result. There, layouts
    /// have that many more bits after the thread's, which number the part.
    Strips {
        bits: u32,
    },
    /// Among the consumers.
    Barrier,

    /// `(origin.., [room])`: the producer waits until a ring's next slot is empty, and starts a
    /// load into it. Gives the slot.
    TmaIssue {
        ring: BufferId,
        map: usize,
        axes: BoxAxes,
    },
    /// `(origin..)`: the producer fetches a box into L2.
    TmaPrefetch {
        map: usize,
        axes: BoxAxes,
    },
    /// Waits until a ring's next slot is empty, and gives the slot for `cp.async` to fill.
    ProducerAcquire(BufferId),
    /// `(slot)`: the slot is full once the producer's copies so far have landed.
    ProducerCommit(BufferId),
    /// The producer has no part in the rest of the program, so a fault there ends only the program.
    ProducerDone,
    /// Waits until a ring's next slot is full, and gives the slot.
    ConsumerWait(BufferId),
    /// Notes whether a ring's next slot is full, which spares its `ConsumerWait` the test.
    ConsumerPeek(BufferId),
    /// `(slot)`: this warp has read the slot. Does nothing if it is negative.
    ConsumerRelease(BufferId),
    /// A `TmaStore` by way of a buffer in which each warp has slots of its own.
    TmaStoreStaged {
        staging: BufferId,
        map: usize,
        axes: BoxAxes,
    },
    /// Orders this thread's accesses to shared memory before later ones of TMA or `wgmma`.
    ProxyFence,

    /// Starts a `Dot`, whose result is [in flight](super::Space::InFlight).
    Wgmma {
        precision: Precision,
        /// Whether it only adds columns to the instructions of the one just before it. Waits count
        /// them as one.
        widens: bool,
    },
    /// Leaves `pending` `Wgmma`s in flight. Takes accumulators of older ones, and gives them back
    /// in registers.
    WgmmaWait {
        pending: u32,
        /// The buffers that those have been reading until now, but for the producer's.
        reads: Vec<BufferId>,
    },
    /// `(factor..)`: waits for the other warpgroup's `PingPongArrive`, once those small tiles of
    /// `f32` are computed.
    PingPongWait,
    PingPongArrive,
    /// A `Dot` by `mma.sync`.
    MmaSync {
        precision: Precision,
        /// Whether each step along K loads its fragments but multiplies those of the step before,
        /// from one iteration of the enclosing loop into the next.
        prefetches: bool,
        /// How many of the `cp.async`s that follow it are started between its steps.
        copies: usize,
    },
    /// A `Dot` by fused multiply-adds.
    FmaDot,
}

/// For each axis of an argument, the element bits of a TMA box that step along it.
pub(crate) type BoxAxes = Vec<Vec<u32>>;
