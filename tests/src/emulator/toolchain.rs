//! Has g++ build the machine, once, and each kernel.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tile_kernel::__private::Header;

use super::cache;

macro_rules! files {
    ($folder:literal: $($name:literal),+) => {
        &[$(($name, include_str!(concat!($folder, "/", $name)))),+]
    };
}

const MACHINE: &[(&str, &str)] = files!("machine":
    "machine.h", "block.h", "fiber.h", "cluster.cpp", "copies.cpp", "floats.cpp", "inline_ptx.cpp",
    "matrix.cpp", "mbarrier.cpp", "memory.cpp", "scheduler.cpp", "sync.cpp", "tma.cpp", "undefined.cpp",
    "wgmma.cpp");

/// `cuda.h`, and an `x.h` for each `x.cuh` of the compiler that holds PTX.
const HOST: &[(&str, &str)] = files!("host":
    "cuda.h", "ptx.h", "ptx_async.h", "ptx_atomic.h", "ptx_cluster.h", "ptx_fast.h", "ptx_fp8.h", "ptx_hopper.h", "ptx_mma.h");

/// The machine walks the frame pointers to tell where a thread is.
const COMMON_FLAGS: &str = "-std=c++17 -fPIC -pipe -fno-omit-frame-pointer -ffp-contract=off";
const MACHINE_FLAGS: &str = "-O2 -Wall -Wextra -shared -fno-optimize-sibling-calls \
    -fno-strict-aliasing -fno-semantic-interposition -ftls-model=initial-exec -Wl,-Bsymbolic";
/// Optimising would take longer than most tests run, and might duplicate a barrier's call site.
const KERNEL_FLAGS: &str = "-O0 -w -fvisibility=hidden -fno-exceptions -fno-plt \
    -fno-asynchronous-unwind-tables -fno-sanitize-recover=all \
    -fsanitize=signed-integer-overflow,shift-exponent,integer-divide-by-zero,bounds";

/// A kernel in CUDA C.
#[derive(Debug)]
pub struct Source<'a> {
    /// The files that go before the text, in order.
    pub headers: &'a [&'a Header],
    /// Preprocessor definitions for the text, as `TK_FLAG_3=1`.
    pub defines: &'a [String],
    /// The kernel's text.
    pub text: &'a str,
    /// The name of its `__global__` function.
    pub entry: &'a str,
    /// The architecture, as 80 for `sm_80`.
    pub arch: u32,
}

/// The files of one kernel.
#[derive(Debug)]
pub(super) struct Build {
    prelude: PathBuf,
    source: PathBuf,
    pub(super) library: PathBuf,
}

impl Build {
    pub(super) fn of(source: &Source<'_>) -> Result<Self, String> {
        let prelude = prelude(source)?;
        let mut text = String::new();
        for define in source.defines {
            writeln!(text, "#define {}", define.replacen('=', " ", 1)).unwrap();
        }
        text += &without_asm_constraints(source.text);
        writeln!(text, "\n#line 1 \"<entry>\"\nEMULATOR_ENTRY({})", source.entry).unwrap();

        let stem = cache::stem(source.entry, (&prelude, &text));
        let build = Self {
            prelude,
            source: stem.with_extension("cpp"),
            library: stem.with_extension("so"),
        };
        cache::ensure_text(&build.source, &text)?;
        build.compile(&build.library, "-g0")?;
        Ok(build)
    }

    fn compile(&self, library: &Path, debug_flag: &str) -> Result<(), String> {
        cache::ensure(library, |draft| {
            let mut command = gxx(KERNEL_FLAGS, draft);
            command.args([debug_flag, "-shared", "-nostdlib", "-include"]).arg(&self.prelude);
            run(command.arg(&self.source).arg(machine()?)).map(drop)
        })
    }

    /// The functions and lines of `calls`, which are offsets in the library. Debug information
    /// slows a build and changes no code, so it is made only now.
    pub(super) fn backtrace(&self, calls: &[usize]) -> String {
        let library = self.library.with_extension("debug");
        let look_up = || {
            self.compile(&library, "-g1")?;
            let offsets = calls.iter().map(|offset| format!("{offset:#x}"));
            run(Command::new("addr2line").arg("-Cfpse").arg(&library).args(offsets))
        };
        let lines = if calls.is_empty() { String::new() } else { look_up().unwrap_or_default() };
        let frames = lines.lines().take_while(|line| !line.contains("machine::call"));
        let frames: String = frames.map(|line| format!("\n  in {line}")).collect();
        format!("{frames}\n  compiled from {}", self.source.display())
    }
}

/// The machine's library. Its sources lie beside it.
pub(super) fn machine() -> Result<PathBuf, String> {
    static LIBRARY: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let build = || {
        let folder = cache::stem("machine", (MACHINE, COMMON_FLAGS, MACHINE_FLAGS));
        let library = folder.join("machine.so");
        cache::ensure(&library, |draft| {
            // As one unit, the standard headers are read once.
            let mut command = gxx(MACHINE_FLAGS, draft);
            for (name, text) in MACHINE {
                cache::ensure_text(&folder.join(name), text)?;
                command.arg("-include").arg(folder.join(name));
            }
            run(command.args(["-x", "c++", "/dev/null", "-ldl"])).map(drop)
        })?;
        Ok(library)
    };
    LIBRARY.get_or_init(build).clone()
}

/// The precompiled headers of `source`, with the host's in place of those that hold PTX.
fn prelude(source: &Source<'_>) -> Result<PathBuf, String> {
    let host_file = |name: &str| {
        let found = HOST.iter().find(|file| file.0 == name).copied();
        found.ok_or_else(|| format!("the emulator has no host/{name}"))
    };
    let mut files = vec![host_file("cuda.h")?];
    for header in source.headers {
        files.push(match header.name.strip_suffix(".cuh") {
            Some(name) if name.starts_with("ptx") => host_file(&format!("{name}.h"))?,
            _ => (header.name, header.text),
        });
    }
    let mut text = format!("#define __CUDA_ARCH__ {}0\n", source.arch);
    for (name, contents) in files {
        write!(text, "#line 1 \"{name}\"\n{contents}\n").unwrap();
    }

    let machine = machine()?;
    let stem = cache::stem("prelude", (&text, KERNEL_FLAGS, &machine));
    let header = machine.with_file_name(stem.file_name().unwrap_or_default()).with_extension("h");
    cache::ensure_text(&header, &text)?;
    cache::ensure(&header.with_extension("h.gch"), |draft| {
        run(gxx(KERNEL_FLAGS, draft).args(["-x", "c++-header"]).arg(&header)).map(drop)
    })?;
    Ok(header)
}

/// Turns the operands of `TK_INLINE_PTX`, such as `"=f"(y)`, into plain expressions.
fn without_asm_constraints(text: &str) -> String {
    let mut text = text.to_owned();
    if text.contains("TK_INLINE_PTX") {
        for register in ["h", "r", "l", "f", "d"] {
            for modifier in ["", "=", "=&"] {
                text = text.replace(&format!("\"{modifier}{register}\"("), "(");
            }
        }
    }
    text
}

fn gxx(flags: &str, output: &Path) -> Command {
    let mut command = Command::new("g++");
    command.args(COMMON_FLAGS.split_whitespace()).args(flags.split_whitespace());
    command.arg("-o").arg(output);
    command
}

fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|e| format!("the emulator needs {program}: {e}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
