//! Builds `mock_driver.cpp`, and reads what it has counted.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs};

const SOURCE: &str = include_str!("mock_driver.cpp");

/// Compiles C++ to a shared library, which the loader will know as `name`.
pub fn build(source: &str, name: &str, file: &Path) {
    let text = file.with_file_name("source.cpp");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&text, source).unwrap();
    let mut compiler = Command::new("g++");
    compiler.args(["-std=c++17", "-O1", "-shared", "-fPIC", &format!("-Wl,-soname,{name}")]);
    assert!(compiler.arg(text).arg("-o").arg(file).status().expect("g++ is installed").success());
}

/// A folder for `LD_LIBRARY_PATH`. It lies beside the test binary, and serves later runs too.
pub fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let mut hasher = DefaultHasher::new();
        SOURCE.hash(&mut hasher);
        let folder =
            env::current_exe().unwrap().with_file_name(format!("mock-{:x}", hasher.finish()));
        if !folder.exists() {
            let draft = tempfile::tempdir_in(folder.parent().unwrap()).unwrap();
            build(SOURCE, "libcuda.so.1", &draft.path().join("libcuda.so.1"));
            std::os::unix::fs::symlink("libcuda.so.1", draft.path().join("libcuda.so")).unwrap();
            // Another test process may have built it meanwhile.
            let _ = fs::rename(&draft, &folder);
        }
        folder
    })
}

/// The mock's `Counters`.
#[repr(C)]
pub struct Counters {
    pub launches: Counter,
    /// Calls of `cuStreamWaitEvent`.
    pub waits: Counter,
    pub modules: Counter,
    /// Live streams, events and graphs.
    pub objects: Counter,
    /// Allocated memory.
    pub bytes: Counter,
    /// The fault that the next launch reports.
    pub fault_next: Counter,
    /// What events report, as they do once a kernel has stopped the GPU.
    pub sticky_error: Counter,
    /// Bit `2 * owner + peer` says that the peer may use the owner's pool.
    pub pool_access: Counter,
    pub memory_limit: Counter,
    /// Unless it is 0, kernels run and events end only once the host waits.
    pub lags: Counter,
    /// How many of the next launches with no fault spin until they are halted.
    pub spins: Counter,
    /// Pinned host memory.
    pub pinned: Counter,
}

#[repr(transparent)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::SeqCst);
    }
}

/// `None` if the driver is a real one.
pub fn try_counters() -> Option<&'static Counters> {
    // SAFETY: the library is never unloaded, and the mock's symbol has this layout.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new("libcuda.so.1").ok()?));
        library.get::<*const Counters>("mock_counters").ok()?.as_ref()
    }
}

pub fn counters() -> &'static Counters {
    try_counters().expect("the mock driver is loaded")
}
