//! What a user sees of a long search.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// One line on a terminal, once a search has taken long enough to wonder about.
pub(super) struct Progress {
    kernel: &'static str,
    started: Instant,
    shown: AtomicBool,
}

impl Progress {
    const PATIENCE: Duration = Duration::from_secs(1);
    const ERASE_LINE: &str = "\r\x1b[K";

    pub(super) fn new(kernel: &'static str) -> Self {
        Self { kernel, started: Instant::now(), shown: AtomicBool::new(false) }
    }

    pub(super) fn show(&self, step: std::fmt::Arguments<'_>) {
        if self.started.elapsed() > Self::PATIENCE && stderr().is_terminal() {
            self.shown.store(true, Ordering::Relaxed);
            let _ = write!(stderr(), "{}tuning `{}`: {step}", Self::ERASE_LINE, self.kernel);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if *self.shown.get_mut() {
            let _ = write!(stderr(), "{}", Self::ERASE_LINE);
        }
    }
}
