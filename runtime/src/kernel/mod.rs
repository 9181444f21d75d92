//! A kernel as a launch calls it: its arguments, their checks and its body on the CPU.

mod argument;
mod arithmetic;
mod cpu;
mod host;
mod selection;
mod shape;
mod tensor_map;
mod tile_type;

pub use argument::Argument;
pub(crate) use argument::VECTOR_BYTES;
pub use arithmetic::Guard;
pub use cpu::CpuCall;
pub(crate) use cpu::CpuLaunch;
pub use host::{Failure, Filter, HostFunction, Inputs};
pub(crate) use selection::Selection;
pub use shape::Shape;
pub(crate) use tensor_map::{Mapping, Unmappable};
pub use tile_type::{Identity, Record, Scalars, TileType, is_tile_type, spread};

use crate::error::Result;
use crate::hash::mix;
use crate::table::{Flag, Flags, KernelTable};

/// The element types that a kernel was declared for. A kernel with several type parameters
/// supports tuples.
///
/// ```
/// use tile_kernel::{Error, prelude::*};
///
/// #[tile_kernel(T = [f32, f16])]
/// fn negate<T: Float>(x: &mut [T]) {
///     let place = x.tile([program_id(0) * 256], [256]);
///     place.store(-place.load());
/// }
///
/// fn negated<T: Element>(device: &Device, values: &[T]) -> Result<Vec<T>, Error>
/// where
///     negate: Supports<T>,
/// {
///     let mut x = device.upload(values)?;
///     negate(&mut x).launch(device, (values.len().div_ceil(256),))?;
///     x.to_vec()
/// }
/// assert_eq!(negated(&Device::auto()?, &[1.0_f32, -2.0])?, [-1.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Safety
/// Only the macro implements this.
#[diagnostic::on_unimplemented(
    message = "the kernel `{Self}` has no variant for `{T}`",
    label = "`{T}` is not among the kernel's types",
    note = "list the type in the kernel's attribute, or add it with `specialize!`; \
            generic code needs `where {Self}: Supports<{T}>`"
)]
pub unsafe trait Supports<T> {
    #[doc(hidden)]
    const ENTRY: Entry;
}

/// The struct that bears a kernel's name. `#[tile_kernel]` implements it, and a function that takes
/// any [`Launch`](crate::Launch) needs it as a bound.
pub trait Kernel {
    /// What is known of the kernel.
    #[doc(hidden)]
    fn table() -> &'static KernelTable;

    /// The argument of the grid lambda.
    #[doc(hidden)]
    fn meta(constants: &[usize], arguments: &[Argument<'_>]) -> Self;
}

/// A kernel whose attribute has `grid = ..`, which [`Launch::run`](crate::Launch::run) needs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not declare its grid",
    label = "this needs the kernel's own grid",
    note = "add one to its attribute, as in `#[tile_kernel(grid = (n.div_ceil(BLOCK),))]`, or \
            give one here with `.launch_with(&device, |meta| ..)`"
)]
pub trait HasGrid: Kernel {
    /// The programs on each axis.
    #[doc(hidden)]
    fn __programs(&self) -> Result<[usize; 3]>;
}

/// A kernel whose constants follow from its arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is tuned, so its grid depends on what the tuner chooses",
    label = "this takes a fixed grid",
    note = "declare `grid = ..` and call `.run(&device)`, or compute the grid from the constants: \
            `.launch_with(&device, |meta| (n.div_ceil(meta.BLOCK),))`"
)]
pub trait Untuned {}

/// What a kernel has for one choice of types.
pub struct Entry {
    /// The position of that choice.
    pub types: usize,
    /// The shapes and requirements that come before any that mentions a constant.
    pub check_arguments: HostFunction<()>,
    /// The expression of each selector.
    pub sizes: &'static [HostFunction<usize>],
    /// The other shapes and requirements.
    pub check_constants: HostFunction<()>,
    /// The same for many candidates at once, if it names a constant that the tuner chooses.
    pub filter: Option<Filter>,
    /// A hash of what a tuning result depends on, if the attribute says.
    pub key: Option<HostFunction<u64>>,
    /// The body as plain Rust. The call must have the kernel's arguments, with live host memory.
    pub cpu: unsafe fn(&CpuCall<'_>) -> Result<()>,
}

/// The default tuning key: each axis of each argument, rounded up to a power of two.
pub(crate) fn shape_buckets(arguments: &[Argument<'_>]) -> u64 {
    let bucket = |dim: &u64| u64::from(dim.wrapping_sub(1).leading_zeros());
    arguments.iter().flat_map(Argument::dims).map(bucket).fold(1, mix)
}

impl Flags {
    pub(crate) fn of(table: &KernelTable, arguments: &[Argument<'_>]) -> Self {
        let is_on = |flag: &Flag| {
            let argument = &arguments[flag.argument];
            if flag.presence { argument.is_some() } else { argument.is_true() }
        };
        Self(table.flags.iter().rev().fold(0, |bits, flag| bits << 1 | u128::from(is_on(flag))))
    }
}
