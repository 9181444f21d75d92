//! g++ accepts much that NVRTC does not, so NVRTC also compiles whatever the emulator runs.

use std::sync::Once;
use std::{env, fs};

use tile_kernel::{ErrorKind, Lowering};

use super::cache;
use crate::devices::skip;

/// Has NVRTC accept `lowering` for `sm_<arch>` with `flags` on, unless it has done so before.
/// Optimising takes most of the time, so it is left out unless registers must be counted.
///
/// Without NVRTC this is skipped, unless `TILE_KERNEL_NVRTC` says where it should be.
pub fn check_compiles(lowering: &Lowering, arch: u32, flags: &[&str]) -> Result<(), String> {
    compile(lowering, arch, flags, lowering.cuda().contains("shrink_registers<")).map(drop)
}

/// As [`check_compiles`], but optimised as for a launch. It gives NVRTC's log.
pub fn optimised_log(lowering: &Lowering, arch: u32, flags: &[&str]) -> Result<String, String> {
    compile(lowering, arch, flags, true)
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
    let compile = if optimise { Lowering::compile } else { Lowering::compile_quickly };
    let path = stem.with_extension("nvrtc");
    let outcome = cache::ensure(&path, |log| match compile(lowering, arch, flags) {
        Ok(compiled) => cache::write(log, &compiled.log),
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
