//! The `main` of a program of random kernels. They run in child processes, so that a crash, a
//! hang or a broken CUDA context costs one kernel.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio, exit};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use tile_kernel::Device;

use super::{Agreement, Case, Subject};

const USAGE: &str = "usage: PROGRAM gpu|emulator [JOBS [KERNEL]...]
With 0 jobs the kernels run in this process, up to the first that fails.";

/// Checks the kernels that the command line names, or all. Prints `NAME failed: ..` for each that
/// fails, and then the totals.
pub fn run(cases: &[Case]) -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let jobs = arguments.get(1).map_or(Ok(cores), |jobs| jobs.parse());
    let names = arguments.get(2..).unwrap_or_default();
    let is_wanted = |case: &&Case| names.is_empty() || names.iter().any(|name| name == case.name);
    let cases: Vec<&Case> = cases.iter().filter(is_wanted).collect();
    let (Some(subject @ ("gpu" | "emulator")), Ok(jobs), false) =
        (arguments.first().map(String::as_str), jobs, cases.len() < names.len())
    else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    if jobs == 0 {
        return work(subject, &cases);
    }

    let agreed: Vec<Agreement> = thread::scope(|scope| {
        let share = |job| cases.iter().skip(job).step_by(jobs).map(|case| case.name).collect();
        let supervisors: Vec<_> =
            (0..jobs).map(share).map(|names| scope.spawn(|| supervise(subject, names))).collect();
        supervisors.into_iter().flat_map(|thread| thread.join().expect("no panic")).collect()
    });
    let results: usize = agreed.iter().map(|agreement| agreement.results).sum();
    let faults: usize = agreed.iter().map(|agreement| agreement.faults).sum();
    let (agreed, all) = (agreed.len(), cases.len());
    println!("{agreed} of {all} kernels agreed, on {results} results and {faults} faults");
    ExitCode::from(u8::from(agreed < all))
}

/// Has children check `names`, and gives an entry for each that agreed.
fn supervise(subject: &str, names: Vec<&str>) -> Vec<Agreement> {
    let (mut agreed, mut rest) = (Vec::new(), &names[..]);
    while !rest.is_empty() {
        let mut command = Command::new(env::current_exe().expect("the program has a path"));
        command.args([subject, "0"]).args(rest).stdout(Stdio::piped());
        let mut child = command.spawn().expect("the program can start itself");
        let mut report = String::new();
        for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
            let line = line.expect("the child writes text");
            let counts = line.split_once(" agreed: ").and_then(|(_, rest)| rest.split_once(' '));
            if let Some((Ok(results), Ok(faults))) = counts.map(|(a, b)| (a.parse(), b.parse())) {
                agreed.push(Agreement { results, faults });
                rest = &rest[1..];
                count_one();
            } else {
                report += &format!("{line}\n  ");
            }
        }
        let status = child.wait().expect("the child was started");
        if let Some((name, others)) = rest.split_first() {
            println!("{name} failed: {report}({status})");
            rest = if status.code() == Some(2) { &[] } else { others };
        }
    }
    agreed
}

/// Reports each hundred kernels that agree, so that a run that is cut short still shows its extent.
fn count_one() {
    static AGREED: AtomicUsize = AtomicUsize::new(0);
    let agreed = AGREED.fetch_add(1, Ordering::Relaxed) + 1;
    if agreed.is_multiple_of(100) {
        eprintln!("{agreed} have agreed so far");
    }
}

fn work(subject: &str, cases: &[&Case]) -> ExitCode {
    let (subject, patience) = match (subject == "gpu").then(|| Device::cuda(0)) {
        None => (Subject::Emulator, Duration::from_secs(600)),
        Some(Ok(device)) => (Subject::Gpu(device), Duration::from_secs(60)),
        Some(Err(error)) => {
            println!("{error}");
            return ExitCode::from(2);
        }
    };
    let (progress, watch) = mpsc::channel();
    thread::spawn(move || {
        let end = std::iter::repeat_with(|| watch.recv_timeout(patience)).find(Result::is_err);
        if end == Some(Err(mpsc::RecvTimeoutError::Timeout)) {
            println!("it did not end within {patience:?}");
            exit(1);
        }
    });
    for case in cases {
        match case.check(&subject) {
            Ok(Agreement { results, faults }) => {
                println!("{} agreed: {results} {faults}", case.name)
            }
            Err(difference) => {
                println!("{difference}");
                return ExitCode::FAILURE;
            }
        }
        progress.send(()).expect("the watch lasts as long as the sender");
    }
    ExitCode::SUCCESS
}
