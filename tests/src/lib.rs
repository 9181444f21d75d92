//! What the tests of tile-kernel share: the devices that they run on, one of them an emulator.

pub mod devices;
pub mod emulator;
pub mod library;
pub mod programs;
pub mod random;
pub mod sass;

/// The examples in the manual run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;

    #[doc = include_str!("../../docs/shapes.md")]
    struct Shapes;

    #[doc = include_str!("../../docs/grids.md")]
    struct Grids;

    #[doc = include_str!("../../docs/language.md")]
    struct Language;

    #[doc = include_str!("../../docs/from-triton.md")]
    struct FromTriton;

    #[doc = include_str!("../../docs/runtime.md")]
    struct Runtime;

    #[doc = include_str!("../../docs/tuning.md")]
    struct Tuning;

    #[doc = include_str!("../../docs/lowerings.md")]
    struct Lowerings;

    #[doc = include_str!("../../docs/cache.md")]
    struct Cache;

    #[doc = include_str!("../../docs/interop.md")]
    struct Interop;

    #[doc = include_str!("../../docs/debugging.md")]
    struct Debugging;

    #[doc = include_str!("../../docs/helpers.md")]
    struct Helpers;

    #[doc = include_str!("../../docs/types.md")]
    struct Types;

    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
}
