//! The time from a new process's first call of a kernel to its result.

use std::time::Instant;

use tile_kernel::Device;
use tile_kernel_examples::workloads::{Choice, Judge, Outcome, Solution, Work};

use crate::child::{self, Message, Variable};
use crate::report::{Measured, Row};
use crate::table::Workload;

/// Three processes with an empty cache each, then one that finds the last cache filled.
pub fn measure(id: &str, lowerings: Variable<'_>) -> Outcome<Vec<Row>> {
    let caches = tempfile::tempdir()?;
    let mut rows = Vec::new();
    for (solution, folders) in [("", &["0", "1", "2"][..]), ("disk_cached", &["2"])] {
        let (mut runs, mut last) = (Vec::new(), None);
        for folder in folders {
            let cache = caches.path().join(folder);
            child::run(&[id], &[lowerings, ("TILE_KERNEL_CACHE", cache.as_os_str())], |message| {
                if let Message::Row(row) = message {
                    last = Some(row);
                }
            })?;
            let Row { config, result, .. } = last.take().ok_or("the process gave no result")?;
            match result {
                Measured::Failed { failure } => return Err(failure.into()),
                Measured::Timed { median_us, error, .. } => {
                    runs.push(vec![median_us]);
                    if runs.len() == folders.len() {
                        rows.push(Row::timed(id, solution, &config, &runs, error));
                    }
                }
            }
        }
    }
    Ok(rows)
}

/// The part of one process. The context and the inputs are ready before the clock starts, and
/// like the peers it calls one config.
pub fn first_call(device: &Device, id: &str, workload: Workload) -> Outcome {
    workload(&FirstCall { device, id })
}

struct FirstCall<'a> {
    device: &'a Device,
    id: &'a str,
}

impl Judge for FirstCall<'_> {
    fn device(&self) -> &Device {
        self.device
    }

    fn judge(&self, name: &str, _: Work, solution: &mut dyn Solution) -> Outcome {
        if !name.is_empty() {
            return Ok(());
        }
        let config = Choice::Pinned(solution.configs()?.first().ok_or("no config fits this card")?);
        solution.reset()?;
        self.device.synchronize()?;
        let began = Instant::now();
        solution.run(config)?;
        self.device.synchronize()?;
        let runs = [vec![began.elapsed().as_secs_f64() * 1e6]];
        let row = Row::timed(self.id, name, &config.to_string(), &runs, solution.check()?);
        child::send(&Message::Row(row));
        Ok(())
    }
}
