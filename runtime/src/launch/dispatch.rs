//! The calling convention: a launch's parameters, and the blocks that cover its logical grid.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::cuda::Gpu;
use crate::device::{EmulatedLaunch, FaultWord, Program, Queue};
use crate::error::{Result, fail};
use crate::kernel::Argument;

/// [`Header`], and the most arguments that the macro accepts.
const MAX_PARAMETERS: usize = 1 + 256;
/// CUDA's limit on a grid's second and third axes.
const MAX_BLOCKS: u32 = 65_535;

/// `tk::Launch`, every kernel's first parameter.
#[repr(C)]
struct Header {
    fault: u64,
    kernel: u32,
    programs: [u32; 3],
    first: [u32; 2],
}

/// A loaded kernel with its grid.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch {
    pub(super) program: Program,
    pub(super) programs: [u32; 3],
    pub(super) fault_word: FaultWord,
}

impl Dispatch {
    /// # Safety
    /// As for [`Work::run`](crate::device::Work::run), and the arguments must meet the lowering's needs.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        queue: &Queue,
        gpu: Option<&Gpu>,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let Self { program, programs, fault_word } = self;
        let fault = queue.fault_address(*fault_word);
        for (first, blocks) in parts(*programs) {
            let header = Header { fault, kernel: program.id, programs: *programs, first };
            let mut room = [const { MaybeUninit::uninit() }; MAX_PARAMETERS];
            let parameters = pack(&mut room, &header, arguments);
            match (program.function, gpu, queue) {
                // SAFETY: the caller's promise, and `pack` follows the calling convention.
                (Some(function), Some(gpu), _) => unsafe {
                    function.launch(gpu, program.lowering, blocks, parameters)?;
                },
                (_, _, Queue::Emulated { emulator, .. }) => {
                    let launch = EmulatedLaunch::new(program, blocks, parameters, arguments, fault);
                    // SAFETY: as above.
                    if let Err(defect) = unsafe { emulator.launch(&launch) } {
                        fail!(Driver, "the emulator stopped {:?}: {defect}", program.lowering);
                    }
                }
                _ => fail!(WrongDevice, "{:?} was not loaded for {queue}", program.lowering),
            }
        }
        Ok(())
    }
}

/// The launches that cover a grid: where each starts on the last two axes, and its blocks.
#[inline]
fn parts([x, y, z]: [u32; 3]) -> impl Iterator<Item = ([u32; 2], [u32; 3])> {
    let pieces = |count: u32| {
        let starts = (0..count.div_ceil(MAX_BLOCKS)).map(|piece| piece * MAX_BLOCKS);
        starts.map(move |start| (start, MAX_BLOCKS.min(count - start)))
    };
    pieces(z).flat_map(move |(first_z, z)| {
        pieces(y).map(move |(first_y, y)| ([first_y, first_z], [x, y, z]))
    })
}

/// The address of each parameter. An argument holds its own in the kernel's layout.
#[inline]
fn pack<'a>(
    room: &'a mut [MaybeUninit<*mut c_void>],
    header: &'a Header,
    arguments: &'a [Argument<'_>],
) -> &'a [*mut c_void] {
    room[0].write(std::ptr::from_ref(header).cast_mut().cast());
    let mut count = 1;
    for parameter in arguments.iter().filter_map(Argument::parameter) {
        room[count].write(parameter);
        count += 1;
    }
    // SAFETY: that many were just written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) }
}
