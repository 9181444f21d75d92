//! Files under `target/<profile>/emulator`, named by a hash of what they are made from.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::{env, fs, process};

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = env::current_exe().expect("the test program has a path");
    let folder = program.parent().expect("a program lies in a folder");
    let profile = folder.parent().filter(|_| folder.ends_with("deps"));
    profile.unwrap_or(folder).join("emulator")
});

/// Where the files made from `inputs` go, but for their extensions.
pub(super) fn stem(name: &str, inputs: impl Hash) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    FOLDER.join(format!("{name}-{:016x}", hasher.finish()))
}

/// Has `make` write `path`, unless it exists. Other threads wait for the result; other processes
/// see the whole file or none.
pub(super) fn ensure(
    path: &Path,
    make: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<(), String> {
    type Outcome = Arc<OnceLock<Result<(), String>>>;
    static OUTCOMES: Mutex<BTreeMap<PathBuf, Outcome>> = Mutex::new(BTreeMap::new());

    let outcome = OUTCOMES.lock().unwrap().entry(path.to_owned()).or_default().clone();
    let make_if_missing = || {
        if path.exists() {
            return Ok(());
        }
        let failed = |error| format!("cannot write {}: {error}", path.display());
        fs::create_dir_all(path.parent().unwrap_or(&FOLDER)).map_err(failed)?;
        let draft = PathBuf::from(format!("{}.{}", path.display(), process::id()));
        make(&draft)?;
        fs::rename(&draft, path).map_err(failed)
    };
    outcome.get_or_init(make_if_missing).clone()
}

/// Writes `text` to `path`.
pub(super) fn write(path: &Path, text: &str) -> Result<(), String> {
    fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Writes `text` to `path`, unless it exists.
pub(super) fn ensure_text(path: &Path, text: &str) -> Result<(), String> {
    ensure(path, |draft| write(draft, text))
}
