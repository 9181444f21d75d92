//! Checks and times every config of a solution, and the tuner's choice, then measures the fastest twice.

use std::cell::RefCell;

use tile_kernel::Device;
use tile_kernel_examples::workloads::{Choice, Judge, Outcome, Solution, Work};

use crate::child::{Message, send};
use crate::report::{Row, median};
use crate::table::Workload;
use crate::timer::{BRIEF, FULL, Timer};

pub fn measure(device: &Device, id: &str, workload: Workload) -> Outcome {
    workload(&Throughput { device, id, timer: RefCell::new(Timer::new(device)?) })
}

struct Throughput<'a> {
    device: &'a Device,
    id: &'a str,
    timer: RefCell<Timer>,
}

impl Judge for Throughput<'_> {
    fn device(&self) -> &Device {
        self.device
    }

    fn judge(&self, name: &str, work: Work, solution: &mut dyn Solution) -> Outcome {
        let mut timer = self.timer.borrow_mut();
        let mut tried: Vec<(Choice, f64)> = Vec::new();
        // The tuner goes first, since it compiles every config at once.
        let pinned = solution.configs()?.into_iter().map(Choice::Pinned);
        for config in [Choice::Tuned].into_iter().chain(pinned) {
            let checked = solution.run_checked(config);
            match checked.and_then(|_| timer.measure(BRIEF, || solution.run(config))) {
                Ok(samples) => tried.push((config, median(&samples))),
                Err(e) => send(&Message::Row(Row::failed(self.id, name, &config.to_string(), &e))),
            }
        }
        let Some(&(best, _)) = tried.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else {
            send(&Message::Row(Row::failed(self.id, name, "", &"no config gave a result")));
            return Ok(());
        };
        solution.reset()?;
        let mut measure = || timer.measure(FULL, || solution.run(best));
        let runs = [measure()?, measure()?];
        let error =
            if solution.is_in_place() { solution.run_checked(best) } else { solution.check() };
        let row = Row::timed(self.id, name, &best.to_string(), &runs, error?);
        let tried = tried.iter().map(|(config, us)| (config.to_string(), *us));
        send(&Message::Row(row.with_rate(work, tried)));
        Ok(())
    }
}
