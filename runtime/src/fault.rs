//! Faults of a kernel that runs as plain Rust. The first of a launch is kept; after it, accesses and prints do nothing.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::Location;

/// What a kernel did wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The source file.
    pub file: &'static str,
    /// The line in it.
    pub line: u32,
    /// The kind of mistake.
    pub kind: FaultKind,
    /// A sentence on what happened, without the location.
    pub message: String,
}

/// A kind of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access, `index_axis`, `slice_axis` or `gather` was out of range.
    OutOfBounds,
    /// An integer was divided by zero.
    DivisionByZero,
    /// An `assert!` failed, or a `panic!` was reached.
    Assertion,
    /// Two programs touched one element, one of them writing, with no atomic ordering them.
    Race,
    /// Shapes or axes that the macro would have refused.
    Shape,
}

thread_local! {
    static FIRST: RefCell<Option<Fault>> = const { RefCell::new(None) };
    static FAULTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this launch has had a fault.
pub fn faulted() -> bool {
    FAULTED.get()
}

/// Records a fault at the caller's line, unless there is one already.
#[cold]
#[track_caller]
pub(crate) fn raise(kind: FaultKind, message: impl FnOnce() -> String) {
    if !faulted() {
        let at = Location::caller();
        replace(Some(Fault { file: at.file(), line: at.line(), kind, message: message() }));
    }
}

/// Records a failed `assert!` or a `panic!`.
#[track_caller]
pub fn fail(message: impl fmt::Display) {
    raise(FaultKind::Assertion, || message.to_string());
}

/// Moves a fault that is newer than `had_faulted` to the caller's line, which `#[track_caller]`
/// cannot carry through a closure.
#[track_caller]
pub(crate) fn blame_caller(had_faulted: bool) {
    if !had_faulted && faulted() {
        let at = Location::caller();
        replace(replace(None).map(|fault| Fault { file: at.file(), line: at.line(), ..fault }));
    }
}

/// Sets this thread's fault, and returns the one that it had.
pub(crate) fn replace(fault: Option<Fault>) -> Option<Fault> {
    FAULTED.set(fault.is_some());
    FIRST.try_with(|first| first.replace(fault)).ok().flatten()
}
