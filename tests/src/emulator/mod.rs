//! Runs generated CUDA C on the host, and finds the mistakes that a GPU would hide.
//!
//! g++ compiles a kernel with the files of `host/` in place of the compiler's `ptx*.cuh`. Those
//! call the machine in `machine/`, which runs each thread as a fiber and checks each access.

mod cache;
mod machine;
mod nvrtc;
mod toolchain;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use tile_kernel::__private::{EmulatedLaunch, Emulator};

pub use machine::{Kernel, Launch};
pub use nvrtc::{check_compiles, optimised_log};
pub use toolchain::Source;

/// A GPU for [`tile_kernel::__private::emulated_device`].
#[derive(Debug)]
pub struct EmulatedGpu {
    arch: u32,
    seed: AtomicU64,
    uses_nvrtc: bool,
    checks_machine_code: bool,
    first_failure: OnceLock<String>,
}

impl EmulatedGpu {
    /// Each launch takes the next seed, starting from `TILE_KERNEL_EMULATOR_SEED` or 0.
    pub fn new(arch: u32) -> Self {
        let seed = std::env::var("TILE_KERNEL_EMULATOR_SEED")
            .map_or(0, |seed| seed.parse().expect("TILE_KERNEL_EMULATOR_SEED is a number"));
        Self {
            arch,
            seed: AtomicU64::new(seed),
            uses_nvrtc: true,
            checks_machine_code: false,
            first_failure: OnceLock::new(),
        }
    }

    /// Starts that many seeds later.
    pub fn with_seed(self, offset: u64) -> Self {
        self.seed.fetch_add(offset, Ordering::Relaxed);
        self
    }

    /// Whether NVRTC must also compile what runs, as it must by default.
    pub fn with_nvrtc(self, uses_nvrtc: bool) -> Self {
        Self { uses_nvrtc, ..self }
    }

    /// Whether ptxas's code for each `wgmma` is checked too, which takes about a second.
    pub fn with_machine_code_check(self, checks_machine_code: bool) -> Self {
        Self { checks_machine_code, ..self }
    }

    /// Why a launch failed, if one has.
    pub fn first_failure(&self) -> Option<&str> {
        self.first_failure.get().map(String::as_str)
    }

    /// # Safety
    /// As for [`Emulator::launch`].
    unsafe fn run(&self, launch: &EmulatedLaunch<'_>) -> Result<(), String> {
        let lowering = launch.lowering;
        if self.uses_nvrtc {
            check_compiles(lowering, self.arch, &launch.flags)?;
        }
        if self.checks_machine_code {
            nvrtc::check_machine_code(lowering, &launch.flags)?;
        }
        let kernel = Kernel::build(&Source {
            headers: &launch.headers,
            defines: &launch.defines,
            text: lowering.cuda(),
            entry: lowering.entry(),
            arch: self.arch,
        })?;
        let launch = Launch {
            grid: launch.grid,
            in_pairs: launch.in_pairs,
            threads: lowering.threads(),
            shared_bytes: lowering.shared_bytes(),
            parameters: launch.parameters,
            memory: &launch.memory,
            seed: self.seed.fetch_add(1, Ordering::Relaxed),
        };
        // SAFETY: the caller vouches for the parameters and the memory.
        unsafe { kernel.run(&launch) }
    }
}

impl Emulator for EmulatedGpu {
    fn arch(&self) -> u32 {
        self.arch
    }

    fn shared_memory(&self) -> u32 {
        let kibibytes = match self.arch {
            80 | 87 => 163,
            90 | 100 => 227,
            _ => 99,
        };
        kibibytes * 1024
    }

    unsafe fn launch(&self, launch: &EmulatedLaunch<'_>) -> Result<(), String> {
        // SAFETY: the contract is the same.
        unsafe { self.run(launch) }.inspect_err(|failure| {
            self.first_failure.get_or_init(|| failure.clone());
        })
    }
}
