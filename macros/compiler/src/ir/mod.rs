//! The tile IR: typed SSA with structured control flow.

mod builder;
mod element_op;
mod kernel;
mod op;
mod types;

pub use builder::{Builder, Index, Place};
pub use element_op::{Domain, ElementOp, Signature, Slot};
pub(crate) use kernel::Values;
pub use kernel::{Argument, ArgumentKind, Kernel, Location, Options, SourceLine, Value};
pub(crate) use op::*;
pub use op::{Atomic, Block, Bounds, Eviction, Exit, Fault, Label, Piece};
pub use types::{Element, MAX_ELEMENTS, MAX_RANK, Shape, Type};
