//! Points in a device's work.

use std::time::{Duration, Instant};

use cudarc::driver::CudaEvent;
use cudarc::driver::sys::CUevent_flags;

use super::Device;
use crate::cuda::driver;
use crate::error::{Result, fail};

/// A point in a device's work, made by [`Device::record_event`].
#[derive(Debug)]
pub struct Event(Point);

#[derive(Debug)]
enum Point {
    /// Work on the host is done by the time that it returns.
    Host(Instant),
    Cuda(CudaEvent),
}

impl Device {
    /// Marks the end of the work so far.
    pub fn record_event(&self) -> Result<Event> {
        self.refuse_in_capture("an event")?;
        Ok(Event(match self.queue.stream() {
            Some(stream) => {
                Point::Cuda(stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?)
            }
            None => Point::Host(Instant::now()),
        }))
    }

    /// Makes later work wait for an event of any device. Only the CPU device waits on the host.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.refuse_in_capture("waiting for an event")?;
        match (self.queue.stream(), &event.0) {
            (Some(stream), Point::Cuda(event)) => Ok(stream.wait(event)?),
            _ => event.synchronize(),
        }
    }
}

impl Event {
    /// Waits for the work before it. Faults are left for [`Device::synchronize`] or a read.
    pub fn synchronize(&self) -> Result<()> {
        match &self.0 {
            Point::Host(_) => Ok(()),
            Point::Cuda(event) => Ok(event.synchronize()?),
        }
    }

    /// Whether the work before it has ended. After a failure that stops the GPU it has, and
    /// [`synchronize`](Self::synchronize) gives the error.
    pub fn is_complete(&self) -> bool {
        match &self.0 {
            Point::Host(_) => true,
            Point::Cuda(event) => driver::has_ended(event),
        }
    }

    /// Waits for both events, and gives the time between them; zero if `earlier` is not.
    pub fn duration_since(&self, earlier: &Self) -> Result<Duration> {
        match (&earlier.0, &self.0) {
            (Point::Host(start), Point::Host(end)) => Ok(end.saturating_duration_since(*start)),
            (Point::Cuda(start), Point::Cuda(end)) if start.context() == end.context() => {
                driver::elapsed(start, end)
            }
            _ => fail!(WrongDevice, "these events share no clock; record both on one GPU"),
        }
    }
}
