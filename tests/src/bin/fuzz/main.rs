//! Long runs of random kernels. `docs/guarantees.md` describes them.

mod workshop;

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::{env, io, thread};

use tile_kernel::Device;
use tile_kernel_tests::random::generator::{Program, Series, generate, module};
use workshop::{Named, Workshop};

const USAGE: &str =
    "usage: fuzz run SEEDS [JOBS]      compare the CPU device with a GPU, or else the emulator
       fuzz shrink SEED [JOBS]    find a small kernel that fails as this one does
       fuzz show SEED             print a kernel
       fuzz build SEEDS PROGRAM   make a program of the kernels, which needs no cargo
SEEDS is a number, or a range such as 0..1000. Those of 0..1000:3, every third, have products,
and those of 3..1000:6 are loops of the kinds that are pipelined.
Those of odd_0..1000 also have sides of any length, parts of tiles, closures, structs and enums.
Those of fast_0..1000 compare fast_math with the exact kernel, on one device, and do not shrink.";

/// The kernels of one run of rustc.
const BATCH: usize = 50;
/// The same while shrinking, where the first candidate that fails ends the round.
const CANDIDATES: usize = 6;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let seeds = arguments.get(1).copied().unwrap_or_default();
    let named = [Series::Odd, Series::FastMath]
        .into_iter()
        .find(|series| seeds.starts_with(series.prefix()));
    let series = named.unwrap_or(Series::Plain);
    let seeds = parse_seeds(seeds.trim_start_matches(series.prefix()));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let jobs = arguments.get(2).map_or(Some(cores), |jobs| jobs.parse().ok().filter(|&n| n > 0));
    let subject = if Device::cuda_count() > 0 { "gpu" } else { "emulator" };
    let failures = match (&arguments[..], seeds.as_deref(), jobs) {
        (["run", _] | ["run", _, _], Some(seeds), Some(jobs)) => run(seeds, series, subject, jobs)?,
        (["shrink", _] | ["shrink", _, _], Some(&[seed]), Some(jobs))
            if series != Series::FastMath =>
        {
            shrink(seed, series, subject, jobs)?
        }
        (["show", _], Some(seeds), _) => {
            kernels(seeds, series).values().for_each(|source| print!("{source}"));
            0
        }
        (["build", _, program], Some(seeds), _) => {
            report(&Workshop::open()?.build(&kernels(seeds, series), Path::new(program))?)
        }
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    };
    Ok(ExitCode::from(u8::from(failures > 0)))
}

fn parse_seeds(text: &str) -> Option<Vec<u64>> {
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let Some((start, end)) = range.split_once("..") else { return Some(vec![text.parse().ok()?]) };
    let step: NonZeroUsize = step.parse().ok()?;
    Some((start.parse().ok()?..end.parse().ok()?).step_by(step.get()).collect())
}

fn kernels(seeds: &[u64], series: Series) -> Named<String> {
    seeds.iter().map(|&seed| module(seed, series)).collect()
}

fn report(failures: &Named<String>) -> usize {
    for (name, failure) in failures {
        println!("{name} failed: {}", failure.lines().take(20).collect::<Vec<_>>().join("\n"));
    }
    failures.len()
}

/// Gives the number of kernels that failed.
fn run(seeds: &[u64], series: Series, subject: &str, jobs: usize) -> io::Result<usize> {
    let (workshop, mut failed) = (Workshop::open()?, 0);
    for batch in seeds.chunks(BATCH) {
        let (failures, totals) = workshop.check(&kernels(batch, series), subject, jobs)?;
        failed += report(&failures);
        println!("seeds {} to {}, {subject}: {totals}", batch[0], batch[batch.len() - 1]);
    }
    println!("{failed} of {} kernels failed", seeds.len());
    if failed > 0 {
        let advice = if series == Series::FastMath { "" } else { "; try `fuzz shrink SEED`" };
        println!("their sources are in {}{advice}", workshop.folder.display());
    }
    Ok(failed)
}

/// Gives the number of kernels that failed, 0 or 1.
fn shrink(seed: u64, series: Series, subject: &str, jobs: usize) -> io::Result<usize> {
    let workshop = Workshop::open()?;
    let first_failure = |candidates: &[Program], wanted: &dyn Fn(&str) -> bool| {
        let names = (0..).map(|i| format!("seed_{seed}_{i}"));
        let named: Named<Program> = names.zip(candidates.iter().cloned()).collect();
        let sources = named.iter().map(|(name, kernel)| (name.clone(), kernel.source(name)));
        let failures = workshop.check(&sources.collect(), subject, jobs)?.0;
        let found = failures.into_iter().find(|(_, failure)| wanted(failure));
        io::Result::Ok(found.map(|(name, failure)| (named[&name].clone(), failure)))
    };
    let Some((mut kernel, mut failure)) = first_failure(&[generate(seed, series)], &|_| true)?
    else {
        println!("seed {seed} does not fail");
        return Ok(0);
    };
    // A wrong result must not shrink to a refusal, nor the other way round.
    let is_refusal = |failure: &str| failure.contains(": error");
    let was_refusal = is_refusal(&failure);
    'smaller: loop {
        eprintln!("{} lines fail", kernel.size().0);
        for candidates in kernel.simplifications().chunks(CANDIDATES) {
            if let Some(found) = first_failure(candidates, &|f| is_refusal(f) == was_refusal)? {
                (kernel, failure) = found;
                continue 'smaller;
            }
        }
        println!("{}\n{failure}", kernel.source(&format!("seed_{seed}")));
        return Ok(1);
    }
}
