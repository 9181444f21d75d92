//! Runs parts of a test in processes of their own, with their own driver, environment and cache.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::{env, fs, thread};

use tempfile::TempDir;
use tile_kernel::Error;

use crate::mock;

const STEP: &str = "TILE_KERNEL_TEST_STEP";
const DONE: &str = "the step is done";

/// A test's temporary folder, and the processes that share it.
pub struct Sandbox {
    folder: TempDir,
    mocked: bool,
}

impl Sandbox {
    /// In a process that [`step`](Self::step) started, this runs `body` with the step's name and
    /// exits. So it must come first in its test.
    pub fn mocked(body: impl FnOnce(&str) -> Result<(), Error>) -> Self {
        if let Ok(step) = env::var(STEP) {
            log::set_logger(&Recorder).unwrap();
            log::set_max_level(log::LevelFilter::Debug);
            body(&step).unwrap();
            println!("{DONE}");
            std::process::exit(0);
        }
        Self { folder: tempfile::tempdir().unwrap(), mocked: true }
    }

    /// The same with the machine's own driver.
    pub fn real(body: impl FnOnce(&str) -> Result<(), Error>) -> Self {
        Self { mocked: false, ..Self::mocked(body) }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn cache(&self) -> PathBuf {
        self.path().join("cache")
    }

    /// The cache's files, in order of name.
    pub fn cached(&self) -> Vec<PathBuf> {
        let list =
            |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|e| e.unwrap().path());
        let mut files: Vec<_> = list(self.cache()).flat_map(list).flat_map(list).collect();
        files.sort();
        files
    }

    pub fn step(&self, name: &str) -> Step {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        for (variable, _) in env::vars().filter(|(name, _)| name.starts_with("TILE_KERNEL_")) {
            if variable != "TILE_KERNEL_NVRTC" {
                command.env_remove(variable);
            }
        }
        command.env(STEP, name).env("TILE_KERNEL_CACHE", self.cache());
        if self.mocked {
            let others = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let folders = [mock::folder().to_owned()].into_iter().chain(env::split_paths(&others));
            command.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        }
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Step(command)
    }

    /// A step on a machine that seems to have no NVRTC.
    pub fn step_without_nvrtc(&self, name: &str) -> Step {
        self.step(name).env("TILE_KERNEL_NVRTC", self.path().join("nothing"))
    }
}

pub struct Step(Command);

impl Step {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.0.env_remove(name);
        self
    }

    pub fn start(mut self) -> Running {
        Running(self.0.spawn().unwrap())
    }

    #[track_caller]
    pub fn run(self) -> Log {
        self.start().finish()
    }
}

pub struct Running(Child);

impl Running {
    #[track_caller]
    pub fn finish(self) -> Log {
        let output = self.0.wait_with_output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains(DONE), "{}\n{text}", output.status);
        Log(text)
    }
}

/// What a step printed and logged.
#[derive(Debug)]
pub struct Log(pub String);

impl Log {
    pub fn count(&self, phrase: &str) -> usize {
        self.0.matches(phrase).count()
    }

    pub fn compiles(&self) -> usize {
        self.count("INFO compiled `")
    }

    pub fn searches(&self) -> usize {
        self.count("INFO tuned ")
    }
}

static LOGGED: Mutex<String> = Mutex::new(String::new());

/// What this step has logged so far.
pub fn logged() -> Log {
    Log(LOGGED.lock().unwrap().clone())
}

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let line = format!("{} {}\n", record.level(), record.args());
        eprint!("{line}");
        LOGGED.lock().unwrap().push_str(&line);
    }

    fn flush(&self) {}
}

/// Makes the tests `name::mock` and `name::gpu` of each function, which gets a process to itself.
macro_rules! on_each_driver {
    ($($(#[$attribute:meta])* fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        $(#[$attribute])*
        fn $name $parameters -> $result $body

        mod $name {
            use tile_kernel::Device;
            use $crate::process::Sandbox;

            #[test]
            fn mock() {
                Sandbox::mocked(|_| super::$name(&Device::cuda(0)?)).step("only").run();
            }

            #[test]
            fn gpu() {
                let sandbox = Sandbox::real(|_| super::$name(&Device::cuda(0)?));
                $crate::process::with_gpu(|| drop(sandbox.step("only").run()));
            }
        }
    )*};
}
pub(crate) use on_each_driver;

/// Runs `test` if there is a GPU, and otherwise says that it was skipped.
pub fn with_gpu(test: impl FnOnce()) {
    tile_kernel_tests::devices::on_gpu(|_| {
        test();
        Ok::<(), Error>(())
    });
}
