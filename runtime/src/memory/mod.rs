//! Device memory, and views of it.

mod allocation;
mod buffer;
mod interop;
mod layout;
mod owner;
mod view;
mod view_mut;

pub(crate) use allocation::Allocation;
pub use buffer::Buffer;
pub use interop::{CudarcView, CudarcViewMut};
pub(crate) use layout::MAX_RANK;
pub(crate) use owner::Owner;
pub use view::{IntoView, View};
pub use view_mut::{IntoViewMut, ViewMut};
