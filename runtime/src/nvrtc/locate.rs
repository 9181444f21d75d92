//! Finds NVRTC's files by their names where it can, so that a full cache never pays to load it.

use std::env::split_paths;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::library::probe;
use crate::cuda::driver::{self, Version};
use crate::environment::variable;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::hash::hash_key;

/// Before this, NVRTC lacks instructions that kernels use, and serialises `wgmma`.
pub(super) const OLDEST: Version = (12, 4);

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

impl Installation {
    /// Whether its files' names show that it is new enough. The builtins' has the minor version.
    fn is_named_new(&self) -> bool {
        let name = self.builtins.as_deref().and_then(Path::file_name).unwrap_or_default();
        let name = name.to_string_lossy();
        let rest = FILES.iter().find_map(|files| name.strip_prefix(files.2)).unwrap_or_default();
        let minor = rest.split('.').next().and_then(|minor| minor.parse().ok());
        (self.major, minor.unwrap_or(0)) >= OLDEST
    }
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
        let major = FILES.iter().find(|files| name.starts_with(files.1)).map_or(0, |files| files.0);
        let found = Installation { library, builtins, major };
        let version = if found.is_named_new() { None } else { probe(&found.library) };
        return match version.filter(|&version| version < OLDEST) {
            Some(version) => Err(too_old(&found.library, version)),
            None => Ok(found),
        };
    }

    let roots = chosen.clone().map_or_else(usual_roots, |root| vec![root]);
    let mut tried = Vec::new();
    let (mut too_new, mut old, mut broken) = (None, None, None);
    for root in roots {
        if tried.contains(&root) {
            continue;
        }
        for found in installations(&root) {
            match if found.is_named_new() { Some(OLDEST) } else { probe(&found.library) } {
                None => broken = broken.or(Some(found)),
                Some(version) if version < OLDEST => old = old.or(Some((found, version))),
                Some(_) if found.major > driver => too_new = too_new.or(Some(found)),
                Some(_) => return Ok(found),
            }
        }
        tried.push(root);
    }
    for (found, version) in chosen.is_none().then(known_to_loader).into_iter().flatten() {
        match version {
            _ if version < OLDEST => old = old.or(Some((found, version))),
            _ if found.major > driver => too_new = too_new.or(Some(found)),
            _ => return Ok(found),
        }
    }
    match (too_new, old, broken) {
        // Loading it, or its cubins, says what is wrong.
        (Some(found), ..) | (_, None, Some(found)) => return Ok(found),
        (_, Some((found, version)), _) => return Err(too_old(&found.library, version)),
        (None, None, None) => {}
    }

    let tried: String = tried.iter().map(|root| format!("\n  {}", root.display())).collect();
    let package = package();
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

/// The Python package with an NVRTC that suits the driver.
fn package() -> &'static str {
    if let Ok((12, _)) = driver::version() { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" }
}

pub(super) fn too_old(library: &Path, (major, minor): Version) -> Error {
    let message = format!(
        "{} is NVRTC {major}.{minor}, and {}.{} or later is needed. Install one apart from it with \
         `pip install --target FOLDER {}`, and set TILE_KERNEL_NVRTC to that folder",
        library.display(),
        OLDEST.0,
        OLDEST.1,
        package(),
    );
    Error::new(ErrorKind::NoNvrtc, message)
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

/// Libraries in folders that only the system's loader knows of.
fn known_to_loader() -> impl Iterator<Item = (Installation, Version)> {
    FILES.into_iter().filter_map(|(major, library, _)| {
        let version = probe(Path::new(library))?;
        Some((Installation { library: library.into(), builtins: None, major }, version))
    })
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
