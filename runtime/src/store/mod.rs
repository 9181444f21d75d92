//! The disk cache's folder, and entries of bytes in it.

mod files;

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Mutex, Once};

use files::Store;

use crate::environment::{self, variable};
use crate::error::Result;
use crate::hash::digest;
use crate::sync::lock;

const DEFAULT_MEGABYTES: u64 = 1024;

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

/// What an entry is filed under.
pub(crate) struct Key {
    kind: &'static str,
    content: u128,
    /// Which NVRTC made it. A machine that has none takes the work of any.
    nvrtc: Option<u64>,
}

impl Key {
    pub(crate) fn new(kind: &'static str, content: &impl Hash, nvrtc: Option<u64>) -> Self {
        Self { kind, content: digest(content), nvrtc }
    }

    /// For what NVRTC has no part in.
    pub(crate) fn for_any_nvrtc(kind: &'static str, content: &impl Hash) -> Self {
        Self { kind, content: digest(content), nvrtc: Some(0) }
    }
}

pub(crate) fn store() -> Result<Option<Store>> {
    let size = environment::parsed("TILE_KERNEL_CACHE_MB", "a whole number", |s| s.parse().ok())?;
    let bytes = size.unwrap_or(DEFAULT_MEGABYTES).saturating_mul(1 << 20);
    Ok(directory().map(|folder| Store::new(&folder, bytes)))
}

pub(crate) fn read(key: &Key) -> Result<Option<Vec<u8>>> {
    Ok(store()?.and_then(|store| store.read(key)))
}

pub(crate) fn write(key: &Key, payload: &[u8]) {
    static WARNING: Once = Once::new();
    if let Ok(Some(store)) = store()
        && let Err(error) = store.write(key, payload)
    {
        WARNING.call_once(|| {
            log::warn!(
                "{store} cannot be written ({error}), so the next process will repeat this work"
            );
        });
    }
}
