//! What the tests of tile-kernel share: the devices that they run on, one of them an emulator.

pub mod devices;
pub mod emulator;
pub mod library;

/// The examples in the manual run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/language.md")]
    struct Language;

    #[doc = include_str!("../../docs/from-triton.md")]
    struct FromTriton;

    #[doc = include_str!("../../docs/helpers.md")]
    struct Helpers;
}
