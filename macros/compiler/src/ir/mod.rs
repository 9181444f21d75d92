//! The tile IR: typed SSA with structured control flow. `docs/internals/ir.md` describes it.

mod buffer;
mod builder;
mod distance;
mod effects;
mod element_op;
mod evaluate;
mod identity;
mod interval;
mod kernel;
mod op;
mod operands;
mod parse;
mod print;
mod stage;
mod syntax;
mod values;
mod walk;

pub(crate) use buffer::{BoxPart, Buffer, BufferId, BufferKind, MAILBOX_BYTES, QUEUE_BYTES};
pub use buffer::{Purpose, TensorMap};
pub use builder::{Builder, Index, Place};
pub(crate) use distance::Distances;
pub(crate) use effects::Effects;
pub use element_op::{Domain, ElementOp, Signature, Slot};
pub(crate) use identity::{OpId, OpMap};
pub(crate) use interval::Interval;
pub use kernel::{Argument, ArgumentKind, Kernel, Location, MAX_DIM, Options};
pub(crate) use kernel::{Occupancy, Producer, RegisterSplit, WarpRole};
pub(crate) use op::*;
pub use op::{Atomic, Block, Bounds, Eviction, Exit, Fault, Label, Piece, Precision};
pub(crate) use operands::{DotOperands, LoopRange, MemoryOperands};
pub use parse::ParseError;
pub(crate) use stage::Stage;
pub use values::Value;
pub(crate) use values::{Space, ValueMap, Values};
pub(crate) use walk::Construct;

pub use crate::types::{Element, MAX_ELEMENTS, MAX_RANK, Shape, Type};
