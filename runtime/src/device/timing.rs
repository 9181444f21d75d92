//! Times work as it runs between other kernels: with nothing of its own in the L2 cache.

use std::fmt;
use std::time::{Duration, Instant};

use super::{Buffer, Device};
use crate::error::{ErrorKind, Result};

/// How long [`Device::time`] keeps sampling, between its fewest and its most samples.
const BUDGET: Duration = Duration::from_millis(100);
const FEWEST_SAMPLES: usize = 5;
const MOST_SAMPLES: usize = 200;

/// What [`Device::time`] measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The middle sample.
    pub median: Duration,
    /// The fastest sample.
    pub min: Duration,
    /// The slowest sample.
    pub max: Duration,
    /// The number of samples.
    pub samples: usize,
}

impl Timing {
    pub(crate) fn of(samples: &[Duration]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_unstable();
        let at = |position: usize| sorted.get(position).copied().unwrap_or_default();
        let samples = sorted.len();
        Self { median: at(samples / 2), min: at(0), max: at(samples.saturating_sub(1)), samples }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, min, max, samples } = self;
        write!(f, "{median:.1?} ({min:.1?} to {max:.1?} over {samples} samples)")
    }
}

impl Device {
    /// Measures the time that this device spends on the work that `run` gives it.
    ///
    /// One call warms up, which compiles and tunes; then about 0.1 s of calls are timed by events,
    /// each after the L2 cache has been flushed.
    pub fn time(&self, mut run: impl FnMut() -> Result<()>) -> Result<Timing> {
        self.refuse_in_capture("timing")?;
        run()?;
        self.synchronize()?;
        let mut stopwatch = Stopwatch::new(self)?;
        let (started, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < FEWEST_SAMPLES
            || samples.len() < MOST_SAMPLES && started.elapsed() < BUDGET
        {
            samples.push(stopwatch.sample(&mut run)?);
        }
        self.synchronize()?;
        Ok(Timing::of(&samples))
    }
}

pub(crate) struct Stopwatch<'a> {
    device: &'a Device,
    /// Clearing it empties L2, and keeps the GPU busy while the host enqueues what is timed.
    flush: Buffer<u8>,
}

impl<'a> Stopwatch<'a> {
    pub(crate) fn new(device: &'a Device) -> Result<Self> {
        let bytes = device.queue.card().map_or(0, |card| 4 * card.l2_bytes);
        let flush = match Buffer::allocate(device, bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                log::warn!("timing with a warm L2 cache, since {error}");
                Buffer::allocate(device, 0)
            }
            flush => flush,
        };
        Ok(Self { device, flush: flush? })
    }

    pub(crate) fn sample(&mut self, run: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.device.clear(&mut self.flush)?;
        let start = self.device.record_event()?;
        run()?;
        self.device.record_event()?.duration_since(&start)
    }
}
