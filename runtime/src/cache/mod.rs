//! The disk cache of machine code and tuning results.
//!
//! It is on by default, and never causes an error at a launch: what cannot be read is made again,
//! and what cannot be written is logged.

mod store;

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Mutex;

use siphasher::sip128::{Hasher128, SipHasher13};
use store::Store;

use crate::cuda::driver::Version;
use crate::environment::{self, variable};
use crate::error::{Result, fail};
use crate::kernel::{Flags, Lowering, Variant};
use crate::nvrtc::{self, Job};
use crate::sync::{OnceMap, lock, map_on_threads};

const DEFAULT_MEGABYTES: u64 = 1024;
/// The most flags of one kernel whose every combination is worth compiling.
const MAX_PRECOMPILED_FLAGS: usize = 8;

/// What [`set_directory`] was last given.
static CHOSEN: Mutex<Option<Option<PathBuf>>> = Mutex::new(None);

/// The cache's folder, or `None` if it is off.
///
/// That is what [`set_directory`] was given, or else `TILE_KERNEL_CACHE`, or else `tile-kernel` in
/// the platform's cache folder.
pub fn directory() -> Option<PathBuf> {
    if let Some(chosen) = &*lock(&CHOSEN) {
        return chosen.clone();
    }
    if let Some(chosen) = variable("TILE_KERNEL_CACHE") {
        return (chosen != "off").then(|| chosen.into());
    }
    let platform = if cfg!(windows) {
        variable("LOCALAPPDATA").map(PathBuf::from)
    } else if cfg!(target_os = "macos") {
        std::env::home_dir().map(|home| home.join("Library/Caches"))
    } else {
        let xdg = variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    platform.map(|folder| folder.join("tile-kernel"))
}

/// Moves the cache of this process to a folder, or turns it off.
pub fn set_directory(folder: Option<PathBuf>) {
    *lock(&CHOSEN) = Some(folder);
}

/// Compiles variants into the cache, so that a machine with a driver and no NVRTC can run them.
///
/// It covers every lowering that runs on `arch` (90 for `sm_90`) with every combination of flags,
/// needs no GPU, and returns the number of cubins.
pub fn precompile(
    variants: impl IntoIterator<Item = &'static Variant>,
    arch: u32,
) -> Result<usize> {
    let Some(store) = store()? else {
        fail!(Cache, "the cache is off; name a folder in TILE_KERNEL_CACHE or `set_directory`");
    };
    let mut jobs = Vec::new();
    for variant in variants {
        let (kernel, flags) = (variant.kernel(), variant.table.flags.len());
        if flags > MAX_PRECOMPILED_FLAGS {
            fail!(
                Cache,
                "`{kernel}` has {flags} flags, too many to compile each combination; \
                 fill the cache by launching those that you use"
            );
        }
        for lowering in variant.lowerings.iter().filter(|lowering| lowering.runs_on(arch)) {
            jobs.extend((0..1 << flags).map(|bits| (lowering, Flags(bits))));
        }
    }
    if jobs.is_empty() {
        fail!(Unsupported, "none of these variants runs on sm_{arch}; write 90 for `sm_90`");
    }
    let keys = map_on_threads(&jobs, |&(lowering, flags)| {
        let job = Job::new(lowering, flags, arch)?;
        let key = Key::new("cubin", &job);
        if store.read(&key).is_none()
            && let Err(error) = store.write(&key, &Cubin::compile(&job)?.to_bytes())
        {
            fail!(
                Cache,
                "{store} cannot be written ({error}); free space, or choose another folder"
            );
        }
        Ok(key)
    });
    let keys = keys.into_iter().collect::<Result<Vec<Key>>>()?;
    if keys.iter().any(|key| store.read(key).is_none()) {
        fail!(Cache, "{store} is too small for these kernels; raise TILE_KERNEL_CACHE_MB");
    }
    Ok(keys.len())
}

/// What an entry is filed under.
pub(crate) struct Key {
    kind: &'static str,
    content: u128,
    /// Which NVRTC made it. A machine that has none takes the work of any.
    nvrtc: Option<u64>,
}

impl Key {
    pub(crate) fn new(kind: &'static str, content: &impl Hash) -> Self {
        Self { kind, content: digest(content), nvrtc: nvrtc::identity() }
    }
}

fn digest(content: &impl Hash) -> u128 {
    let mut hasher = SipHasher13::new();
    content.hash(&mut hasher);
    hasher.finish128().as_u128()
}

fn store() -> Result<Option<Store>> {
    let size = environment::parsed("TILE_KERNEL_CACHE_MB", "a whole number", |s| s.parse().ok())?;
    let bytes = size.unwrap_or(DEFAULT_MEGABYTES).saturating_mul(1 << 20);
    Ok(directory().map(|folder| Store::new(&folder, bytes)))
}

pub(crate) fn read(key: &Key) -> Result<Option<Vec<u8>>> {
    Ok(store()?.and_then(|store| store.read(key)))
}

pub(crate) fn write(key: &Key, payload: &[u8]) {
    if let Ok(Some(store)) = store()
        && let Err(error) = store.write(key, payload)
    {
        log::warn!(
            "{store} cannot be written ({error}), so the next process will repeat this work"
        );
    }
}

/// Machine code for one lowering, with its flags, on one architecture.
pub(crate) struct Cubin {
    pub(crate) image: Vec<u8>,
    pub(crate) nvrtc: Version,
    pub(crate) spill_bytes: u32,
}

impl Cubin {
    /// From this process's memory, or else the disk, or else NVRTC.
    pub(crate) fn get(
        lowering: &'static Lowering,
        flags: Flags,
        arch: u32,
    ) -> Result<&'static Self> {
        static CUBINS: OnceMap<4, Cubin> = OnceMap::new();
        let [low, high] = flags.words();
        CUBINS.get_or_make([lowering.identity(), low, high, arch.into()], || {
            let job = Job::new(lowering, flags, arch)?;
            let key = Key::new("cubin", &job);
            if let Some(cubin) = read(&key)?.and_then(|bytes| Self::from_bytes(&bytes)) {
                log::debug!("found {lowering:?} in the cache");
                return Ok(cubin);
            }
            let cubin = Self::compile(&job)?;
            write(&key, &cubin.to_bytes());
            Ok(cubin)
        })
    }

    fn compile(job: &Job) -> Result<Self> {
        let compiled = nvrtc::compile(job, false)?;
        let spill_bytes = compiled.spill_bytes();
        Ok(Self { image: compiled.cubin, nvrtc: nvrtc::version()?, spill_bytes })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let header = [self.nvrtc.0, self.nvrtc.1, self.spill_bytes].map(u32::to_le_bytes);
        [header.as_flattened(), &self.image].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let word = |index: usize| Some(u32::from_le_bytes(*bytes.get(4 * index..)?.first_chunk()?));
        let image = bytes.get(12..)?.to_vec();
        Some(Self { image, nvrtc: (word(0)?, word(1)?), spill_bytes: word(2)? })
    }
}
