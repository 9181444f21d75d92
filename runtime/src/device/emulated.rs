//! A device for an [`Emulator`].

use std::ffi::c_void;
use std::sync::Arc;

use super::Device;
use super::settings::Settings;
use crate::kernel::Argument;
use crate::queue::{EmulatedLaunch, EmulatedMemory, Emulator, Program, Queue};

/// A device whose launches go to an emulator. It tunes only if asked to, so that tests repeat.
pub fn emulated_device(emulator: Arc<dyn Emulator>) -> Device {
    let settings = Settings { tuning: false, ..Settings::from_environment().unwrap_or_default() };
    Device::new(Queue::emulated(emulator), settings)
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
