//! Launches one kernel several times, on the CPU device and on another, and compares the bits.

use std::sync::Arc;

use tile_kernel::__private::emulated_device;
use tile_kernel::{Device, Error, ErrorKind, Lowerings};

use super::fast_math;
use super::generator::is_pipelined;
use super::trial::{Output, Storage, Trial};
use crate::emulator::EmulatedGpu;

/// Each launch's storage, and whether a kernel with a product may take a lowering for Hopper.
const TRIALS: [(Storage, bool); 7] = [
    (Storage::Whole, true),
    (Storage::Ragged, true),
    (Storage::Whole, false),
    (Storage::Ragged, false),
    (Storage::Odd, false),
    (Storage::Odd, false),
    (Storage::Mixed, false),
];

/// The same for a kernel that is only loops. Launches with the same lowering cost little, and differ in
/// their programs and rounds.
const PIPELINED_TRIALS: [(Storage, bool); 7] = [
    (Storage::Whole, true),
    (Storage::Ragged, true),
    (Storage::Whole, true),
    (Storage::Ragged, true),
    (Storage::Ragged, true),
    (Storage::Ragged, false),
    (Storage::Odd, true),
];

/// When emulated, one kernel in this many is also compiled by NVRTC. So is the first lowering of
/// every product, where ptxas has rules of its own.
const NVRTC_PERIOD: u64 = 7;

/// A generated kernel that has been compiled.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The kernel's name.
    pub name: &'static str,
    /// Decides its arguments.
    pub seed: u64,
    /// What it runs.
    pub kernels: Kernels,
}

/// The kernels of a case.
#[derive(Clone, Copy, Debug)]
pub enum Kernels {
    /// One, which must give the CPU device's bits.
    One {
        /// Whether its lowerings depend on the architecture.
        has_product: bool,
        /// The oldest architecture that runs it.
        min_arch: u32,
        /// Makes the arguments, launches, and records the outputs.
        launch: fn(&mut Trial) -> Result<(), Error>,
    },
    /// One body without `fast_math` and with it.
    ExactAndFast([fast_math::Launch; 2]),
}

/// The device under test.
#[derive(Debug)]
pub enum Subject {
    /// The emulator, as `sm_90` and as the kernel's oldest architecture.
    Emulator,
    /// A GPU, with all its lowerings and with the portable ones.
    Gpu(Device),
}

/// The launches on which two devices agreed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    /// Those that gave the same bits, or with `fast_math` kept its bounds.
    pub results: usize,
    /// Those that faulted on both.
    pub faults: usize,
}

impl Subject {
    /// Gives what `work` does on the device, and the first defect that the emulator saw meanwhile.
    fn run<T>(
        &self,
        is_hopper: bool,
        emulator: impl FnOnce() -> EmulatedGpu,
        work: impl FnOnce(Device) -> T,
    ) -> (T, Option<String>) {
        match self {
            Self::Gpu(device) if is_hopper => (work(device.clone()), None),
            Self::Gpu(device) => (work(device.with_lowerings(Lowerings::Portable)), None),
            Self::Emulator => {
                let gpu = Arc::new(emulator());
                (work(emulated_device(gpu.clone())), gpu.first_failure().map(str::to_owned))
            }
        }
    }
}

impl Case {
    /// The error describes the first difference.
    pub fn check(&self, subject: &Subject) -> Result<Agreement, String> {
        match self.kernels {
            Kernels::One { has_product, min_arch, launch } => {
                self.compare_bits(subject, has_product, min_arch, launch)
            }
            Kernels::ExactAndFast(kernels) => {
                let is_hopper = self.seed.is_multiple_of(2);
                let emulator = || {
                    let gpu = EmulatedGpu::new(if is_hopper { 90 } else { 80 });
                    gpu.with_seed(self.seed).with_nvrtc(self.is_sampled())
                };
                let check = |device| fast_math::check(&device, self.seed, kernels);
                let (results, defect) = subject.run(is_hopper, emulator, check);
                defect.map_or(results, Err).map(|results| Agreement { results, faults: 0 })
            }
        }
    }

    fn is_sampled(&self) -> bool {
        self.seed.is_multiple_of(NVRTC_PERIOD)
    }

    fn compare_bits(
        &self,
        subject: &Subject,
        has_product: bool,
        min_arch: u32,
        launch: fn(&mut Trial) -> Result<(), Error>,
    ) -> Result<Agreement, String> {
        let mut agreement = Agreement::default();
        let trials = if is_pipelined(self.seed) { PIPELINED_TRIALS } else { TRIALS };
        for (number, (storage, is_hopper)) in trials.into_iter().enumerate() {
            let is_hopper = if has_product { is_hopper } else { self.seed.is_multiple_of(2) };
            let run = |device: Device| {
                let device = if number == 0 { device } else { device.with_two_resident_blocks() };
                let mut trial = Trial { device, seed: self.seed, number, storage, outputs: vec![] };
                let outcome = launch(&mut trial).and(trial.device.synchronize());
                outcome.map(|()| trial.outputs)
            };
            let has_nvrtc = self.is_sampled() || has_product && number == 0;
            let emulator = || {
                let gpu = EmulatedGpu::new(if is_hopper { 90 } else { min_arch });
                let gpu = gpu.with_seed(self.seed + number as u64);
                gpu.with_nvrtc(has_nvrtc).with_machine_code_check(has_nvrtc)
            };
            let (actual, defect) = subject.run(is_hopper, emulator, run);
            let difference = defect.or_else(|| match (run(Device::cpu()), actual) {
                (Ok(expected), Ok(actual)) => {
                    agreement.results += 1;
                    expected.iter().zip(&actual).find_map(first_difference)
                }
                // Programs run in any order, so any of several faults may be the one reported.
                (Err(expected), Err(actual)) if is_fault(&expected) && is_fault(&actual) => {
                    agreement.faults += 1;
                    None
                }
                (expected, actual) => {
                    let [expected, actual] = [expected, actual]
                        .map(|outcome| outcome.map_or_else(|e| e.to_string(), |_| "ran".into()));
                    Some(format!("on the CPU device: {expected}\nbut here: {actual}"))
                }
            });
            if let Some(difference) = difference {
                let lowerings = if is_hopper { "all" } else { "portable" };
                return Err(format!("launch {number} ({storage:?}, {lowerings}): {difference}"));
            }
        }
        Ok(agreement)
    }
}

fn is_fault(error: &Error) -> bool {
    use ErrorKind::{Assertion, DivisionByZero, OutOfBounds};
    matches!(error.kind(), Assertion | DivisionByZero | OutOfBounds)
}

fn first_difference((expected, actual): (&Output, &Output)) -> Option<String> {
    if expected.words == actual.words {
        return None;
    }
    let mut wrong = (0..expected.words.len()).filter(|&i| expected.words[i] != actual.words[i]);
    let first = wrong.next()?;
    Some(format!(
        "{} differs in {} elements; element {first} of its buffer is {}, and {} on the CPU device",
        expected.description,
        wrong.count() + 1,
        (actual.show)(actual.words[first]),
        (expected.show)(expected.words[first]),
    ))
}
