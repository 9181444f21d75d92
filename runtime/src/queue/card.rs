//! What all streams of one GPU share: its limits, loaded kernels, tuning results and faults.

use std::sync::{Arc, Mutex};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdevice_attribute as Attribute;
use tile_kernel_compiler::output::shared_bytes_on;

use super::Tunings;
use super::faults::{Ledger, Words};
use crate::cache::Cubin;
use crate::cuda::{Function, Peers, Staging, map_words};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::sync::{OnceMap, lock};
use crate::table::{Flags, Lowering};

const OLDEST_ARCH: u32 = 80;

/// A card's context is never released, so its kernels stay loaded and its handle stays unique.
static CARDS: Mutex<Vec<Arc<Card>>> = Mutex::new(Vec::new());
/// The lowering of each [`Program::id`].
static LOADED: Mutex<Vec<&'static Lowering>> = Mutex::new(Vec::new());

pub(crate) struct Card {
    pub(crate) name: String,
    pub(crate) arch: u32,
    pub(crate) shared_memory: u32,
    pub(crate) multiprocessors: u32,
    pub(crate) threads_per_multiprocessor: u32,
    pub(crate) l2_bytes: usize,
    /// `None` for an emulator.
    pub(crate) context: Option<Arc<CudaContext>>,
    pub(crate) tunings: Tunings,
    pub(crate) ledger: Ledger,
    pub(crate) staging: Staging,
    peers: Peers,
    programs: OnceMap<3, Program>,
}

/// A lowering with its flags, ready to launch on one card.
#[derive(Clone, Copy)]
pub(crate) struct Program {
    pub(crate) lowering: &'static Lowering,
    pub(crate) flags: Flags,
    /// What it writes to the high half of a report.
    pub(crate) id: u32,
    /// Whether it has a loop that a fault of its launch ends.
    pub(crate) can_stop: bool,
    /// `None` for an emulator.
    pub(crate) function: Option<Function>,
    /// The most blocks to launch, if each can run many programs.
    pub(crate) most_blocks: Option<u32>,
}

pub(crate) fn primary_context(ordinal: usize) -> Result<Arc<CudaContext>> {
    static CONTEXTS: OnceMap<1, Arc<CudaContext>> = OnceMap::new();
    Ok(CONTEXTS.get_or_make([ordinal as u64], || CudaContext::new(ordinal))?.clone())
}

impl Card {
    pub(crate) fn of(context: &Arc<CudaContext>) -> Result<Arc<Self>> {
        let mut cards = lock(&CARDS);
        if let Some(card) = cards.iter().find(|card| card.context.as_ref() == Some(context)) {
            return Ok(card.clone());
        }
        let (name, (major, minor)) = (context.name()?, context.compute_capability()?);
        let arch = (major * 10 + minor) as u32;
        if arch < OLDEST_ARCH {
            fail!(
                Unsupported,
                "{name} is sm_{arch}, and sm_{OLDEST_ARCH} (Ampere) or later is needed; \
                 choose another device with TILE_KERNEL_DEVICE=cuda:N or TILE_KERNEL_DEVICE=cpu"
            );
        }
        let get = |attribute| context.attribute(attribute).map(|value| value as u32);
        let shared_memory = get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let (alarm, address) = map_words(context, 1)?;
        let card = Arc::new(Self {
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            threads_per_multiprocessor: get(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            )?,
            l2_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
            context: Some(context.clone()),
            ..Self::new(name, arch, shared_memory, Words::Mapped(alarm, address))
        });
        cards.push(card.clone());
        Ok(card)
    }

    /// What any card of this architecture is known to have.
    pub(crate) fn described(arch: u32) -> Result<Self> {
        if arch < OLDEST_ARCH {
            fail!(Unsupported, "sm_{arch} is older than sm_{OLDEST_ARCH}; write 90 for `sm_90`");
        }
        Ok(Self::new(format!("sm_{arch}"), arch, shared_bytes_on(arch), Words::plain(1)))
    }

    /// A card with no context, as an emulator is.
    pub(crate) fn new(name: String, arch: u32, shared_memory: u32, alarm: Words) -> Self {
        Self {
            name,
            arch,
            shared_memory,
            // Few, so that small tests run several programs in a persistent block.
            multiprocessors: 2,
            threads_per_multiprocessor: 2048,
            l2_bytes: 0,
            context: None,
            tunings: Tunings::new(),
            ledger: Ledger::new(alarm),
            staging: Staging::default(),
            peers: Peers::default(),
            programs: OnceMap::new(),
        }
    }

    /// Readies its buffers for other code, which may hand them to another GPU of this process.
    pub(crate) fn admit_peers(&self) {
        if let Some(Err(error)) = self.context.as_ref().map(|context| self.peers.admit(context)) {
            let error = Error::from(error);
            log::warn!("{error} for peer access; NCCL may need NCCL_P2P_DIRECT_DISABLE=1");
        }
    }

    /// Compiles and loads it the first time.
    #[inline]
    pub(crate) fn program(&self, lowering: &'static Lowering, flags: Flags) -> Result<&Program> {
        let [low, high] = flags.words();
        self.programs.get_or_make([lowering.identity(), low, high], || self.load(lowering, flags))
    }

    #[cold]
    fn load(&self, lowering: &'static Lowering, flags: Flags) -> Result<Program> {
        let load = |context| {
            let cubin = Cubin::get(lowering, flags, self.arch)?;
            Function::load(context, lowering.code, &cubin.image, cubin.nvrtc, self.arch)
        };
        let function = self.context.as_deref().map(load).transpose()?;
        let most_blocks = match (function, &self.context) {
            _ if !lowering.code.is_persistent => None,
            (Some(function), Some(context)) => {
                let [_, blocks] = function.occupancy(context, lowering.code)?;
                Some(blocks.max(1) * self.multiprocessors)
            }
            _ => Some(self.multiprocessors),
        };
        let mut loaded = lock(&LOADED);
        loaded.push(lowering);
        Ok(Program {
            lowering,
            flags,
            id: loaded.len() as u32 - 1,
            can_stop: lowering.code.can_stop,
            function,
            most_blocks,
        })
    }
}

/// What a report other than 0 means.
pub(crate) fn decode_fault(word: u64) -> Error {
    let lowering = lock(&LOADED).get((word >> 32) as usize).copied();
    let known = lowering.and_then(|lowering| lowering.fault(word as u32));
    known.unwrap_or_else(|| {
        let message = format!("unsafe code overwrote a kernel's fault report with {word:#x}");
        Error::new(ErrorKind::Driver, message)
    })
}
