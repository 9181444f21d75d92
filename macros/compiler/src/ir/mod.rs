//! The tile IR: typed SSA with structured control flow.

mod builder;
mod element_op;
mod evaluate;
mod interval;
mod kernel;
mod op;
mod parse;
mod print;
mod syntax;
mod types;
mod values;
mod verify;
mod walk;

pub use builder::{Builder, Index, Place};
pub use element_op::{Domain, ElementOp, Signature, Slot};
pub(crate) use interval::Interval;
pub use kernel::{Argument, ArgumentKind, Kernel, Location, Options};
pub(crate) use kernel::{Buffer, Role};
pub(crate) use op::*;
pub use op::{Atomic, Block, Bounds, Eviction, Exit, Fault, Label, Piece, Precision};
pub use parse::ParseError;
pub use types::{Element, MAX_ELEMENTS, MAX_RANK, Shape, Type};
pub use values::Value;
pub(crate) use values::{ValueMap, Values};
pub(crate) use verify::verify;
pub(crate) use walk::Target;
