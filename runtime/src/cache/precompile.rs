//! Fills the cache ahead of time.

use super::Cubin;
use crate::error::{Result, fail};
use crate::nvrtc::Job;
use crate::store::{Key, store};
use crate::sync::map_on_threads;
use crate::table::{Flags, Variant};

/// The most flags of one kernel whose every combination is worth compiling.
const MAX_PRECOMPILED_FLAGS: usize = 8;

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
        for lowering in variant.lowerings().iter().filter(|lowering| lowering.runs_on(arch)) {
            jobs.extend((0..1 << flags).map(|bits| (lowering, Flags(bits))));
        }
    }
    if jobs.is_empty() {
        fail!(Unsupported, "none of these variants runs on sm_{arch}; write 90 for `sm_90`");
    }
    let keys = map_on_threads(&jobs, |&(lowering, flags)| {
        let job = Job::new(lowering, flags, arch)?;
        let key = Cubin::key(&job);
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
