//! Keeps each kernel's archive in the build's folder, so that a save that changes no kernel lowers
//! nothing again. Whatever cannot be read or written there is made again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io, process};

use tile_kernel_compiler::IDENTITY;

/// Past this, the files that were written longest ago go.
const MAX_BYTES: u64 = 256 << 20;

pub(super) struct Memo {
    path: PathBuf,
}

impl Memo {
    /// For the variants with this IR, which a change of their lines alone leaves the same.
    pub(super) fn of(texts: &[String]) -> Self {
        let mut hasher = DefaultHasher::new();
        (IDENTITY, texts).hash(&mut hasher);
        Self { path: Path::new(env!("OUT_DIR")).join(format!("{:016x}", hasher.finish())) }
    }

    pub(super) fn read(&self) -> Option<Vec<u8>> {
        fs::read(&self.path).ok()
    }

    /// Another rustc may be reading or writing the same file, so it appears whole.
    pub(super) fn write(&self, archive: &[u8]) -> io::Result<()> {
        let partial = self.path.with_extension(process::id().to_string());
        fs::write(&partial, archive)?;
        fs::rename(partial, &self.path)?;
        trim(Path::new(env!("OUT_DIR")), MAX_BYTES)
    }
}

fn trim(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut files: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (metadata, path) = entry.and_then(|entry| Ok((entry.metadata()?, entry.path())))?;
        files.push((metadata.modified()?, metadata.len(), path));
    }
    files.sort();
    let mut bytes: u64 = files.iter().map(|file| file.1).sum();
    for (_, len, path) in files {
        if bytes > most_bytes {
            fs::remove_file(path)?;
            bytes -= len;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_files_go_first() -> io::Result<()> {
        let folder = std::env::temp_dir().join(format!("tile-kernel-memo-{}", process::id()));
        fs::create_dir_all(&folder)?;
        for (name, age) in [("a", 2), ("b", 3), ("c", 1)] {
            let file = fs::File::create(folder.join(name))?;
            file.set_len(10)?;
            file.set_modified(SystemTime::now() - Duration::from_secs(age))?;
        }
        trim(&folder, 25)?;
        assert_eq!(["a", "b", "c"].map(|name| folder.join(name).exists()), [true, false, true]);
        fs::remove_dir_all(folder)
    }
}
