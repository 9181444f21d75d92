//! The disk cache, across processes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, cache};

use crate::kernels::{add, add_three, adjust, double, double_grid};
use crate::process::{Sandbox, on_each_driver, with_gpu};
use crate::{mock, refused};

fn run_add(_: &str) -> Result<(), Error> {
    add_three(&Device::cuda(0)?).map(drop)
}

fn run_tuned(_: &str) -> Result<(), Error> {
    let device = Device::cuda(0)?;
    let mut x = device.upload(&[1.0; 1000])?;
    double(&mut x).launch_with(&device, double_grid)?;
    assert!(mock::try_counters().is_some() || x.to_vec()? == [2.0; 1000]);
    println!("{}", double(&mut x).tune(&device, double_grid)?.to_string().replace('\n', "|"));
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    println!("NVRTC is {}", if maps.contains("libnvrtc") { "loaded" } else { "not loaded" });
    Ok(())
}

fn second_process_does_nothing_again(sandbox: &Sandbox) {
    let first = sandbox.step("first").run();
    assert_eq!((first.compiles(), first.searches(), first.count("NVRTC is loaded")), (3, 1, 1));
    let table = first.0.lines().find(|line| line.contains("double|")).unwrap();
    for step in [sandbox.step("second"), sandbox.step_without_nvrtc("shipped")] {
        let later = step.run();
        assert_eq!(
            (later.compiles(), later.searches(), later.count("NVRTC is not loaded")),
            (0, 0, 1)
        );
        assert_eq!((later.count(table), later.count("in the cache")), (1, 1), "{later:?}");
    }
}

#[test]
fn a_second_process_neither_compiles_nor_tunes() {
    let sandbox = Sandbox::mocked(run_tuned);
    second_process_does_nothing_again(&sandbox);
    let other_card = sandbox.step("").env("MOCK_NAME", "Another GPU").run();
    assert_eq!((other_card.compiles(), other_card.searches()), (0, 1));
    let other_arch = sandbox.step("").env("MOCK_ARCH", "89").run();
    assert_eq!((other_arch.compiles(), other_arch.searches()), (3, 1));
}

#[test]
fn a_second_process_neither_compiles_nor_tunes_on_a_gpu() {
    let sandbox = Sandbox::real(run_tuned);
    with_gpu(|| second_process_does_nothing_again(&sandbox));
}

/// Two kernels that differ only in a helper: not in name, file or line.
macro_rules! with_helper_that_adds {
    ($($module:ident $amount:literal),*) => {$(
        mod $module {
            use tile_kernel::prelude::*;

            #[tile_fn]
            fn step(x: i32) -> i32 {
                x + $amount
            }

            #[tile_kernel]
            pub fn bump(x: &mut [i32]) {
                x[0] = step(x[0]);
            }
        }
    )*};
}
with_helper_that_adds!(before 1, after 2);

on_each_driver! {
    fn a_changed_helper_is_compiled_again(device: &Device) -> Result<(), Error> {
        let (mut x, mut y) = (device.upload(&[1])?, device.upload(&[1])?);
        before::bump(&mut x).launch(device, (1,))?;
        after::bump(&mut y).launch(device, (1,))?;
        assert_eq!(crate::process::logged().compiles(), 2);
        assert!(!device.name().starts_with("NVIDIA") || (x.to_vec()?, y.to_vec()?) == (vec![2], vec![3]));
        Ok(())
    }
}

#[test]
fn damage_is_mended() {
    let sandbox = Sandbox::mocked(run_add);
    sandbox.step("").run();
    let [file] = &sandbox.cached()[..] else { panic!("{:?}", sandbox.cached()) };
    let whole = fs::read(file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() - 1], &[]] {
        fs::write(file, damaged).unwrap();
        let log = sandbox.step("").run();
        assert_eq!((log.compiles(), log.count("is damaged")), (1, 1));
        assert_eq!(fs::read(file).unwrap(), whole);
    }
}

#[test]
fn another_nvrtc_or_line_info_is_another_entry() {
    let sandbox = Sandbox::mocked(run_add);
    sandbox.step("").run();
    let file = &sandbox.cached()[0];
    let name = file.file_name().unwrap().to_str().unwrap();
    fs::rename(file, file.with_file_name(format!("{}-{:016x}.cubin", &name[..32], 1))).unwrap();
    assert_eq!(sandbox.step_without_nvrtc("").run().compiles(), 0);
    assert_eq!(sandbox.step("").run().compiles(), 1);

    let names_rust =
        |file: &&PathBuf| fs::read(file).unwrap().windows(10).any(|w| w == b"kernels.rs");
    assert_eq!(sandbox.cached().iter().filter(names_rust).count(), 0);
    assert_eq!(sandbox.step("").env("TILE_KERNEL_LINE_INFO", "on").run().compiles(), 1);
    assert_eq!(sandbox.cached().iter().filter(names_rust).count(), 1);
}

#[test]
fn processes_share_it() {
    let sandbox = Sandbox::mocked(run_add);
    for process in [(); 4].map(|()| sandbox.step("").start()) {
        assert_eq!(process.finish().count("WARN"), 0);
    }
    assert_eq!((sandbox.cached().len(), sandbox.step("").run().compiles()), (1, 0));
}

#[test]
fn it_keeps_to_its_size_and_to_its_own_files() {
    let sandbox = Sandbox::mocked(run_add);
    sandbox.step("").run();
    let entry = sandbox.cached().remove(0);
    fs::remove_file(&entry).unwrap();
    let plant = |name: &str, kib: u64, hours: u64| {
        let file = File::create(entry.with_file_name(name)).unwrap();
        file.set_len(kib << 10).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600 + 60)).unwrap();
        entry.with_file_name(name)
    };
    let ours = |suffix: &str| format!("{:032x}-{suffix}", 7);
    // The limit below gives a shard 128 KiB.
    let kept = [
        plant(&ours("1.cubin"), 80, 2),
        plant(&ours("2.being-written.partial"), 1, 0),
        plant("notes.txt", 900, 9),
    ];
    let removed = [plant(&ours("3.cubin"), 80, 3), plant(&ours("4.killed.partial"), 1, 2)];
    sandbox.step("").env("TILE_KERNEL_CACHE_MB", "2").run();
    assert!(entry.exists() && kept.iter().all(|file| file.exists()), "{:?}", sandbox.cached());
    assert!(!removed.iter().any(|file| file.exists()), "{:?}", sandbox.cached());
}

#[test]
fn a_disk_that_takes_nothing_is_only_a_warning() {
    let sandbox = Sandbox::mocked(|step| {
        if step == "full" {
            // SAFETY: these change only how this process's writes past 100 bytes fail.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 100, rlim_max: 100 });
            }
        }
        let reason = if step == "off" { "is off" } else { "cannot be written" };
        refused(cache::precompile(add::VARIANTS, 86), Cache, &[reason]);
        run_add(step)
    });
    let warning = "WARN the cache in";
    assert_eq!(sandbox.step("full").run().count(warning), 1);
    assert_eq!(sandbox.step("off").env("TILE_KERNEL_CACHE", "off").run().count(warning), 0);
    assert_eq!(sandbox.cached(), [] as [PathBuf; 0]);

    // Unlike a folder without permission, this stops root too.
    let file = sandbox.path().join("a file");
    fs::write(&file, "").unwrap();
    assert_eq!(sandbox.step("read-only").env("TILE_KERNEL_CACHE", file).run().count(warning), 1);
}

#[test]
fn it_lies_in_the_platforms_folder() {
    let sandbox = Sandbox::mocked(|expected| {
        assert_eq!(cache::directory(), Some(expected.into()));
        cache::set_directory(None);
        assert_eq!(cache::directory(), None);
        Ok(())
    });
    let step = |expected| sandbox.step(expected).unset("TILE_KERNEL_CACHE").env("HOME", "/home/a");
    step("/home/a/.cache/tile-kernel").unset("XDG_CACHE_HOME").run();
    step("/fast/tile-kernel").env("XDG_CACHE_HOME", "/fast").run();
}

fn fill_then_run(step: &str) -> Result<(), Error> {
    let device = Device::cuda(0)?;
    let arch = device.arch().unwrap();
    if step == "fill" {
        let lowerings = adjust::VARIANTS[0].lowerings().iter().filter(|each| each.runs_on(arch));
        assert_eq!(cache::precompile(adjust::VARIANTS, arch)?, 4 * lowerings.count());
        return Ok(());
    }
    let (x, mut out) = (device.upload(&[1.0; 9])?, device.zeros(8)?);
    for (start, negate) in [(0, false), (1, true)] {
        let (x, bias) = (x.slice(start..start + 8)?, negate.then(|| x.as_view()));
        adjust(x.reshape([1, 8])?, out.view_mut([1, 8])?, bias, negate).launch(&device, (1,))?;
    }
    assert!(mock::try_counters().is_some() || out.to_vec()? == [-2.0; 8]);
    refused(add_three(&device), NoNvrtc, &["pip install"]);
    Ok(())
}

#[test]
fn a_cache_filled_ahead_of_time_needs_no_nvrtc() {
    let sandbox = Sandbox::mocked(fill_then_run);
    sandbox.step("fill").run();
    sandbox.step_without_nvrtc("run").run();
}

#[test]
fn a_cache_filled_ahead_of_time_needs_no_nvrtc_on_a_gpu() {
    let sandbox = Sandbox::real(fill_then_run);
    with_gpu(|| {
        sandbox.step("fill").run();
        sandbox.step_without_nvrtc("run").run();
    });
}

#[test]
fn a_cache_too_small_to_fill_says_so() {
    let sandbox = Sandbox::mocked(|_| {
        refused(cache::precompile(add::VARIANTS, 80), Cache, &["TILE_KERNEL_CACHE_MB"]);
        refused(cache::precompile(add::VARIANTS, 9), Unsupported, &["sm_9;"]);
        Ok(())
    });
    sandbox.step("").env("TILE_KERNEL_CACHE_MB", "0").run();
}
