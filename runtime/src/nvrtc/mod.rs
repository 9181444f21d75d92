//! CUDA C to machine code, through NVRTC.

mod library;
mod locate;

use std::sync::OnceLock;
use std::time::Instant;

use library::Library;
pub(crate) use locate::identity;

use crate::cuda::driver::Version;
use crate::environment;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::table::{Flags, Lowering};

/// What NVRTC makes of a [`Lowering`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The machine code, as `cuobjdump` and the driver read it.
    pub cubin: Vec<u8>,
    /// The PTX that it was assembled from.
    pub ptx: String,
    /// Warnings, and what `ptxas -v` says of registers and spills.
    pub log: String,
}

impl Compiled {
    /// The bytes that each thread spills from registers to memory.
    pub fn spill_bytes(&self) -> u32 {
        let counts = self.log.split([',', '\n']).filter_map(|part| {
            part.trim().strip_suffix(" bytes spill stores")?.parse::<u32>().ok()
        });
        counts.sum()
    }

    /// What ptxas warns of, such as that it has serialised `wgmma`s.
    pub fn warnings(&self) -> Vec<&str> {
        let lines =
            self.log.lines().filter_map(|line| line.strip_prefix("ptxas ")?.split_once(": "));
        lines
            .filter(|(level, text)| level.starts_with("warning") || text.starts_with("(C7"))
            .map(|line| line.1)
            .collect()
    }
}

/// All that decides what one version of NVRTC produces.
#[derive(Hash)]
pub(crate) struct Job {
    kernel: &'static str,
    source: String,
    options: Vec<String>,
}

impl Job {
    pub(crate) fn new(lowering: &Lowering, flags: Flags, arch: u32) -> Result<Self> {
        let suffix = if lowering.code.arch_specific { "a" } else { "" };
        let mut options = vec![
            format!("--gpu-architecture=sm_{arch}{suffix}"),
            // The compiler writes out each fused multiply-add that `fast_math` allows.
            "--fmad=false".to_owned(),
            "--std=c++17".to_owned(),
            "--ptxas-options=-v".to_owned(),
        ];
        options.extend(flags.defines(lowering.table).map(|define| format!("-D{define}")));
        let mut source = lowering.source();
        if environment::switch("TILE_KERNEL_LINE_INFO")? == Some(true) {
            options.push("--generate-line-info".to_owned());
            source = repeat_line_directives(&source);
        }
        Ok(Self { kernel: lowering.table.name, source, options })
    }
}

/// `#line` counts on from where it stands, but all the CUDA C up to the next is one line of Rust.
fn repeat_line_directives(source: &str) -> String {
    let (mut repeated, mut directive, mut continued) = (String::new(), "", false);
    for line in source.split_inclusive('\n') {
        if line.trim_start().starts_with("#line ") {
            directive = line;
        } else {
            repeated.extend([if continued { "" } else { directive }, line]);
            continued = line.trim_end().ends_with('\\');
        }
    }
    repeated
}

fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    LIBRARY.get_or_init(|| Library::load(locate::installation()?)).as_ref().map_err(Error::clone)
}

pub(crate) fn version() -> Result<Version> {
    library().map(|library| library.version)
}

pub(crate) fn compile(job: &Job, with_ptx: bool) -> Result<Compiled> {
    let (library, started) = (library()?, Instant::now());
    let mut options: Vec<&str> = job.options.iter().map(String::as_str).collect();
    // Leaves out built-in declarations that generated code never uses.
    options.push("--minimal");
    if library.version >= (12, 9) {
        // NVRTC's own cache would start the driver, and lose the log.
        options.push("--no-cache");
    }
    let (kernel, target) = (job.kernel, options[0]);
    let compiled = library
        .compile(&format!("{kernel}.cu"), &job.source, &options, with_ptx)
        .map_err(|log| refusal(library.version, kernel, target, &log))?;
    log::info!("compiled `{kernel}` with {target} in {:.1?}", started.elapsed());
    log::trace!("{}", compiled.log);
    Ok(compiled)
}

/// The likeliest cause of a failed compile, with its remedy.
fn refusal(version: Version, kernel: &str, target: &str, log: &str) -> Error {
    let (kind, what) = if log.contains("--gpu-architecture") {
        let what = format!(
            "does not know {target}; install a newer one, and name it in TILE_KERNEL_NVRTC"
        );
        (ErrorKind::NoNvrtc, what)
    } else if log.contains("nvrtc-builtins") {
        let what = format!(
            "lacks its builtins library, which belongs in the same folder; install it again\n{log}"
        );
        (ErrorKind::NoNvrtc, what)
    } else {
        let what = format!(
            "refused `{kernel}`; unless its inline PTX is wrong, this is a bug in tile-kernel\n{log}"
        );
        (ErrorKind::Compile, what)
    };
    Error::new(kind, format!("NVRTC {}.{} {what}", version.0, version.1))
}

impl Lowering {
    /// Compiles it for an architecture, with the named [`flags`](Self::flags) on and the rest off.
    /// This needs NVRTC but no GPU, and uses no cache.
    pub fn compile(&self, arch: u32, flags: &[&str]) -> Result<Compiled> {
        compile(&self.job(arch, flags)?, true)
    }

    /// Only its PTX, with no optimisation, for tests that ask whether NVRTC accepts it.
    #[doc(hidden)]
    pub fn quick_ptx(&self, arch: u32, flags: &[&str]) -> Result<String> {
        let mut job = self.job(arch, flags)?;
        job.options[0] = job.options[0].replace("sm_", "compute_");
        if version()? >= (12, 9) {
            job.options.push("--Ofast-compile=max".to_owned());
        }
        Ok(compile(&job, true)?.ptx)
    }

    fn job(&self, arch: u32, flags: &[&str]) -> Result<Job> {
        let (kernel, known) = (self.table.name, self.flags());
        let mut bits = 0;
        for flag in flags {
            match known.iter().position(|known| known == flag) {
                Some(position) => bits |= 1 << position,
                None => fail!(
                    InvalidSetting,
                    "`{flag}` is not among the flags of `{kernel}`: {known:?}"
                ),
            }
        }
        if !self.runs_on(arch) {
            fail!(Unsupported, "{self:?} needs {}, not sm_{arch}", self.architectures());
        }
        Job::new(self, Flags(bits), arch)
    }
}
