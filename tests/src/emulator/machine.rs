//! Loads a compiled kernel and runs it on the machine.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use tile_kernel::__private::EmulatedMemory;

use super::toolchain::{self, Build, Source};

type Entry = unsafe extern "C" fn(*const *mut c_void);
type RunGrid = unsafe extern "C" fn(*const RawLaunch, *mut Failure) -> bool;

// These three mirror `machine/block.h`.

#[repr(C)]
struct Range {
    name: *const c_char,
    start: usize,
    end: usize,
    writable: bool,
}

#[repr(C)]
struct RawLaunch {
    entry: Entry,
    parameters: *const *mut c_void,
    arguments: *const Range,
    argument_count: usize,
    grid: [u32; 3],
    cluster_size: u32,
    threads: u32,
    shared_bytes: u32,
    seed: u64,
}

#[repr(C)]
struct Failure {
    message: [u8; 512],
    calls: [usize; 16],
}

/// What `cuLaunchKernel` would be given, and what the kernel may touch.
#[derive(Debug)]
pub struct Launch<'a> {
    /// The number of blocks on each axis.
    pub grid: [u32; 3],
    /// Whether each two neighbours on the first axis are a cluster.
    pub in_pairs: bool,
    /// The block's size.
    pub threads: u32,
    /// Its dynamic shared memory.
    pub shared_bytes: u32,
    /// The address of each parameter.
    pub parameters: &'a [*mut c_void],
    /// The memory arguments.
    pub memory: &'a [EmulatedMemory],
    /// Decides the order of blocks, warps and lanes. In the first block to run, seeds 0, 1 and 2
    /// give the reverse, a shuffled and the forward order.
    pub seed: u64,
}

/// A kernel compiled for the host.
#[derive(Debug)]
pub struct Kernel {
    build: Build,
    entry: Entry,
    run_grid: RunGrid,
    _library: Library,
}

impl Kernel {
    /// Compiles `source`, or finds it compiled.
    pub fn build(source: &Source<'_>) -> Result<Self, String> {
        // Never unloaded, as it keeps the fibers' stacks.
        static MACHINE: OnceLock<Result<(Library, RunGrid), String>> = OnceLock::new();
        // SAFETY: `scheduler.cpp` defines `run_grid` with this type.
        let machine = MACHINE.get_or_init(|| unsafe { load(&toolchain::machine()?, "run_grid") });
        let run_grid = machine.as_ref().map_err(String::clone)?.1;

        let build = Build::of(source)?;
        // SAFETY: `cuda.h` defines `emulator_entry` with this type, and `self` keeps the library.
        let (library, entry) = unsafe { load(&build.library, "emulator_entry") }?;
        Ok(Self { build, entry, run_grid, _library: library })
    }

    /// Runs the grid to its end, or to the first defect, which the error describes.
    ///
    /// # Safety
    /// The parameters must be those that the kernel takes, their memory must be live, and the
    /// kernel must reach memory only through the wrappers.
    pub unsafe fn run(&self, launch: &Launch<'_>) -> Result<(), String> {
        let Launch { grid, threads, shared_bytes, seed, .. } = *launch;
        let cluster_size = 1 + u32::from(launch.in_pairs);
        let grid_fits = grid[0] < 1 << 31
            && grid[0] % cluster_size == 0
            && grid[1] < 1 << 16
            && grid[2] < 1 << 16;
        if !grid_fits || grid.contains(&0) || !(1..=1024).contains(&threads) || threads % 32 != 0 {
            return Err(format!("invalid launch: {grid:?} blocks of {threads} threads"));
        }
        let name = |memory: &EmulatedMemory| CString::new(format!("`{}`", memory.name)).unwrap();
        let names: Vec<CString> = launch.memory.iter().map(name).collect();
        let arguments: Vec<Range> = std::iter::zip(launch.memory, &names)
            .map(|(memory, name)| Range {
                name: name.as_ptr(),
                start: memory.range.start,
                end: memory.range.end,
                writable: memory.writable,
            })
            .collect();
        let raw = RawLaunch {
            entry: self.entry,
            parameters: launch.parameters.as_ptr(),
            arguments: arguments.as_ptr(),
            argument_count: arguments.len(),
            grid,
            cluster_size,
            threads,
            shared_bytes,
            seed,
        };
        let mut failure = Failure { message: [0; 512], calls: [0; 16] };
        // SAFETY: the machine keeps the kernel within `arguments`, for which the caller vouches.
        if unsafe { (self.run_grid)(&raw, &mut failure) } {
            return Ok(());
        }
        let message = CStr::from_bytes_until_nul(&failure.message).unwrap_or_default();
        let calls = failure.calls.split(|&offset| offset == 0).next().unwrap_or_default();
        Err(message.to_string_lossy().into_owned() + &self.build.backtrace(calls))
    }
}

/// # Safety
/// The library must be one of ours, and `F` the type of its function `name`, which must not be
/// called once the library is dropped.
unsafe fn load<F: Copy>(path: &Path, name: &str) -> Result<(Library, F), String> {
    let failed = |error| format!("cannot load {}: {error:?}", path.display());
    // SAFETY: our libraries' initialisers touch only their own data.
    let library = unsafe { Library::new(path) }.map_err(failed)?;
    // SAFETY: the caller vouches for the type.
    let function = *unsafe { library.get::<F>(name.as_bytes()) }.map_err(failed)?;
    Ok((library, function))
}
