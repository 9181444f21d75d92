//! The types that tell `&` arguments from `&mut` ones.

/// Whether a view may be written through.
pub trait Access: Copy + sealed::Sealed {
    /// Whether it may.
    const IS_WRITABLE: bool;
}

mod sealed {
    pub trait Sealed {}
}

impl sealed::Sealed for Shared {}
impl sealed::Sealed for Writable {}

/// The access of a `&` argument.
#[derive(Clone, Copy, Debug)]
pub enum Shared {}

/// The access of a `&mut` argument.
#[derive(Clone, Copy, Debug)]
pub enum Writable {}

impl Access for Shared {
    const IS_WRITABLE: bool = false;
}

impl Access for Writable {
    const IS_WRITABLE: bool = true;
}
