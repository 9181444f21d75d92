//! The cache's files: `v1/SHARD/CONTENT-NVRTC.KIND`, each a checksum and then its payload.
//!
//! A file appears whole, by a rename, so processes need no locks. Each of the 16 shards keeps to
//! its share of the limit, so a write looks at only that many of the files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use super::Key;
use crate::hash::{digest, hash_key};

/// Changes with the layout, or with any payload's format.
const VERSION: &str = "v1";
const SHARDS: u64 = 16;
/// How old a time of last use may be before a read renews it, and a partial file before it goes.
const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Store {
    root: PathBuf,
    limit_bytes: u64,
}

impl Store {
    pub(crate) fn new(folder: &Path, limit_bytes: u64) -> Self {
        Self { root: folder.join(VERSION), limit_bytes }
    }

    pub(crate) fn read(&self, key: &Key) -> Option<Vec<u8>> {
        if key.nvrtc.is_some() {
            return self.read_file(key, &self.path(key));
        }
        let prefix = format!("{:032x}-", key.content);
        let mut files = files(&self.shard(key));
        files.retain(|file| file.name.starts_with(&prefix) && file.name.ends_with(key.kind));
        files.iter().rev().find_map(|file| self.read_file(key, &self.shard(key).join(&file.name)))
    }

    fn read_file(&self, key: &Key, path: &Path) -> Option<Vec<u8>> {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let bytes = fs::read(path).ok()?;
        let intact = |(sum, payload): &(&[u8; 16], &[u8])| **sum == checksum(key, payload);
        let Some((_, payload)) = bytes.split_first_chunk().filter(intact) else {
            log::warn!("{} is damaged, and will be made again", path.display());
            return None;
        };
        if metadata.modified().is_ok_and(is_stale) {
            // A read-only cache is never trimmed, so it has no need of the time.
            let _ =
                File::options().write(true).open(path).map(|f| f.set_modified(SystemTime::now()));
        }
        Some(payload.to_vec())
    }

    pub(crate) fn write(&self, key: &Key, payload: &[u8]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let (shard, path) = (self.shard(key), self.path(key));
        fs::create_dir_all(&shard)?;
        // Processes in different containers may have one id.
        let writer =
            (std::process::id(), WRITES.fetch_add(1, Ordering::Relaxed), SystemTime::now());
        let partial = path.with_extension(format!("{:x}.partial", hash_key(&writer)));
        let written = fs::write(&partial, [&checksum(key, payload)[..], payload].concat())
            .and_then(|()| fs::rename(&partial, &path));
        if written.is_err() {
            let _ = fs::remove_file(&partial);
        }
        self.trim(&shard);
        written
    }

    /// Removes what killed processes left, and then the entries used longest ago.
    fn trim(&self, shard: &Path) {
        let mut room = self.limit_bytes / SHARDS;
        for file in files(shard).iter().rev() {
            let keep = if file.name.ends_with(".partial") {
                !is_stale(file.used)
            } else {
                room.checked_sub(file.bytes).map(|rest| room = rest).is_some()
            };
            if !keep {
                // Another process may have removed it first.
                let _ = fs::remove_file(shard.join(&file.name));
            }
        }
    }

    fn shard(&self, key: &Key) -> PathBuf {
        self.root.join(format!("{:x}", key.content as u64 % SHARDS))
    }

    fn path(&self, key: &Key) -> PathBuf {
        let Key { kind, content, nvrtc } = key;
        self.shard(key).join(format!("{content:032x}-{:016x}.{kind}", nvrtc.unwrap_or(0)))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the cache in {}", self.root.display())
    }
}

/// It covers the key, so that a file under another's name is refused.
fn checksum(key: &Key, payload: &[u8]) -> [u8; 16] {
    digest(&(key.kind, key.content, payload)).to_le_bytes()
}

fn is_stale(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > HOUR)
}

struct Entry {
    name: String,
    bytes: u64,
    used: SystemTime,
}

/// The files of a shard that are named as ours are, the one used longest ago first.
fn files(shard: &Path) -> Vec<Entry> {
    let describe = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        name.split_once('-')
            .filter(|(hash, _)| hash.len() == 32 && u128::from_str_radix(hash, 16).is_ok())?;
        let metadata = entry.metadata().ok()?;
        Some(Entry { name, bytes: metadata.len(), used: metadata.modified().ok()? })
    };
    let mut files: Vec<_> =
        fs::read_dir(shard).into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_by_key(|file| file.used);
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damaged_file_is_read() {
        let folder = std::env::temp_dir().join(format!("tile-kernel-{}", std::process::id()));
        let store = Store::new(&folder, 1 << 20);
        let (key, payload) = (Key { kind: "cubin", content: 7, nvrtc: Some(1) }, b"some payload");
        store.write(&key, payload).unwrap();
        let whole = fs::read(store.path(&key)).unwrap();

        let mut damaged = vec![[&whole[..], &[0]].concat(), whole.repeat(2), vec![0; whole.len()]];
        for position in 0..whole.len() {
            damaged.extend([whole[..position].to_vec(), whole[position + 1..].to_vec()]);
            for bit in 0..8 {
                let mut flipped = whole.clone();
                flipped[position] ^= 1 << bit;
                damaged.push(flipped);
            }
        }
        let read = |bytes: &[u8]| {
            fs::write(store.path(&key), bytes).unwrap();
            [store.read(&key), store.read(&Key { nvrtc: None, ..key })]
        };
        for bytes in damaged {
            assert_eq!(read(&bytes), [None, None], "{bytes:?}");
        }
        assert_eq!(read(&whole), [Some(payload.to_vec()), Some(payload.to_vec())]);

        let other = Key { content: 7 + u128::from(SHARDS), ..key };
        fs::rename(store.path(&key), store.path(&other)).unwrap();
        assert_eq!(store.read(&other), None, "an entry under another's name");
        fs::remove_dir_all(folder).unwrap();
    }
}
