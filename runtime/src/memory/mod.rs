//! Views of device memory.

mod layout;
mod view;
mod view_mut;

pub(crate) use layout::{MAX_RANK, check_dims};
pub use view::{IntoView, View};
pub use view_mut::{IntoViewMut, ViewMut};
