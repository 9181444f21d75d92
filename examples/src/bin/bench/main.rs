//! Checks and times the kernel library on the workloads of `examples/peers`, by the same method.
//!
//! This process leaves the GPU to children, so a kernel that hangs or breaks its context costs one
//! workload and not the run.

mod child;
mod cold_start;
mod launch_cost;
mod report;
mod table;
mod throughput;
mod timer;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use tile_kernel::Device;
use tile_kernel_examples::workloads::Outcome;

use child::Message;
use report::{Machine, Report, Row};
use table::{Method, WORKLOADS};

const USAGE: &str = "usage: bench [--only NAME]... [--json FILE] [--portable]
  --only NAME  run the ids that contain NAME
  --json FILE  write the rows here
  --portable   use no lowering that is specific to this card";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((first, ids)) if first == child::FLAG => work(ids),
        Some((first, _)) if first == "--help" || first == "-h" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => supervise(&arguments),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

#[derive(Default)]
struct Options {
    ids: Vec<&'static str>,
    json: Option<PathBuf>,
    portable: bool,
}

fn parse(arguments: &[String]) -> Outcome<Options> {
    let (mut options, mut parts) = (Options::default(), Vec::new());
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(flag) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("`{flag}` needs a value\n{USAGE}"));
        match flag {
            "--only" => parts.push(value()?),
            "--json" => options.json = Some(value()?.into()),
            "--portable" => options.portable = true,
            _ => return Err(format!("there is no option `{flag}`\n{USAGE}").into()),
        }
    }
    let ids = || WORKLOADS.iter().map(|workload| workload.0);
    if let Some(part) = parts.iter().find(|&part| !ids().any(|id| id.contains(part))) {
        let ids = ids().collect::<Vec<_>>().join(", ");
        return Err(format!("no id contains `{part}`; the ids are {ids}").into());
    }
    let chosen = |id: &&str| parts.is_empty() || parts.iter().any(|part| id.contains(part));
    Ok(Options { ids: ids().filter(chosen).collect(), ..options })
}

fn supervise(arguments: &[String]) -> Outcome {
    let began = Instant::now();
    let Options { ids, json, portable } = parse(arguments)?;
    let mut report = Report::new(json, if portable { "_portable" } else { "" })?;
    let lowerings =
        ("TILE_KERNEL_LOWERINGS", OsStr::new(if portable { "portable" } else { "all" }));
    let (cold, warm): (Vec<&str>, Vec<&str>) =
        ids.iter().partition(|id| matches!(table::find(id), Some(Method::ColdStart(_))));

    // The first child also describes the machine, so it runs even with nothing else to do.
    let mut pending = &warm[..];
    while !report.has_machine() || !pending.is_empty() {
        let ended = child::run(pending, &[lowerings], |message| match message {
            Message::Machine(machine) => report.describe(machine),
            Message::Row(row) => report.add(row),
            Message::Finished => pending = &pending[1..],
        });
        match (ended, pending) {
            (Ok(()), _) => {}
            (Err(error), [id, rest @ ..]) if report.has_machine() => {
                report.add(Row::failed(id, "", "", &error));
                pending = rest;
            }
            (Err(error), _) => return Err(format!("the benchmark needs a GPU ({error})").into()),
        }
    }
    for id in cold {
        let rows = cold_start::measure(id, lowerings)
            .unwrap_or_else(|e| vec![Row::failed(id, "", "", &e)]);
        rows.into_iter().for_each(|row| report.add(row));
    }
    println!("{:.0} s in all", began.elapsed().as_secs_f64());
    report.finish()
}

/// The child's part. It leaves early if a workload has broken the context.
fn work(ids: &[String]) -> Outcome {
    let device = Device::cuda(0)?;
    child::send(&Message::Machine(Machine::of(&device)));
    for id in ids {
        let outcome = match table::find(id).ok_or("there is no such id")? {
            Method::Throughput(workload) => throughput::measure(&device, id, workload),
            Method::ColdStart(workload) => cold_start::first_call(&device, id, workload),
            Method::Custom(measure) => measure(&device, id),
        };
        if let Err(error) = outcome {
            child::send(&Message::Row(Row::failed(id, "", "", &error)));
        }
        child::send(&Message::Finished);
        if device.synchronize().is_err() {
            break;
        }
    }
    Ok(())
}
