//! g++ accepts much that NVRTC does not, so NVRTC also compiles whatever the emulator runs.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once};
use std::{env, fs};

use tile_kernel::{Error, ErrorKind, Lowering};

use super::cache;
use crate::devices::skip;
use crate::sass::{disassemble, touches_a_dot_in_flight};

/// Has NVRTC accept `lowering` for `sm_<arch>` with `flags` on, unless it has done so before.
/// ptxas takes most of the time, so it runs only for new inline PTX, or to count registers.
///
/// Without NVRTC this is skipped, unless `TILE_KERNEL_NVRTC` says where it should be.
pub fn check_compiles(lowering: &Lowering, arch: u32, flags: &[&str]) -> Result<(), String> {
    compile(lowering, arch, flags, lowering.cuda().contains("shrink_registers<")).map(drop)
}

/// As [`check_compiles`], but optimised as for a launch. It gives NVRTC's log.
pub fn optimised_log(lowering: &Lowering, arch: u32, flags: &[&str]) -> Result<String, String> {
    compile(lowering, arch, flags, true)
}

/// Has ptxas's code for `sm_90a` leave alone what a `wgmma` in flight writes. Without nvdisasm this
/// is skipped.
pub(super) fn check_machine_code(lowering: &Lowering, flags: &[&str]) -> Result<(), String> {
    static SAID_SO: Once = Once::new();

    if !lowering.cuda().contains("wgmma_commit") {
        return Ok(());
    }
    if env::var_os("TILE_KERNEL_NVDISASM").is_none() {
        SAID_SO.call_once(|| {
            skip("the check of machine code, for want of nvdisasm; tests/run fetches it")
        });
        return Ok(());
    }
    let chosen = env::var_os("TILE_KERNEL_NVRTC");
    let stem = cache::stem(lowering.entry(), (lowering.source(), flags, chosen));
    cache::ensure(&stem.with_extension("checked"), |file| {
        let sass = disassemble(lowering, flags, file.parent().expect("it is in the cache"));
        match touches_a_dot_in_flight(&sass.unwrap_or_default()) {
            Some(instruction) => Err(format!("{lowering:?} has `{instruction}` under its `wgmma`")),
            None => cache::write(file, ""),
        }
    })
}

fn compile(
    lowering: &Lowering,
    arch: u32,
    flags: &[&str],
    optimise: bool,
) -> Result<String, String> {
    const MISSING: &str = "NVRTC's checks, as it is not installed; tests/run fetches it";
    static SAID_SO: Once = Once::new();

    let chosen = env::var_os("TILE_KERNEL_NVRTC");
    let stem = cache::stem(lowering.entry(), (lowering.source(), arch, flags, optimise, &chosen));
    let path = stem.with_extension("nvrtc");
    let outcome = cache::ensure(&path, |file| match log_of(lowering, arch, flags, optimise) {
        Ok(log) => cache::write(file, &log),
        Err(e) if e.kind() == ErrorKind::NoNvrtc && chosen.is_none() => Err(MISSING.to_owned()),
        Err(error) => Err(error.to_string()),
    });
    if outcome.as_ref().is_err_and(|error| error == MISSING) {
        SAID_SO.call_once(|| skip(MISSING));
        return Ok(String::new());
    }
    let log = outcome.and_then(|()| fs::read_to_string(path).map_err(|error| error.to_string()))?;
    match has_registers_to_trade(lowering, &log) {
        Some(false) => Err(format!("{lowering:?} would wait for registers that it lacks: {log}")),
        _ => Ok(log),
    }
}

/// ptxas's log, which is empty if it need not run: it has accepted each piece of inline PTX before,
/// and NVRTC wrote the rest.
fn log_of(lowering: &Lowering, arch: u32, flags: &[&str], optimise: bool) -> Result<String, Error> {
    static ACCEPTED: Mutex<BTreeSet<(u32, bool, String)>> = Mutex::new(BTreeSet::new());

    let mut pieces = BTreeSet::new();
    if !optimise {
        let ptx = lowering.quick_ptx(arch, flags)?;
        let is_specific = ptx.contains(&format!(".target sm_{arch}a"));
        pieces.extend(inline_ptx(&ptx).map(|piece| (arch, is_specific, piece)));
        if pieces.is_subset(&ACCEPTED.lock().unwrap()) {
            return Ok(String::new());
        }
    }
    let log = lowering.compile(arch, flags)?.log;
    ACCEPTED.lock().unwrap().append(&mut pieces);
    Ok(log)
}

/// Each `asm` statement's text, without the numbers of its registers.
fn inline_ptx(ptx: &str) -> impl Iterator<Item = String> {
    ptx.split("// begin inline asm").skip(1).map(|rest| {
        let mut is_register = false;
        let is_kept = |&letter: &char| {
            is_register = letter == '%' || is_register && letter.is_ascii_alphanumeric();
            !(is_register && letter.is_ascii_digit())
        };
        rest.split("// end inline asm").next().unwrap_or(rest).chars().filter(is_kept).collect()
    })
}

/// If its warpgroups trade registers: whether ptxas launches it with enough.
fn has_registers_to_trade(lowering: &Lowering, log: &str) -> Option<bool> {
    let number = |text: &str, before: &str| {
        text.split_once(before)?.1.split(['>', ' ']).next()?.parse::<u32>().ok()
    };
    let (cuda, threads) = (lowering.cuda(), lowering.threads());
    let (producer, consumer) =
        (number(cuda, "shrink_registers<")?, number(cuda, "grow_registers<")?);
    let (each, wanted) = (number(log, "Used ")?, producer * 128 + consumer * (threads - 128));
    Some((producer..=consumer).contains(&each) && wanted <= each * threads)
}

#[test]
fn inline_ptx_differs_by_instructions_and_immediates_alone() {
    let ptx = "add.s32 %r1, %r2, 3;\n// begin inline asm\nld.v2.b32 {%r10, %r2}, [%rd7+16];\n// end inline asm";
    assert_eq!(inline_ptx(ptx).collect::<Vec<_>>(), ["\nld.v2.b32 {%r, %r}, [%rd+16];\n"]);
}
