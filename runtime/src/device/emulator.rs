//! The hook through which tests run generated CUDA C without a GPU.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use super::faults::{LANE_WORDS, STOP_WORDS, Words};
use super::settings::Settings;
use super::{Card, Device, Program, Queue};
use crate::kernel::{Argument, Lowering};
use tile_kernel_compiler::Header;

/// A device whose launches go to an emulator. It tunes only if asked to, so that tests repeat.
pub fn emulated_device(emulator: Arc<dyn Emulator>) -> Device {
    let card = Card::new(
        "emulator".to_owned(),
        emulator.arch(),
        emulator.shared_memory(),
        Words::plain(1),
    );
    let stops = Words::plain(STOP_WORDS);
    let lane = card.ledger.open(stops.address(), Words::plain(LANE_WORDS));
    let queue = Queue::Emulated { card: Arc::new(card), emulator, lane, _stops: stops };
    let settings = Settings { tuning: false, ..Settings::from_environment().unwrap_or_default() };
    Device::new(Arc::new(queue), settings)
}

/// Stands in for a GPU whose memory is the host's.
pub trait Emulator: Send + Sync {
    /// The architecture that it pretends to be, as 80 for `sm_80`.
    fn arch(&self) -> u32;

    /// The most shared memory that a block may have, in bytes.
    fn shared_memory(&self) -> u32;

    /// Runs a launch to its end. An error is a defect in the generated code; the kernel's own
    /// faults go where its first parameter says, as on a GPU.
    ///
    /// # Safety
    /// The parameters must be those that the kernel takes, and their memory must be live.
    unsafe fn launch(&self, launch: &EmulatedLaunch<'_>) -> Result<(), String>;
}

/// What NVRTC and `cuLaunchKernel` would be given.
#[derive(Debug)]
pub struct EmulatedLaunch<'a> {
    /// The kernel's text, entry, threads and shared memory. Its address is unique and fixed.
    pub lowering: &'static Lowering,
    /// The files that go before the text, in order.
    pub headers: Vec<&'static Header>,
    /// Preprocessor definitions, as `TK_FLAG_3=1`.
    pub defines: Vec<String>,
    /// The same, as [`Lowering::compile`] takes them.
    pub flags: Vec<&'static str>,
    /// The number of blocks on each axis.
    pub grid: [u32; 3],
    /// Whether each two neighbours on the first axis are a cluster.
    pub in_pairs: bool,
    /// The address of each parameter.
    pub parameters: &'a [*mut c_void],
    /// The memory arguments that have elements.
    pub memory: Vec<EmulatedMemory>,
}

impl<'a> EmulatedLaunch<'a> {
    pub(crate) fn new(
        &Program { lowering, flags, .. }: &Program,
        grid: [u32; 3],
        in_pairs: bool,
        parameters: &'a [*mut c_void],
        arguments: &[Argument<'_>],
    ) -> Self {
        let memory = arguments.iter().zip(lowering.table.arguments);
        let memory =
            memory.filter(|(argument, _)| argument.has_elements()).map(|(argument, name)| {
                let start = argument.address() as usize;
                let range = start..start + argument.span_bytes();
                EmulatedMemory { name, range, writable: argument.writable }
            });
        Self {
            lowering,
            headers: lowering.header_files().collect(),
            defines: flags.defines(lowering.table).collect(),
            flags: flags.names(lowering.table),
            grid,
            in_pairs,
            parameters,
            memory: memory.collect(),
        }
    }
}

/// The bytes from an argument's first element to the end of its last.
#[derive(Debug)]
pub struct EmulatedMemory {
    /// The argument's name.
    pub name: &'static str,
    /// Its addresses.
    pub range: Range<usize>,
    /// Whether the kernel may write to it.
    pub writable: bool,
}
