//! Opens the driver's library, past any of the CUDA toolkit's stubs that come first.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};

use libloading::Library;

use crate::environment::variable;
use crate::error::{Result, fail};

const FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// The name that cudarc tries first. The toolkit's stub has it.
const CUDARCS_FILE: &str = "libcuda.so";
/// Where installers and container runtimes put the driver, beside Debian's folder for the CPU.
const FOLDERS: [&str; 5] = [
    "/usr/lib64",
    "/usr/lib",
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
];

/// The driver, which cudarc will then find too, with its CUDA version as `cuda.h` writes it.
pub(super) fn open() -> Result<(Library, u32)> {
    let first = match try_open(Path::new(FILE)) {
        Ok(first) => first,
        Err(error) => fail!(
            NoDriver,
            "no NVIDIA driver was found ({}); install one, or run on `Device::cpu()`",
            std::error::Error::source(&error).unwrap_or(&error)
        ),
    };
    let behind = || other_files().find_map(|path| Some((try_open(&path).ok()??, path)));
    let Some(((library, version), path)) = first.map(|found| (found, FILE.into())).or_else(behind)
    else {
        if Path::new("/dev/nvidiactl").exists() {
            return hidden_by_stub();
        }
        fail!(
            NoDriver,
            "{FILE} is the CUDA toolkit's stub; install a driver, or run on `Device::cpu()`"
        );
    };
    if cfg!(target_os = "linux")
        && cudarc_would_miss(&library)
        && let Err(error) = super::alias::load(CUDARCS_FILE, &path)
    {
        log::warn!("{CUDARCS_FILE} could not be made to mean {}: {error}", path.display());
    }
    Ok((library, version))
}

/// The error for a machine that has a driver, where calls still go to a stub.
pub(super) fn hidden_by_stub<T>() -> Result<T> {
    fail!(
        Driver,
        "the CUDA toolkit's stub of libcuda hides the NVIDIA driver; take its `stubs` folder off \
         LD_LIBRARY_PATH, or set TILE_KERNEL_DEVICE=cpu"
    )
}

/// `None` for a stub, which fails every call. It is unloaded, since it has the driver's name.
fn try_open(path: &Path) -> Result<Option<(Library, u32)>, libloading::Error> {
    let mut version = 0;
    // SAFETY: the file has the driver's name, and the signature is that of `cuda.h`.
    unsafe {
        let library = Library::new(path)?;
        let status = library
            .get::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDriverGetVersion")?(
            &mut version
        );
        Ok((status == 0).then_some((library, version as u32)))
    }
}

fn other_files() -> impl Iterator<Item = PathBuf> {
    let listed = variable("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders: Vec<PathBuf> = std::env::split_paths(&listed).collect();
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    folders.extend(FOLDERS.map(PathBuf::from));
    folders.into_iter().filter(|folder| folder.is_absolute()).map(|folder| folder.join(FILE))
}

/// Whether the name that cudarc tries first belongs to some other library.
fn cudarc_would_miss(driver: &Library) -> bool {
    // SAFETY: the address is only compared.
    let init =
        |library: &Library| unsafe { library.get::<*const c_void>("cuInit").ok().map(|f| *f) };
    // SAFETY: the file has the driver's name, and cudarc would load it anyway.
    unsafe { Library::new(CUDARCS_FILE) }.is_ok_and(|other| init(&other) != init(driver))
}
