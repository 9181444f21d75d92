//! A launch on the CPU device, which runs the kernel's body as plain Rust.

use super::{Argument, Entry, Scalars};
use crate::element::Element;
use crate::error::{Error, ErrorKind, Result};
use crate::lang::{self, FaultKind};
use crate::table::Variant;

#[derive(Clone, Copy)]
pub(crate) struct CpuLaunch {
    pub(crate) entry: &'static Entry,
    pub(crate) variant: &'static Variant,
    pub(crate) programs: [u32; 3],
    pub(crate) race_checks: bool,
}

impl CpuLaunch {
    /// Whether a GPU could be made to end it early.
    pub(crate) fn can_stop(&self) -> bool {
        self.variant.usual_lowerings().iter().any(|lowering| lowering.code.can_stop)
    }

    /// # Safety
    /// The arguments must be the entry's, in live host memory that nothing else writes to.
    pub(crate) unsafe fn run(&self, arguments: &[Argument<'_>]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { (self.entry.cpu)(&CpuCall { launch: self, arguments }) }
    }
}

/// What generated code calls the body with.
pub struct CpuCall<'a> {
    launch: &'a CpuLaunch,
    arguments: &'a [Argument<'a>],
}

#[allow(missing_docs)]
impl<'a> CpuCall<'a> {
    pub fn constant(&self, position: usize) -> usize {
        self.launch.variant.constants[position]
    }

    pub fn is_some(&self, position: usize) -> bool {
        self.arguments[position].is_some()
    }

    pub fn scalar<T: Element>(&self, position: usize) -> T {
        self.arguments[position].value()
    }

    /// The struct or enum that is spread over `N` arguments.
    pub fn record<T: Scalars, const N: usize>(&self, first: usize) -> T {
        T::gather(&std::array::from_fn::<u64, N, _>(|at| self.scalar(first + at)))
    }

    /// # Safety
    /// The argument must have this element type and rank, and be writable if the view is.
    pub unsafe fn view<T: Element, const RANK: usize, A: lang::Access>(
        &self,
        position: usize,
    ) -> lang::View<'a, T, RANK, A> {
        let (argument, name) =
            (&self.arguments[position], self.launch.variant.table.arguments[position]);
        let data = std::ptr::with_exposed_provenance_mut(argument.address() as usize);
        let strides = std::array::from_fn(|axis| argument.strides()[axis] as usize);
        // SAFETY: the caller's promise, and that of `CpuLaunch::run`.
        unsafe { lang::View::from_raw(name, data, argument.shape().shape(), strides) }
    }

    pub fn run(&self, program: &dyn Fn()) -> Result<()> {
        let CpuLaunch { variant, programs, race_checks, .. } = *self.launch;
        lang::run(programs.map(|count| count as usize), race_checks, program).map_err(|fault| {
            let kind = match fault.kind {
                FaultKind::OutOfBounds => ErrorKind::OutOfBounds,
                FaultKind::DivisionByZero => ErrorKind::DivisionByZero,
                FaultKind::Race => ErrorKind::Race,
                FaultKind::Assertion | FaultKind::Shape => ErrorKind::Assertion,
            };
            Error::fault(kind, variant.kernel(), (fault.file, fault.line), &fault.message)
        })
    }
}
