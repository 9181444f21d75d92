//! The timing method of `peers/timing.py`: device time from a cold L2, without the host's share.

use std::thread::sleep;
use std::time::Duration;

use tile_kernel::prelude::*;
use tile_kernel_examples::workloads::Outcome;

const SPIN_CYCLES: u64 = 2_000_000;
const FLUSH_BYTES: usize = 256 << 20;
const RETAKES: usize = 10;

/// How long to rest first, and how many samples to discard and to keep.
#[derive(Clone, Copy)]
pub struct Effort {
    rest: Duration,
    discarded: usize,
    kept: usize,
}

/// For choosing among configs.
pub const BRIEF: Effort = Effort { rest: Duration::from_millis(30), discarded: 1, kept: 7 };
/// For figures that are reported.
pub const FULL: Effort = Effort { rest: Duration::from_millis(200), discarded: 3, kept: 21 };

/// Holds the stream for `cycles` ticks of the GPU's clock.
#[tile_kernel(warps = 1)]
fn spin(cycles: u64, waited: &mut [u64]) {
    // SAFETY: the text reads the clock, and writes only its result and its own registers.
    let ticks = unsafe {
        full([1], cycles).map_ptx(
            "{ .reg .u64 began, now; .reg .pred early; mov.u64 began, %%clock64;
             AGAIN: mov.u64 now, %%clock64; sub.u64 now, now, began;
             setp.lt.u64 early, now, %1; @early bra AGAIN; mov.u64 %0, now; }",
            |cycles: u64| -> u64 { cycles },
        )
    };
    waited.tile([0], [1]).store(ticks);
}

pub struct Timer {
    device: Device,
    flushed: Buffer<u8>,
    waited: Buffer<u64>,
}

impl Timer {
    pub fn new(device: &Device) -> Outcome<Self> {
        let (flushed, waited) = (device.zeros(FLUSH_BYTES)?, device.zeros(1)?);
        Ok(Self { device: device.clone(), flushed, waited })
    }

    /// Samples in microseconds.
    pub fn measure(
        &mut self,
        effort: Effort,
        mut launch: impl FnMut() -> Outcome,
    ) -> Outcome<Vec<f64>> {
        self.device.synchronize()?;
        sleep(effort.rest);
        let samples = (0..effort.discarded + effort.kept).map(|_| self.sample(&mut launch));
        Ok(samples.collect::<Outcome<Vec<_>>>()?.split_off(effort.discarded))
    }

    /// The spin lets the host queue everything in advance. If the device still reached the start
    /// first, the interval may hold host time, and the sample is taken again.
    fn sample(&mut self, launch: &mut impl FnMut() -> Outcome) -> Outcome<f64> {
        for _ in 0..RETAKES {
            spin(SPIN_CYCLES, &mut self.waited).launch(&self.device, (1,))?;
            self.device.clear(&mut self.flushed)?;
            let start = self.device.record_event()?;
            launch()?;
            let stop = self.device.record_event()?;
            let host_was_late = start.is_complete();
            let elapsed = stop.duration_since(&start)?;
            if !host_was_late {
                return Ok(elapsed.as_secs_f64() * 1e6);
            }
        }
        Err("the host could not queue the launch ahead of the device".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spin_compiles_and_reads_the_clock() {
        for lowering in spin::VARIANTS[0].lowerings() {
            assert!(lowering.cuda().contains("%%clock64"));
            tile_kernel_tests::emulator::check_compiles(lowering, 90, &[]).unwrap();
        }
    }
}
