//! The calling convention: a launch's parameters, and the blocks that cover its logical grid.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::cuda::{EncodedMap, Gpu};
use crate::error::{Result, fail};
use crate::kernel::{Argument, Mapping};
use crate::queue::{Alternative, EmulatedLaunch, Program, Queue, Ticket};
use crate::table::Lowering;
use tile_kernel_compiler::output::MAX_TENSOR_MAPS;

/// [`Header`], the most arguments that the macro accepts, and [`Maps`].
const MAX_PARAMETERS: usize = 1 + 256 + MAX_TENSOR_MAPS + 1;
const FEW_PARAMETERS: usize = 24;
/// CUDA's limit on a grid's second and third axes.
const MAX_BLOCKS: u32 = 65_535;
/// A queue counts programs in 32 bits.
const MAX_QUEUED: u32 = 1 << 31;

/// `tk::Launch`, every kernel's first parameter.
#[repr(C)]
struct Header {
    ticket: Ticket,
    kernel: u32,
    programs: [u32; 3],
    first: [u32; 2],
    ping_pongs: u32,
    prefetches: u32,
}

/// A loaded kernel with its grid.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch {
    pub(crate) program: Program,
    pub(crate) programs: [u32; 3],
    pub(crate) alternative: Option<Alternative>,
}

impl Dispatch {
    /// # Safety
    /// As for [`Work::run`](crate::device::Work::run), and the arguments must meet the lowering's needs.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        queue: &Queue,
        gpu: Option<&Gpu>,
        ticket: Ticket,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let Self { program, programs, .. } = self;
        let code = program.lowering.code;
        let is_plain =
            code.tensor_maps.is_empty() && program.most_blocks.is_none() && !code.can_prefetch;
        let fits = programs[1].max(programs[2]) <= MAX_BLOCKS && arguments.len() < FEW_PARAMETERS;
        let (Some(function), Some(gpu), true) = (program.function, gpu, is_plain && fits) else {
            // SAFETY: the caller's promise.
            return unsafe { self.run_in_general(queue, gpu, ticket, arguments) };
        };
        let header = Header {
            ticket,
            kernel: program.id,
            programs: *programs,
            first: [0; 2],
            ping_pongs: 0,
            prefetches: 0,
        };
        let mut room = [const { MaybeUninit::uninit() }; FEW_PARAMETERS];
        let parameters = pack(&mut room, &header, arguments, None);
        // SAFETY: the caller's promise, and `pack` follows the calling convention.
        unsafe { function.launch(gpu, code, *programs, false, parameters) }
    }

    /// Kept apart, since the driver leaves the caches cold and every line on the usual path counts.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_in_general(
        &self,
        queue: &Queue,
        gpu: Option<&Gpu>,
        ticket: Ticket,
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let Self { program, programs, alternative } = self;
        let mut maps = None;
        if !program.lowering.code.tensor_maps.is_empty() {
            let l2_bytes = queue.card().map_or(0, |card| card.l2_bytes);
            maps = Some(Maps::encode(program.lowering, gpu, l2_bytes, arguments)?);
        }
        let shares = program.lowering.code.can_pair
            && match alternative {
                Some(Alternative::Multicast) => true,
                Some(Alternative::NoMulticast) => false,
                _ => multicasts(program.lowering, arguments),
            };
        let ping_pongs = u32::from(*alternative != Some(Alternative::NoPingPong));
        let count = programs.iter().fold(1u32, |count, &side| count.saturating_mul(side));
        let prefetches = u32::from(match alternative {
            Some(Alternative::Prefetch) => true,
            Some(Alternative::NoPrefetch) => false,
            // So few programs cannot keep memory busy.
            _ => queue.card().is_some_and(|card| count <= card.multiprocessors),
        });
        for_each_part(*programs, program.most_blocks, |first, [x, y, z]| {
            let in_pairs = shares && x > 1;
            let blocks = [if in_pairs { x.next_multiple_of(2) } else { x }, y, z];
            // Blocks in pairs must run neighbouring programs.
            let is_queued = !in_pairs && (x.saturating_add(1)..MAX_QUEUED).contains(&count);
            let ticket = if is_queued { ticket } else { ticket.without_queue() };
            let header = Header {
                ticket,
                kernel: program.id,
                programs: *programs,
                first,
                ping_pongs,
                prefetches,
            };
            let mut room = [const { MaybeUninit::uninit() }; MAX_PARAMETERS];
            let parameters = pack(&mut room, &header, arguments, maps.as_ref());
            match (program.function, gpu, queue) {
                // SAFETY: the caller's promise, and `pack` follows the calling convention.
                (Some(function), Some(gpu), _) => unsafe {
                    function.launch(gpu, program.lowering.code, blocks, in_pairs, parameters)?;
                },
                (_, _, Queue::Emulated { emulator, .. }) => {
                    let launch =
                        EmulatedLaunch::new(program, blocks, in_pairs, parameters, arguments);
                    // SAFETY: as above.
                    if let Err(defect) = unsafe { emulator.launch(&launch) } {
                        fail!(Driver, "the emulator stopped {:?}: {defect}", program.lowering);
                    }
                }
                _ => fail!(WrongDevice, "{:?} was not loaded for {queue}", program.lowering),
            }
            Ok(())
        })
    }
}

/// A launch's last parameters, if its lowering has tensor maps.
struct Maps {
    encoded: [EncodedMap; MAX_TENSOR_MAPS],
    count: usize,
    /// Bit `n` says that map `n` was made, and bit `16 + n` that its tensor is larger than L2.
    made: u32,
}

impl Maps {
    fn encode(
        lowering: &Lowering,
        gpu: Option<&Gpu>,
        l2_bytes: usize,
        arguments: &[Argument<'_>],
    ) -> Result<Self> {
        let encoded = [EncodedMap::ABSENT; MAX_TENSOR_MAPS];
        let mut maps = Self { encoded, count: lowering.code.tensor_maps.len(), made: 0 };
        let on_gpu = gpu.map(Gpu::handle).transpose()?.is_some();
        for (position, map) in lowering.code.tensor_maps.iter().enumerate() {
            // The lowering would not have been chosen if a map for loads could not be made.
            if let Ok(Some(geometry)) = map.over(arguments) {
                maps.encoded[position] = if on_gpu {
                    EncodedMap::new(&geometry)?
                } else {
                    EncodedMap::emulated(&geometry)
                };
                let argument = &arguments[map.argument];
                let bytes = argument
                    .dims()
                    .iter()
                    .fold(argument.element_bytes(), |bytes, &dim| bytes.saturating_mul(dim));
                maps.made |= (1 | u32::from(bytes > l2_bytes as u64) << 16) << position;
            }
        }
        Ok(maps)
    }
}

/// Whether blocks share loads unless the tuner says otherwise: only if a load is slow, since agreeing
/// on each takes time too.
pub(crate) fn multicasts(lowering: &Lowering, arguments: &[Argument<'_>]) -> bool {
    let mut loads = lowering.code.tensor_maps.iter().filter(|map| map.purpose.is_needed());
    loads.any(|map| matches!(map.over(arguments), Ok(Some(geometry)) if geometry.straddles_lines()))
}

/// Covers a grid with launches, each given where it starts on the last two axes, and its blocks.
#[inline]
fn for_each_part(
    programs: [u32; 3],
    most_blocks: Option<u32>,
    mut launch: impl FnMut([u32; 2], [u32; 3]) -> Result<()>,
) -> Result<()> {
    let [x, y, z] = match most_blocks {
        Some(blocks) => [programs.into_iter().fold(1, u32::saturating_mul).min(blocks), 1, 1],
        None => programs,
    };
    let starts = |count: u32| (0..count.div_ceil(MAX_BLOCKS)).map(|part| part * MAX_BLOCKS);
    for first_z in starts(z) {
        for first_y in starts(y) {
            launch(
                [first_y, first_z],
                [x, MAX_BLOCKS.min(y - first_y), MAX_BLOCKS.min(z - first_z)],
            )?;
        }
    }
    Ok(())
}

/// The address of each parameter. An argument holds its own in the kernel's layout.
#[inline]
fn pack<'a>(
    room: &'a mut [MaybeUninit<*mut c_void>],
    header: &'a Header,
    arguments: &'a [Argument<'_>],
    maps: Option<&'a Maps>,
) -> &'a [*mut c_void] {
    let mut count = 0;
    let mut push = |parameter: *mut c_void| {
        room[count].write(parameter);
        count += 1;
    };
    push(address(header));
    arguments.iter().filter_map(Argument::parameter).for_each(&mut push);
    if let Some(maps) = maps {
        maps.encoded[..maps.count].iter().map(address).for_each(&mut push);
        push(address(&maps.made));
    }
    // SAFETY: that many were just written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) }
}

fn address<T>(parameter: &T) -> *mut c_void {
    std::ptr::from_ref(parameter).cast_mut().cast()
}
