//! The Rust half of the harness. `run.py` writes a problem into a folder, runs a family's binary
//! as `BINARY FOLDER check|compile|time [--report]`, and judges the results that it leaves there.
//!
//! ```ignore
//! fn main() -> harness::Result {
//!     harness::main(|problem| {
//!         let (x, mut out) = (problem.load("x")?, problem.load("out")?);
//!         problem.run(|launcher| {
//!             launcher.launch(double(x.view(), out.view_mut()), |meta| (x.dim(0) / meta.BM,))
//!         })?;
//!         problem.save(&out)
//!     })
//! }
//! ```

use std::cell::Cell;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{any, env, fs, thread};

use tile_kernel::{Buffer, Device, Element, Error, Graph, Grid, Kernel, Launch, View, ViewMut};

/// A result that takes any error.
pub type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[derive(Clone, Copy)]
enum Mode {
    /// Runs every config in turn, and saves each one's results.
    Check,
    /// Fills the disk cache and runs nothing. It does not tune, since the GPU is still shared.
    Compile,
    /// Tunes, saves the results of the tuner's choice, and times it.
    Time { report: bool },
}

/// Runs a family's `solve`, which loads its arrays, calls [`Problem::run`] and saves its outputs.
pub fn main(solve: impl Fn(&Problem) -> Result) -> Result {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (folder, mode) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [folder, "check"] => (PathBuf::from(folder), Mode::Check),
        [folder, "compile"] => (folder.into(), Mode::Compile),
        [folder, "time"] => (folder.into(), Mode::Time { report: false }),
        [folder, "time", "--report"] => (folder.into(), Mode::Time { report: true }),
        _ => return Err("usage: BINARY FOLDER check|compile|time [--report]".into()),
    };
    if let Mode::Time { report: true } = mode {
        log::set_logger(&PrintLog).map_err(|error| error.to_string())?;
        log::set_max_level(log::LevelFilter::Info);
    }
    let mut problem = Problem {
        manifest: fs::read_to_string(folder.join("manifest"))?,
        folder,
        mode,
        device: Device::auto()?,
        config: 0,
        configs: Cell::new(1),
        graph: Cell::new(None),
    };
    while problem.config < problem.configs.get() {
        solve(&problem)?;
        problem.config += 1;
    }
    if let Some(graph) = problem.graph.take() {
        fs::write(problem.folder.join("median_us"), problem.median_us(&graph)?.to_string())?;
    }
    Ok(())
}

/// Shows each tuning, those inside the library's functions too.
struct PrintLog;

impl log::Log for PrintLog {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        println!("{}", record.args());
    }

    fn flush(&self) {}
}

/// One problem of `peers/<family>.py`, at one size.
pub struct Problem {
    folder: PathBuf,
    /// Lines of a name and a value. An array's value is its element type and its shape.
    manifest: String,
    mode: Mode,
    device: Device,
    /// Which of the `configs` is being checked. The other modes have one, the tuner's.
    config: usize,
    configs: Cell<usize>,
    /// What is to be timed, once the outputs are saved.
    graph: Cell<Option<Graph>>,
}

impl Problem {
    /// The problem's key in `PROBLEMS`.
    pub fn id(&self) -> Result<&str> {
        self.entry("problem.id")
    }

    /// The device that holds the arrays.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// One of the problem's `scalars`.
    pub fn scalar<T: FromStr>(&self, name: &str) -> Result<T> {
        let text = self.entry(name)?;
        text.parse().map_err(|_| format!("`{name}` is {text}: no {}", type_name::<T>()).into())
    }

    /// One of the problem's `inputs`, or one of its `outputs`, poisoned.
    pub fn load<T: Element, const RANK: usize>(&self, name: &str) -> Result<Array<T, RANK>> {
        let entry = self.entry(name)?;
        let mut words = entry.split(' ');
        let element = words.next();
        let shape = words.map(str::parse).collect::<Result<Vec<usize>, _>>()?;
        if element != Some(type_name::<T>()) || shape.len() != RANK {
            return Err(
                format!("`{name}` is {entry}: no {} of rank {RANK}", type_name::<T>()).into()
            );
        }
        let buffer = self.device.upload(&self.values(name)?)?;
        Ok(Array { name: name.into(), shape: shape[..].try_into()?, buffer })
    }

    /// The elements of one of the problem's `inputs`, on the host.
    pub fn values<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let bytes = fs::read(self.folder.join(format!("{name}.bin")))?;
        Ok(bytes.chunks_exact(size_of::<T>()).map(from_bytes).collect())
    }

    /// Zeroed memory for what one kernel hands to the next.
    pub fn scratch<T: Element, const RANK: usize>(
        &self,
        shape: [usize; RANK],
    ) -> Result<Array<T, RANK>> {
        let buffer = self.device.zeros(shape.iter().product())?;
        Ok(Array { name: "scratch".into(), shape, buffer })
    }

    /// Runs `work` once. All that it gives to the launcher and its device is timed together.
    pub fn run(&self, mut work: impl FnMut(&Launcher) -> Result<(), Error>) -> Result {
        let device = match self.mode {
            Mode::Check => self.device.with_candidate(self.config),
            Mode::Compile => self.device.with_tuning(false),
            Mode::Time { .. } => self.device.clone(),
        };
        work(&Launcher { device: &device, mode: self.mode, configs: &self.configs })?;
        device.synchronize()?;
        if let Mode::Time { .. } = self.mode {
            let (mode, repeats) = (Mode::Time { report: false }, self.scalar("timing.repeats")?);
            self.graph.set(Some(device.capture(|device| {
                (0..repeats).try_for_each(|_: usize| {
                    work(&Launcher { device, mode, configs: &self.configs })
                })
            })?));
        }
        Ok(())
    }

    /// Hands an output back to be checked.
    pub fn save<T: Element, const RANK: usize>(&self, output: &Array<T, RANK>) -> Result {
        if let Mode::Compile = self.mode {
            return Ok(());
        }
        let values = output.buffer.to_vec()?;
        let mut bytes = vec![0; size_of_val(&values[..])];
        for (place, value) in bytes.chunks_exact_mut(size_of::<T>()).zip(values) {
            place.copy_from_slice(&to_bits(value).to_le_bytes()[..size_of::<T>()]);
        }
        let folder = self.folder.join(format!("results/{}", self.config));
        fs::create_dir_all(&folder)?;
        Ok(fs::write(folder.join(format!("{}.bin", output.name)), bytes)?)
    }

    fn entry(&self, name: &str) -> Result<&str> {
        let value =
            self.manifest.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.ok_or_else(|| format!("the problem has no `{name}`").into())
    }

    /// The same steps as `median_us` in `run.py`, which explains them.
    fn median_us(&self, graph: &Graph) -> Result<f64> {
        let repeats: f64 = self.scalar("timing.repeats")?;
        thread::sleep(Duration::from_secs_f64(self.scalar("timing.rest_s")?));
        let mut samples = Vec::new();
        for _ in 0..self.scalar::<usize>("timing.samples")? {
            graph.launch()?;
            let start = self.device.record_event()?;
            graph.launch()?;
            let stop = self.device.record_event()?;
            self.device.synchronize()?;
            samples.push(stop.duration_since(&start)?.as_secs_f64() * 1e6 / repeats);
            thread::sleep(Duration::from_secs_f64(self.scalar("timing.pause_s")?));
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[samples.len() / 2])
    }
}

/// Launches kernels for [`Problem::run`].
pub struct Launcher<'a> {
    device: &'a Device,
    mode: Mode,
    configs: &'a Cell<usize>,
}

impl Launcher<'_> {
    /// For the work that is no single kernel: `clear`, `copy` and the library's functions.
    pub fn device(&self) -> &Device {
        self.device
    }

    /// `call.launch_with(device, grid)`, as a user launches.
    pub fn launch<K: Kernel, const N: usize, G: Grid>(
        &self,
        call: Launch<'_, K, N>,
        grid: impl Fn(&K) -> G,
    ) -> Result<(), Error> {
        match self.mode {
            Mode::Check => self.configs.set(self.configs.get().max(call.candidates()?.len())),
            Mode::Compile => {
                return (0..call.candidates()?.len()).try_for_each(|config| {
                    call.report(&self.device.with_candidate(config)).map(drop)
                });
            }
            Mode::Time { report: true } => {
                call.tune(self.device, &grid)?;
                println!("{}", call.report(self.device)?);
            }
            Mode::Time { report: false } => {}
        }
        call.launch_with(self.device, grid)
    }
}

/// A contiguous buffer that knows its shape.
pub struct Array<T, const RANK: usize> {
    name: String,
    shape: [usize; RANK],
    buffer: Buffer<T>,
}

impl<T: Element, const RANK: usize> Array<T, RANK> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// The length of one axis.
    pub fn dim(&self, axis: usize) -> usize {
        self.shape[axis]
    }

    /// The whole array, for a kernel to read.
    pub fn view(&self) -> View<'_, T, RANK> {
        self.buffer.view(self.shape).expect("the shape covers the buffer")
    }

    /// The whole array, for a kernel to write.
    pub fn view_mut(&mut self) -> ViewMut<'_, T, RANK> {
        self.buffer.view_mut(self.shape).expect("the shape covers the buffer")
    }
}

fn from_bytes<T: Element>(bytes: &[u8]) -> T {
    let mut word = [0; 8];
    word[..size_of::<T>()].copy_from_slice(bytes);
    let bits = u64::from_le_bytes(word);
    match size_of::<T>() {
        1 => (bits as u8).bit_cast(),
        2 => (bits as u16).bit_cast(),
        4 => (bits as u32).bit_cast(),
        _ => bits.bit_cast(),
    }
}

fn to_bits<T: Element>(value: T) -> u64 {
    match size_of::<T>() {
        1 => value.bit_cast::<u8>().into(),
        2 => value.bit_cast::<u16>().into(),
        4 => value.bit_cast::<u32>().into(),
        _ => value.bit_cast(),
    }
}

/// A type's name without its module.
fn type_name<T>() -> &'static str {
    let path = any::type_name::<T>();
    path.rsplit_once("::").map_or(path, |(_, name)| name)
}
