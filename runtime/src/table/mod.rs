//! A kernel's variants and their code, which depend on no launch.

mod code;
mod flags;
mod lowering;
mod variant;

pub use code::{Code, Lowered};
pub(crate) use flags::Flags;
pub use lowering::Lowering;
pub use variant::Variant;

/// What all of a kernel's variants share.
#[allow(missing_docs)]
pub struct KernelTable {
    pub name: &'static str,
    pub arguments: &'static [&'static str],
    pub types: &'static [&'static str],
    pub constants: &'static [&'static str],
    pub selectors: &'static [Selector],
    pub flags: &'static [Flag],
    pub code: &'static Code,
    /// The boundaries in `variants` between the choices that arguments can make: types vary
    /// slowest, then each selector. Within them, the tuner chooses.
    pub groups: &'static [usize],
    pub variants: &'static [Variant],
}

/// An `at_least` or an `exactly`.
#[allow(missing_docs)]
pub struct Selector {
    pub name: &'static str,
    /// The expression that gives the size.
    pub text: &'static str,
    /// The same for a message: the axis that it names, or else the expression in backquotes.
    pub origin: &'static str,
    pub exact: bool,
    /// In rising order.
    pub values: &'static [usize],
}

/// Something about an argument that NVRTC sees as a constant.
#[allow(missing_docs)]
pub struct Flag {
    pub name: &'static str,
    pub argument: usize,
    /// Whether it is that an `Option` is `Some`, rather than that a `bool` is `true`.
    pub presence: bool,
}
