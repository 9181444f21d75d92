//! Finds NVRTC's files without loading them, so that a full cache never pays for that.

use std::env::split_paths;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::cuda::driver;
use crate::environment::variable;
use crate::error::{Error, Result, fail};
use crate::hash::hash_key;

/// Each major version that works, with the name of its library and the start of its builtins'.
const FILES: [(u32, &str, &str); 2] = if cfg!(windows) {
    [
        (13, "nvrtc64_130_0.dll", "nvrtc-builtins64_13"),
        (12, "nvrtc64_120_0.dll", "nvrtc-builtins64_12"),
    ]
} else {
    [
        (13, "libnvrtc.so.13", "libnvrtc-builtins.so.13."),
        (12, "libnvrtc.so.12", "libnvrtc-builtins.so.12."),
    ]
};

/// Where the library is within a toolkit, a conda environment or a folder of Python packages.
const FOLDERS: &[&str] = if cfg!(windows) {
    &["", "bin", "bin/x64", "Library/bin", "nvidia/cu13/bin/x86_64", "nvidia/cuda_nvrtc/bin"]
} else {
    &["", "lib64", "lib", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"]
};

pub(super) struct Installation {
    pub(super) library: PathBuf,
    pub(super) builtins: Option<PathBuf>,
    major: u32,
}

pub(super) fn installation() -> Result<&'static Installation> {
    static FOUND: OnceLock<Result<Installation>> = OnceLock::new();
    FOUND.get_or_init(search).as_ref().map_err(Error::clone)
}

/// A number that changes with NVRTC's version, or `None` if there is no NVRTC.
pub(crate) fn identity() -> Option<u64> {
    static IDENTITY: OnceLock<Option<u64>> = OnceLock::new();
    *IDENTITY.get_or_init(|| {
        let Installation { library, builtins, .. } = installation().ok()?;
        // The builtins' name holds the minor version, and the library's size tells patches apart.
        match (builtins.as_deref().and_then(Path::file_name), fs::metadata(library)) {
            (Some(name), Ok(file)) => Some(hash_key(&(name.to_string_lossy(), file.len()))),
            _ => super::version().ok().map(|version| hash_key(&version)),
        }
    })
}

fn search() -> Result<Installation> {
    let driver = driver::version().map_or(u32::MAX, |(major, _)| major);
    let chosen = variable("TILE_KERNEL_NVRTC").map(PathBuf::from);
    if let Some(library) = chosen.clone().filter(|path| path.is_file()) {
        let library = std::path::absolute(&library).unwrap_or(library);
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let named = FILES.iter().filter(|files| name.starts_with(files.1));
        let builtins = named.chain(&FILES).find_map(|files| builtins(library.parent()?, files.2));
        return Ok(Installation { library, builtins, major: 0 });
    }

    let roots = chosen.clone().map_or_else(usual_roots, |root| vec![root]);
    let mut tried = Vec::new();
    let mut too_new = None;
    for root in roots {
        if tried.contains(&root) {
            continue;
        }
        for found in installations(&root) {
            if found.major <= driver {
                return Ok(found);
            }
            too_new.get_or_insert(found);
        }
        tried.push(root);
    }
    if let Some(found) = too_new.or_else(|| chosen.is_none().then(known_to_loader)?) {
        return Ok(found);
    }

    let tried: String = tried.iter().map(|root| format!("\n  {}", root.display())).collect();
    let package = if driver == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
    let only = if chosen.is_some() { " only where TILE_KERNEL_NVRTC says" } else { " in" };
    fail!(
        NoNvrtc,
        "NVRTC ({} or {}) was not found. Install it with `pip install {package}`, conda's \
         `cuda-nvrtc` or the CUDA toolkit, or set TILE_KERNEL_NVRTC to its file or folder. \
         Looked{only}:{tried}",
        FILES[0].1,
        FILES[1].1,
    )
}

/// What the user has activated comes first, then the system's toolkit, then any Python's packages.
fn usual_roots() -> Vec<PathBuf> {
    let paths = |name: &str| variable(name).map_or(Vec::new(), |all| split_paths(&all).collect());
    let mut roots = Vec::new();
    for name in ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"] {
        roots.extend(paths(name));
    }
    roots.extend(paths(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }));
    roots.extend(paths("PYTHONPATH"));
    let system = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    roots.extend(["/usr/local/cuda", "/opt/cuda", &system].map(PathBuf::from));
    roots.extend(children(Path::new("/usr/local"), "cuda-"));

    let has_tools = |bin: &PathBuf| ["python3", "nvcc"].iter().any(|tool| bin.join(tool).exists());
    let bins = paths("PATH").into_iter().filter(has_tools);
    roots.extend(bins.filter_map(|bin| Some(bin.parent()?.to_owned())));
    if let Some(home) = std::env::home_dir() {
        roots.push(home.join(".local"));
        roots.extend(children(&home.join(".pyenv/versions"), ""));
    }
    roots.extend(["/usr/local", "/usr"].map(PathBuf::from));
    // A relative entry would load code from whichever folder the program is run in.
    roots.retain(|root| root.is_absolute());
    roots
}

fn installations(root: &Path) -> Vec<Installation> {
    let root = std::path::absolute(root).unwrap_or_default();
    let mut bases = vec![root.clone(), root.join("Lib/site-packages")];
    for python in children(&root.join("lib"), "python3") {
        bases.extend([python.join("site-packages"), python.join("dist-packages")]);
    }
    let mut found = Vec::new();
    for base in bases.iter().filter(|base| base.is_dir()) {
        for folder in FOLDERS.iter().map(|folder| base.join(folder)) {
            for (major, library, prefix) in FILES {
                let library = folder.join(library);
                if library.is_file() {
                    found.push(Installation {
                        library,
                        builtins: builtins(&folder, prefix),
                        major,
                    });
                }
            }
        }
    }
    found
}

/// A library in a folder that only the system's loader knows of.
fn known_to_loader() -> Option<Installation> {
    // SAFETY: these are NVRTC's names, and loading it has no other effect.
    let loads = |name: &str| unsafe { libloading::Library::new(name) }.is_ok();
    let (major, library, _) = FILES.into_iter().find(|files| loads(files.1))?;
    Some(Installation { library: library.into(), builtins: None, major })
}

/// The shortest such name is the one that NVRTC asks for.
fn builtins(folder: &Path, prefix: &str) -> Option<PathBuf> {
    children(folder, prefix).into_iter().min_by_key(|path| path.as_os_str().len())
}

/// The entries of a folder whose names start with `prefix`, in reverse order of name.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}
