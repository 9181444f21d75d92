//! The thread that takes in faults while the program's own are blocked.
//!
//! Any call of the driver may wait for a launch that only the ledger can halt: a read, a launch into
//! a full queue, the loading of a kernel, or a call of cudarc's. This thread never calls the driver,
//! whose locks such a call may hold.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::thread;
use std::time::Duration;

use crate::queue::Card;
use crate::sync::lock;

const PERIOD: Duration = Duration::from_millis(50);

/// Each card with its alarm, which can be read without holding up a launch.
static WATCHED: Mutex<Vec<(Arc<Card>, &AtomicU64)>> = Mutex::new(Vec::new());

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// Watches a GPU until the process ends.
pub(crate) fn watch(card: &Arc<Card>) {
    static STARTED: Once = Once::new();
    let Some(alarm) = card.ledger.mapped_alarm() else { return };
    let mut watched = lock(&WATCHED);
    if watched.iter().any(|(known, _)| Arc::ptr_eq(known, card)) || atexit(forget_cards) != 0 {
        return;
    }
    watched.push((card.clone(), alarm));
    STARTED.call_once(|| {
        if let Err(error) = thread::Builder::new().name("tile-kernel".into()).spawn(run) {
            log::warn!("a launch may wait for ever for a lock that a fault left held: {error}");
        }
    });
}

fn run() {
    loop {
        thread::sleep(PERIOD);
        for (card, alarm) in &*lock(&WATCHED) {
            if alarm.load(Ordering::Relaxed) != 0 {
                card.ledger.collect();
            }
        }
    }
}

/// The driver may unmap the words as the process ends. Its handlers are older, so they run later.
extern "C" fn forget_cards() {
    lock(&WATCHED).clear();
}
