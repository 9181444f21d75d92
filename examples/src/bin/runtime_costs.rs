//! What the runtime costs on a GPU's host: the figures of `docs/runtime.md`.
//!
//! `cargo run --release --bin runtime_costs`

use std::error::Error;
use std::process::Command;
use std::time::Instant;
use std::{env, fs, thread};

use tile_kernel::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use tile_kernel::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Launched = Result<(), tile_kernel::Error>;

const LEN: usize = 1024;
const ROUNDS: usize = 15;

#[tile_kernel(BLOCK = tune([1024, 2048, 4096]))]
fn tuned<const BLOCK: usize>(x: &[f32], y: &[f32], out: &mut [f32]) {
    let start = program_id(0) * BLOCK;
    let sum = x.tile([start], [BLOCK]).load() + y.tile([start], [BLOCK]).load();
    out.tile([start], [BLOCK]).store(sum);
}

specialize!(untuned = tuned(BLOCK = 1024));

fn launch_tuned(device: &Device, x: &Buffer<f32>, out: &mut Buffer<f32>) -> Launched {
    tuned(x, x, out).launch_with(device, |meta| (LEN.div_ceil(meta.BLOCK),))
}

fn launch_untuned(device: &Device, x: &Buffer<f32>, out: &mut Buffer<f32>) -> Launched {
    untuned(x, x, out).launch(device, (1,))
}

fn main() -> Outcome {
    if let Some(kernel) = env::args().nth(1) {
        return first_result(&kernel);
    }
    let device = Device::cuda(0)?;
    println!("{device}; medians");
    first_results()?;
    warm_launches(&device)?;
    new_sizes(&device)?;
    graphs(&device)?;
    small_copies(&device)?;
    large_copies(&device)?;
    million_launches(&device)
}

/// Prints the milliseconds from a ready context and inputs to a checked result, and whether NVRTC
/// was loaded.
fn first_result(kernel: &str) -> Outcome {
    let launch = match kernel {
        "tuned" => launch_tuned,
        "untuned" => launch_untuned,
        _ => return Err("usage: runtime_costs".into()),
    };
    let device = Device::cuda(0)?;
    let (x, mut out) = (device.upload(&[1.0; LEN])?, device.zeros(LEN)?);
    let started = Instant::now();
    launch(&device, &x, &mut out)?;
    assert_eq!(out.to_vec()?, [2.0; LEN]);
    let milliseconds = started.elapsed().as_secs_f64() * 1e3;
    println!("{milliseconds} {}", fs::read_to_string("/proc/self/maps")?.contains("libnvrtc"));
    Ok(())
}

fn first_results() -> Outcome {
    for kernel in ["untuned", "tuned"] {
        let mut runs = [(); 2].map(|()| (Vec::new(), false));
        for _ in 0..3 {
            let cache = tempfile::tempdir()?;
            for (times, any_loaded) in &mut runs {
                let mut child = Command::new(env::current_exe()?);
                let output = child.arg(kernel).env("TILE_KERNEL_CACHE", cache.path()).output()?;
                let (text, errors) =
                    (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
                let (time, loaded) = text.trim().split_once(' ').ok_or(errors)?;
                times.push(time.parse()?);
                *any_loaded |= loaded.parse::<bool>()?;
            }
        }
        for (cache, (times, loaded)) in ["empty cache", "second process"].into_iter().zip(runs) {
            let nvrtc = if loaded { "loaded" } else { "not loaded" };
            println!("first result, {kernel}, {cache}: {:.1} ms, NVRTC {nvrtc}", median(times));
        }
    }
    Ok(())
}

fn warm_launches(device: &Device) -> Outcome {
    let (x, mut out) = (device.zeros(LEN)?, device.zeros(LEN)?);
    let [untuned, tuned] = in_turns(device, 10_000, |which| {
        Ok([launch_untuned, launch_tuned][which](device, &x, &mut out)?)
    })?;
    println!("warm launch: {untuned:.2} µs untuned, {tuned:.2} µs tuned");
    Ok(())
}

/// The first launch at sizes that have not been tuned, on a device that takes the nearest result.
fn new_sizes(device: &Device) -> Outcome {
    let (serving, mut times) = (device.with_nearest_tuning(), Vec::new());
    for len in (1..=9).map(|doublings| LEN << doublings) {
        let (x, mut out) = (device.zeros(len)?, device.zeros(len)?);
        let started = Instant::now();
        tuned(&x, &x, &mut out).launch_with(&serving, |meta| (len.div_ceil(meta.BLOCK),))?;
        times.push(started.elapsed().as_secs_f64() * 1e6);
    }
    println!("first launch at a new size, with the nearest result: {:.0} µs", median(times));
    Ok(())
}

fn graphs(device: &Device) -> Outcome {
    let (x, mut out) = (device.zeros(LEN)?, device.zeros(LEN)?);
    let mut record =
        |device: &Device| (0..1000).try_for_each(|_| launch_untuned(device, &x, &mut out));
    let ours = device.capture(&mut record)?;

    let stream = device.stream().ok_or("not a GPU")?;
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    record(device)?;
    let theirs =
        stream.end_capture(CUgraphInstantiate_flags(0))?.ok_or("cudarc captured nothing")?;

    let [ours, theirs] =
        in_turns(
            device,
            20,
            |which| {
                if which == 0 { Ok(ours.launch()?) } else { Ok(theirs.launch()?) }
            },
        )?;
    println!("graph of 1,000 kernels: {ours:.1} µs, and {theirs:.1} µs through cudarc");
    Ok(())
}

/// The host's time for a call that moves 64 bytes, with a few milliseconds of work queued before it.
fn small_copies(device: &Device) -> Outcome {
    let (mut x, mut host) = (device.zeros::<u8>(64)?, device.pinned(64)?);
    let mut busy = device.zeros::<u8>(256 << 20)?;
    for name in ["write", "upload", "copy_from_pinned", "copy_to_pinned", "download"] {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            (0..25).try_for_each(|_| device.clear(&mut busy))?;
            let started = Instant::now();
            match name {
                "write" => device.write(&mut x, &[1; 64])?,
                "upload" => drop(device.upload(&[1_u8; 64])?),
                "copy_from_pinned" => device.copy_from_pinned(&host, 0, &mut x)?,
                "copy_to_pinned" => device.copy_to_pinned(&x, &mut host, 0)?,
                _ => drop(device.download(&x)?),
            }
            times.push(started.elapsed().as_secs_f64() * 1e6);
            device.synchronize()?;
        }
        println!("{name} of 64 bytes behind queued work: returns in {:.1} µs", median(times));
    }
    Ok(())
}

/// Each rate includes the wait for the copy, and making what the call returns.
fn large_copies(device: &Device) -> Outcome {
    for mebibytes in [4, 32, 256] {
        let values = vec![1_u8; mebibytes << 20];
        let (mut x, mut host) = (device.upload(&values)?, device.pinned(values.len())?);
        let mut rates = Vec::new();
        for name in ["write", "upload", "download", "copy_from_pinned", "copy_to_pinned"] {
            let mut times = Vec::new();
            for _ in 0..5 {
                let (started, mut made) = (Instant::now(), (None, None));
                match name {
                    "write" => device.write(&mut x, &values)?,
                    "upload" => made.0 = Some(device.upload(&values)?),
                    "download" => made.1 = Some(device.download(&x)?),
                    "copy_from_pinned" => device.copy_from_pinned(&host, 0, &mut x)?,
                    _ => device.copy_to_pinned(&x, &mut host, 0)?,
                }
                device.synchronize()?;
                times.push(started.elapsed().as_secs_f64());
                assert!(made.1.is_none_or(|read| read == values));
            }
            rates.push(format!("{name} {:.1}", values.len() as f64 / median(times) / 1e9));
        }
        println!("{mebibytes} MiB, in GB/s: {}", rates.join(", "));
    }
    Ok(())
}

fn million_launches(device: &Device) -> Outcome {
    let x = device.zeros(LEN)?;
    let context = device.stream().ok_or("not a GPU")?.context();
    let streams = (0..8).map(|_| device.new_stream()).collect::<Result<Vec<_>, _>>()?;
    for (stage, launches) in [("after 80,000", 10_000), ("after a million more", 125_000)] {
        let work = |stream: &Device| {
            let mut out = stream.zeros(LEN)?;
            (0..launches).try_for_each(|_| launch_tuned(stream, &x, &mut out))?;
            drop(out);
            stream.synchronize()
        };
        thread::scope(|scope| {
            let threads: Vec<_> = streams.iter().map(|each| scope.spawn(|| work(each))).collect();
            threads.into_iter().try_for_each(|each| each.join().expect("launches do not panic"))
        })?;
        let status = fs::read_to_string("/proc/self/status")?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or("?");
        let (free, total) = context.mem_get_info()?;
        let used = (total - free) >> 10;
        println!("8 threads, {stage} launches: host {}, device {used} kB", resident.trim());
    }
    Ok(())
}

/// The wall-clock microseconds of `run(0)` and of `run(1)`, each over `calls` calls and one
/// synchronisation, in alternating rounds after one to warm up.
fn in_turns(
    device: &Device,
    calls: u32,
    mut run: impl FnMut(usize) -> Outcome,
) -> Outcome<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..=ROUNDS {
        for (which, times) in times.iter_mut().enumerate() {
            let started = Instant::now();
            (0..calls).try_for_each(|_| run(which))?;
            device.synchronize()?;
            times.extend(
                (round > 0).then(|| started.elapsed().as_secs_f64() * 1e6 / f64::from(calls)),
            );
        }
    }
    Ok(times.map(median))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
