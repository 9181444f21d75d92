//! The rows, on the terminal and in the JSON that `peers.py` also writes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tile_kernel::Device;
use tile_kernel_examples::workloads::{Outcome, Work};

#[derive(Debug, Serialize, Deserialize)]
pub struct Machine {
    date: String,
    card: String,
    capability: Option<u32>,
    multiprocessors: usize,
    tile_kernel: String,
}

impl Machine {
    pub fn of(device: &Device) -> Self {
        Self {
            date: humantime::format_rfc3339(SystemTime::now()).to_string()[..10].to_owned(),
            card: device.name().to_owned(),
            capability: device.arch(),
            multiprocessors: device.multiprocessors(),
            tile_kernel: env!("CARGO_PKG_VERSION").to_owned(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub peer: String,
    pub config: String,
    #[serde(flatten)]
    pub result: Measured,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Measured {
    Failed {
        failure: String,
    },
    Timed {
        median_us: f64,
        runs_us: Vec<f64>,
        error: f64,
        #[serde(flatten)]
        throughput: Option<Throughput>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Throughput {
    rate: f64,
    unit: String,
    tried_us: BTreeMap<String, f64>,
}

impl Row {
    /// `solution` is appended to the peer's name, unless it is empty.
    fn new(id: &str, solution: &str, config: &str, result: Measured) -> Self {
        let peer = format!("tile_kernel_{solution}").trim_end_matches('_').to_owned();
        Self { id: id.to_owned(), peer, config: config.to_owned(), result }
    }

    pub fn failed(id: &str, solution: &str, config: &str, error: &dyn Display) -> Self {
        Self::new(id, solution, config, Measured::Failed { failure: error.to_string() })
    }

    /// Each run is a list of samples in microseconds.
    pub fn timed(id: &str, solution: &str, config: &str, runs: &[Vec<f64>], error: f64) -> Self {
        let result = Measured::Timed {
            median_us: rounded(median(&runs.concat())),
            runs_us: runs.iter().map(|run| rounded(median(run))).collect(),
            error: format!("{error:.2e}").parse().unwrap_or(error),
            throughput: None,
        };
        Self::new(id, solution, config, result)
    }

    pub fn with_rate(mut self, work: Work, tried: impl Iterator<Item = (String, f64)>) -> Self {
        if let Measured::Timed { median_us, throughput, .. } = &mut self.result {
            let (rate, unit) = match work {
                Work::Bytes(bytes) => (bytes as f64 / *median_us / 1e3, "GB/s"),
                Work::Operations(count) => (count as f64 / *median_us / 1e6, "TFLOP/s"),
            };
            let tried_us = tried.map(|(config, us)| (config, rounded(us))).collect();
            *throughput = Some(Throughput { rate: rounded(rate), unit: unit.to_owned(), tried_us });
        }
        self
    }
}

impl Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<36} {:<23} ", self.id, self.peer)?;
        match &self.result {
            Measured::Failed { failure } => write!(f, "FAILED {}: {failure}", self.config),
            Measured::Timed { median_us, runs_us, error, throughput } => {
                let rate = throughput.as_ref().map(|t| format!("{:7.1} {}", t.rate, t.unit));
                let [least, most] =
                    [f64::min, f64::max].map(|pick| runs_us.iter().copied().fold(f64::NAN, pick));
                let (rate, spread) = (rate.unwrap_or_default(), (most / least - 1.0) * 100.0);
                write!(f, "{median_us:10.2} us {rate:<15} spread {spread:4.1}% err {error:<5.0e}")?;
                write!(f, " {}", self.config)
            }
        }
    }
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// Rewrites its file after every row, so that an interrupted run loses none.
#[derive(Serialize)]
pub struct Report {
    machine: Option<Machine>,
    rows: Vec<Row>,
    #[serde(skip)]
    path: Option<PathBuf>,
    /// Goes after each peer's name.
    #[serde(skip)]
    suffix: &'static str,
}

impl Report {
    /// Fails now, rather than after the work, if there is no folder for `path`.
    pub fn new(path: Option<PathBuf>, suffix: &'static str) -> Outcome<Self> {
        let folder = path.as_ref().and_then(|path| path.parent());
        if let Some(folder) = folder.filter(|f| !f.as_os_str().is_empty() && !f.is_dir()) {
            return Err(format!("there is no folder {}; create it first", folder.display()).into());
        }
        Ok(Self { machine: None, rows: Vec::new(), path, suffix })
    }

    pub fn has_machine(&self) -> bool {
        self.machine.is_some()
    }

    pub fn describe(&mut self, machine: Machine) {
        if !self.has_machine() {
            println!("{}, {} multiprocessors", machine.card, machine.multiprocessors);
            self.machine = Some(machine);
        }
    }

    pub fn add(&mut self, mut row: Row) {
        row.peer += self.suffix;
        println!("{row}");
        self.rows.push(row);
        // `finish` tries again, and reports.
        let _ = self.save();
    }

    /// Fails if any row has.
    pub fn finish(self) -> Outcome {
        self.save()?;
        match self.rows.iter().filter(|row| matches!(row.result, Measured::Failed { .. })).count() {
            0 => Ok(()),
            failures => Err(format!("{failures} of {} rows failed", self.rows.len()).into()),
        }
    }

    fn save(&self) -> Outcome {
        let Some(path) = &self.path else { return Ok(()) };
        let text = serde_json::to_string_pretty(self)? + "\n";
        Ok(std::fs::write(path, text)
            .map_err(|e| format!("cannot write {}: {e}", path.display()))?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn rows_have_the_peers_shape_and_survive_the_pipe() {
        let runs = [vec![1.0, 2.0, 9.0], vec![3.0, 4.0, 5.0]];
        let timed = || Row::timed("x", "", "B=1", &runs, 1.234e-5);
        let plain = json!({"id": "x", "peer": "tile_kernel", "config": "B=1", "median_us": 3.5,
            "runs_us": [2.0, 4.0], "error": 1.23e-5});
        let mut rated = plain.clone();
        (rated["rate"], rated["unit"]) = (json!(2.0), json!("GB/s"));
        rated["tried_us"] = json!({"B=1": 3.0});
        let failed = json!({"id": "x", "peer": "tile_kernel_y", "config": "", "failure": "no"});
        for (row, expected) in [
            (timed(), plain),
            (timed().with_rate(Work::Bytes(7000), [("B=1".to_owned(), 3.0)].into_iter()), rated),
            (Row::failed("x", "y", "", &"no"), failed),
        ] {
            let received: Row = from_value(to_value(row).unwrap()).unwrap();
            assert_eq!(to_value(received).unwrap(), expected);
        }
    }
}
