//! Sharing data and work among threads.

mod once_map;
mod parallel;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use once_map::OnceMap;
pub(crate) use parallel::{cores, map_on_threads};

/// Locks a mutex whose data stays valid whatever panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
