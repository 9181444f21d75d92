//! The host side: memory, launches, tuning, caches, streams, graphs and interop.
#![cfg(target_os = "linux")]

mod cache;
mod costs;
mod dtypes;
mod faults;
mod foreign_graphs;
mod graphs;
mod interop;
mod kernels;
mod launches;
mod machine;
mod memory;
mod mock;
mod nearest;
mod on_demand;
mod pinned;
mod process;
mod scratch;
mod streams;
mod tuning;
mod variants;

use tile_kernel::{Error, ErrorKind};

/// Asserts that this failed in that way, with each of the phrases in its message.
#[track_caller]
fn refused<T>(result: Result<T, Error>, kind: ErrorKind, phrases: &[&str]) -> Error {
    let Err(error) = result else { panic!("expected an error of kind {kind:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
    error
}
