//! Launches one kernel several times, on the CPU device and on another, and compares the bits.

use std::sync::Arc;

use tile_kernel::__private::emulated_device;
use tile_kernel::{Device, Error, ErrorKind, Lowerings};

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
    /// Whether its lowerings depend on the architecture.
    pub has_product: bool,
    /// The oldest architecture that runs it.
    pub min_arch: u32,
    /// Makes the arguments, launches, and records the outputs.
    pub launch: fn(&mut Trial) -> Result<(), Error>,
}

/// What is compared with the CPU device.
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
    /// Those that gave the same bits.
    pub results: usize,
    /// Those that faulted on both.
    pub faults: usize,
}

impl Case {
    /// The error describes the first difference.
    pub fn check(&self, subject: &Subject) -> Result<Agreement, String> {
        let mut agreement = Agreement::default();
        for (number, (storage, is_hopper)) in TRIALS.into_iter().enumerate() {
            let is_hopper = if self.has_product { is_hopper } else { self.seed.is_multiple_of(2) };
            let run = |device: Device| {
                let mut trial = Trial { device, seed: self.seed, number, storage, outputs: vec![] };
                let outcome = (self.launch)(&mut trial).and(trial.device.synchronize());
                outcome.map(|()| trial.outputs)
            };
            let mut defect = None;
            let actual = match subject {
                Subject::Gpu(device) if is_hopper => run(device.clone()),
                Subject::Gpu(device) => run(device.with_lowerings(Lowerings::Portable)),
                Subject::Emulator => {
                    let gpu = EmulatedGpu::new(if is_hopper { 90 } else { self.min_arch });
                    let gpu = gpu.with_seed(self.seed + number as u64);
                    let is_sampled = self.seed.is_multiple_of(NVRTC_PERIOD);
                    let gpu =
                        Arc::new(gpu.with_nvrtc(is_sampled || self.has_product && number == 0));
                    let outcome = run(emulated_device(gpu.clone()));
                    defect = gpu.first_failure().map(str::to_owned);
                    outcome
                }
            };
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
