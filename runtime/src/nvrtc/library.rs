//! NVRTC's C interface. cudarc's binding finds the library by name only, and this one by path.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use super::Compiled;
use super::locate::{Installation, OLDEST, too_old};
use crate::cuda::driver::Version;
use crate::error::{Result, fail};

type Program = *mut c_void;
type Text = *const c_char;
type Status = c_int;

/// A function that measures something that a program holds, and one that copies it.
type Getter = (
    unsafe extern "C" fn(Program, *mut usize) -> Status,
    unsafe extern "C" fn(Program, *mut u8) -> Status,
);

pub(super) struct Library {
    pub(super) version: Version,
    create:
        unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, *const Text) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    log: Getter,
    ptx: Getter,
    cubin: Getter,
    _files: (libloading::Library, Option<libloading::Library>),
}

impl Library {
    pub(super) fn load(installation: &Installation) -> Result<Self> {
        let path = installation.library.display();
        match Self::open(installation) {
            Ok(library) if library.version >= OLDEST => {
                log::debug!("loaded NVRTC {}.{} from {path}", library.version.0, library.version.1);
                Ok(library)
            }
            Ok(library) => Err(too_old(&installation.library, library.version)),
            Err(error) => fail!(
                NoNvrtc,
                "{path} does not load as NVRTC ({}); install it again, \
                 or name another in TILE_KERNEL_NVRTC",
                std::error::Error::source(&error).unwrap_or(&error)
            ),
        }
    }

    fn open(installation: &Installation) -> Result<Self, libloading::Error> {
        // SAFETY: the files are NVRTC by their names or by the user's word, the signatures are
        // those of `nvrtc.h`, and the files stay loaded beside the pointers.
        unsafe {
            // NVRTC opens its builtins by bare name, which finds them only if they are loaded.
            let builtins = installation
                .builtins
                .as_ref()
                .map(|path| libloading::Library::new(path))
                .transpose()?;
            let file = libloading::Library::new(&installation.library)?;
            let getter = |name: &str| -> Result<Getter, libloading::Error> {
                Ok((*file.get(format!("{name}Size"))?, *file.get(name)?))
            };
            Ok(Self {
                version: version_of(&file)?,
                create: *file.get("nvrtcCreateProgram")?,
                compile: *file.get("nvrtcCompileProgram")?,
                destroy: *file.get("nvrtcDestroyProgram")?,
                log: getter("nvrtcGetProgramLog")?,
                ptx: getter("nvrtcGetPTX")?,
                cubin: getter("nvrtcGetCUBIN")?,
                _files: (file, builtins),
            })
        }
    }

    /// The error is the log.
    pub(super) fn compile(
        &self,
        name: &str,
        source: &str,
        options: &[&str],
        with_ptx: bool,
    ) -> Result<Compiled, String> {
        let terminated = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (name, source) = (terminated(name)?, terminated(source)?);
        let options =
            options.iter().map(|option| terminated(option)).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<Text> = options.iter().map(|option| option.as_ptr()).collect();
        let text =
            |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned();

        // SAFETY: the strings end in zeros and outlive the program, which only this thread uses,
        // between its creation and its destruction. Each copy gets the room that NVRTC asked for.
        unsafe {
            let mut program = null_mut();
            match (self.create)(&mut program, source.as_ptr(), name.as_ptr(), 0, null(), null()) {
                0 => {}
                status => return Err(format!("nvrtcCreateProgram returned {status}")),
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let get = |(measure, copy): Getter| {
                let mut size = 0;
                measure(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    copy(program, bytes.as_mut_ptr());
                }
                bytes
            };
            let log = text(get(self.log));
            let ptx = if with_ptx { text(get(self.ptx)) } else { String::new() };
            let cubin = get(self.cubin);
            (self.destroy)(&mut program);
            if status != 0 || cubin.is_empty() && ptx.is_empty() {
                return Err(format!("{log}\nnvrtcCompileProgram returned {status}"));
            }
            Ok(Compiled { cubin, ptx, log })
        }
    }
}

/// Loads a file that has NVRTC's name just long enough to ask for its version.
pub(super) fn probe(path: &Path) -> Option<Version> {
    // SAFETY: the file is NVRTC by its name, and loading that has no other effect.
    unsafe { version_of(&libloading::Library::new(path).ok()?) }.ok()
}

/// # Safety
/// The file must be NVRTC.
unsafe fn version_of(file: &libloading::Library) -> Result<Version, libloading::Error> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the signature is that of `nvrtc.h`, and the pointers are to locals.
    unsafe {
        file.get::<unsafe extern "C" fn(*mut u32, *mut u32) -> Status>("nvrtcVersion")?(
            &mut major, &mut minor,
        );
    }
    Ok((major, minor))
}
