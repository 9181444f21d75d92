//! Instruction selection: how each operation is carried out, as data. Passes read the shared memory
//! that a plan takes, the pipeline compares lowerings by their plans, and `emit` prints them.

mod access;
mod control;
mod convert;
mod cursor;
mod expression;
mod frame;
mod guard;
mod mma;
mod reduce;
mod rotation;
mod scan;
mod selector;
mod slice;
mod storage;
mod tma;
mod wgmma;

pub(crate) use crate::analysis::Span;
pub(crate) use access::{
    AccessPlan, CopyForm, Elements, Shifts, Transfer, WholeTile, has_sized_copies,
    has_vector_atomics,
};
pub(crate) use control::{Assertion, CountedLoop, POLL_PERIOD};
pub(crate) use convert::{exchange, source_layout};
pub(crate) use cursor::{Bit, Cursor, STRIP, Sweep, THREAD, Var, WITHIN, WORD};
pub(crate) use expression::{Address, MapForm, Steps};
pub(crate) use frame::{CONSUMER_BARRIER, Duties, Frame, Ring, Roles, START_BARRIER};
pub(crate) use guard::{Condition, Coverage, Edge, Guard};
pub(crate) use mma::{FMA_UNROLL_BITS, MatrixLoad, MmaTiling};
pub(crate) use reduce::{Partials, Reduction};
pub(crate) use rotation::{Rotation, Unrotated};
pub(crate) use scan::{Home, levels};
pub(crate) use selector::Selector;
pub(crate) use slice::Slicing;
pub(crate) use storage::{Fill, Pair};
pub(crate) use tma::{Copies, StagedStore};
pub(crate) use wgmma::{
    Accumulator, MAX_COLUMN_BITS, MatrixDescriptor, Operand, PROMOTION_BITS, Start, WgmmaTiling,
    reads_a_from_shared,
};

use crate::analysis::Definitions;
use crate::ir::{Op, OpKind, Part};

/// The shared memory that an operation needs while it runs.
pub(crate) fn scratch_bytes(op: &Op, definitions: &Definitions, thread_bits: u32) -> u32 {
    use OpKind::*;
    match op.kind {
        Convert { .. } | Butterfly { .. } => {
            exchange(op, definitions, thread_bits).map_or(0, |exchange| exchange.scratch_bytes())
        }
        Reduce { axis, part: Part::Whole | Part::Piece | Part::AcrossThreads } => {
            Partials::of(op, axis, definitions.values, thread_bits).bytes()
        }
        Scan { axis, .. } => scan::scratch_bytes(op, axis, definitions.values, thread_bits),
        Slice { axis, start } => Slicing::of(op, axis, start, definitions, thread_bits).bytes(),
        Concat { .. } | Reflow => 0,
        Reduce { part: Part::WithinThreads, .. } | Split | Join | Gather { .. } | InlinePtx(_) => 0,
        Constant(_) | Argument(_) | IsPresent(_) | Dim { .. } | Stride { .. } | ProgramId(_) => 0,
        NumPrograms(_) | Arange | Map(_) | Cast | BitCast | Between | Misalignment(_) => 0,
        Broadcast | Reshape | Permute(_) | If | For(_) | Loop(_) | Scope(_) => 0,
        Place(..) | Memory(_) | Assert(_) | Print(_) | Barrier | ProxyFence => 0,
        Dot { .. } | Wgmma { .. } | WgmmaWait { .. } | MmaSync { .. } | FmaDot => 0,
        SharedTile(_) | StoreShared(_) | LoadShared | CpAsyncCommit | CpAsyncWait(_) => 0,
        TmaLoad { .. } | TmaStore { .. } | TmaIssue { .. } | TmaStoreStaged { .. } => 0,
        Upcoming { .. } | TmaPrefetch { .. } | PrefetchRow { .. } | Strips { .. } => 0,
        ProducerAcquire(_) | ProducerCommit(_) | ProducerDone => 0,
        ConsumerWait(_) | ConsumerPeek(_) | ConsumerRelease(_) | PingPongWait | PingPongArrive => 0,
    }
}
