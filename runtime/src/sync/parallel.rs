//! Spreads compiles and copies over the cores.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// `items.iter().map(work)`, on as many threads as there are cores.
pub(crate) fn map_on_threads<T: Sync, R: Send + Sync>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    /// NVRTC recurses deeply, and expects a main thread's stack.
    const STACK_BYTES: usize = 8 << 20;

    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let drain = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            results[index].get_or_init(|| work(item));
        }
    };
    let threads = cores().min(items.len());
    thread::scope(|scope| {
        for _ in 1..threads {
            // This thread does the work of any that cannot start.
            let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drain);
        }
        drain();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
