//! Compiles a kernel's variants into the archive that its crate embeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tile_kernel_compiler::archive::{Archive, Writer};
use tile_kernel_compiler::{Compiled, Error, compile_observed, ir};

use super::memo::Memo;

/// What rustc gives the thread that runs macros, since passes recurse as deeply as the front end.
const STACK_BYTES: usize = 16 << 20;

/// The bytes of shared memory that a variant's last lowering takes, and what takes them.
pub(super) type Footprint = (u32, String);

/// The name and text of each stage, under `keep_ir`.
pub(super) type Stages = Vec<(String, String)>;

pub(super) struct Packed {
    /// Record 0 is `outcomes`. One follows for each variant that compiled: its IR, and what it
    /// compiled to.
    pub(super) archive: Vec<u8>,
    pub(super) outcomes: Vec<Result<Footprint, Error>>,
    /// For each variant, or else empty.
    pub(super) stages: Vec<Stages>,
}

pub(super) fn pack(kernels: &[ir::Kernel], keep_ir: bool) -> Packed {
    let texts: Vec<String> = kernels.iter().map(ToString::to_string).collect();
    let memo = Memo::of(&texts);
    if let Some(archive) = memo.read().filter(|_| !keep_ir)
        && let Some(outcomes) = Archive::open(&archive).and_then(|archive| archive.get(0))
    {
        return Packed { archive, outcomes, stages: Vec::new() };
    }
    let (results, stages): (Vec<_>, _) = compile_on_threads(kernels, keep_ir).into_iter().unzip();
    let footprint = |result: &Result<Compiled, Error>| {
        let last = result.as_ref().map_err(Error::clone)?.lowerings.last();
        Ok(last.map(|last| (last.shared_bytes, last.shared_users.clone())).unwrap_or_default())
    };
    let outcomes: Vec<_> = results.iter().map(footprint).collect();
    let records =
        texts.into_iter().zip(results).filter_map(|(ir, result)| Some((ir, result.ok()?)));
    let (records, mut writer) = (Vec::from_iter(records), Writer::default());
    writer.push(&outcomes);
    records.iter().for_each(|record| writer.push(record));
    let archive = writer.finish();
    // A folder that cannot be written costs only time.
    let _ = memo.write(&archive);
    Packed { archive, outcomes, stages }
}

fn compile_on_threads(
    kernels: &[ir::Kernel],
    keep_ir: bool,
) -> Vec<(Result<Compiled, Error>, Stages)> {
    let results: Vec<_> = kernels.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(kernel) = kernels.get(index) else { break };
            results[index].get_or_init(|| compile_one(kernel, keep_ir));
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(kernels.len());
    thread::scope(|scope| {
        for _ in 1..threads {
            // This thread does the work of any that cannot start.
            let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn compile_one(kernel: &ir::Kernel, keep_ir: bool) -> (Result<Compiled, Error>, Stages) {
    let mut stages = Vec::new();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        if keep_ir {
            compile_observed(kernel, &mut |name, text| stages.push((name.into(), text.into())))
        } else {
            tile_kernel_compiler::compile(kernel)
        }
    }));
    let outcome = outcome.unwrap_or_else(|panic| {
        let cause = (panic.downcast_ref::<String>().map(String::as_str))
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error {
            at: ir::Location::default(),
            message: format!(
                "tile-kernel has a bug that this kernel reaches ({}); please report it",
                cause.unwrap_or("a panic")
            ),
            does_not_fit: false,
        })
    });
    (outcome, stages)
}
