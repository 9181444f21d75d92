//! Machines that lack a driver, a GPU or NVRTC, or keep them in other places.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tile_kernel::ErrorKind::*;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::skip;

use crate::kernels::{add, add_three, adjust};
use crate::process::Sandbox;
use crate::{mock, refused};

#[test]
fn with_no_driver_the_cpu_runs() {
    let sandbox = Sandbox::real(|_| {
        refused(Device::cuda(0), NoDriver, &["libcuda.so.1", "install one", "Device::cpu()"]);
        let device = Device::auto()?;
        assert_eq!(
            (device.is_gpu(), Device::cuda_count(), device.multiprocessors()),
            (false, 0, 1)
        );
        assert_eq!(add_three(&device)?, [2.0, 4.0, 6.0]);
        Ok(())
    });
    // The loader stops at the first file of that name, so this hides a real driver.
    fs::write(sandbox.path().join("libcuda.so.1"), "").unwrap();
    sandbox.step_without_nvrtc("").env("LD_LIBRARY_PATH", sandbox.path()).run();
}

#[test]
fn a_gpu_that_cannot_be_used_is_never_a_silent_cpu() {
    let sandbox = Sandbox::mocked(|step| {
        match step {
            "no GPU" => {
                refused(Device::cuda(0), NoDevice, &["0 GPU(s)", "CUDA_VISIBLE_DEVICES"]);
                assert!(!Device::auto()?.is_gpu());
            }
            "broken" => drop(refused(Device::auto(), Driver, &["MISMATCH", "nvidia-smi"])),
            "old driver" => drop(refused(Device::auto(), Unsupported, &["CUDA 11.8", "update it"])),
            "old card" => {
                drop(refused(Device::auto(), Unsupported, &["sm_75", "TILE_KERNEL_DEVICE=cpu"]))
            }
            "no NVRTC" => {
                let phrases = ["libnvrtc.so.13", "pip install nvidia-cuda-nvrtc`", "/nothing"];
                refused(add_three(&Device::auto()?), NoNvrtc, &phrases);
            }
            "not NVRTC" => {
                drop(refused(add_three(&Device::auto()?), NoNvrtc, &["does not load as NVRTC"]))
            }
            _ => drop(refused(
                add_three(&Device::auto()?),
                NoNvrtc,
                &["supports CUDA 12.0", "from NVRTC 1"],
            )),
        }
        Ok(())
    });
    sandbox.step("no GPU").env("MOCK_INIT", "100").run();
    sandbox.step("broken").env("MOCK_INIT", "803").run();
    sandbox.step("old driver").env("MOCK_VERSION", "11080").run();
    sandbox.step("old card").env("MOCK_ARCH", "75").run();
    sandbox.step_without_nvrtc("no NVRTC").run();
    sandbox.step("not NVRTC").env("TILE_KERNEL_NVRTC", mock::folder().join("libcuda.so.1")).run();
    sandbox.step("newer NVRTC").env("MOCK_VERSION", "12000").env("MOCK_REFUSES_CUBINS", "1").run();
}

/// As the toolkit's, it has the driver's `SONAME`, and every call gives `CUDA_ERROR_STUB_LIBRARY`.
const STUB: &str =
    r#"extern "C" { int cuInit() { return 34; } int cuDriverGetVersion() { return 34; } }"#;

#[test]
fn the_toolkits_stub_does_not_hide_the_driver() {
    let sandbox = Sandbox::mocked(|step| {
        match step {
            "found" => assert_eq!(Device::auto()?.upload(&[1])?.device().name(), "Mock GPU"),
            "real" => assert_eq!(add_three(&Device::cuda(0)?)?, [2.0, 4.0, 6.0]),
            "hidden" => drop(refused(Device::auto(), Driver, &["stub", "LD_LIBRARY_PATH"])),
            _ => assert!(!Device::auto()?.is_gpu()),
        }
        Ok(())
    });
    let stubs = sandbox.path().join("stubs");
    mock::build(STUB, "libcuda.so.1", &stubs.join("libcuda.so"));
    let own = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let before_own = [stubs.clone()].into_iter().chain(std::env::split_paths(&own));
    let before_own = std::env::join_paths(before_own).unwrap();
    let before_mock = std::env::join_paths([&stubs, mock::folder()]).unwrap();
    let try_stubs = || {
        sandbox.step("found").env("LD_LIBRARY_PATH", &before_mock).run();
        sandbox
            .step("hidden")
            .env("LD_LIBRARY_PATH", &before_mock)
            .env("TMPDIR", stubs.join("none"))
            .run();
        match Device::cuda(0) {
            Err(error) if error.kind() != NoDriver => skip(error),
            found => {
                let step = if found.is_ok() { "real" } else { "no driver" };
                sandbox.step(step).env("LD_LIBRARY_PATH", &before_own).run();
            }
        }
    };
    try_stubs();
    // Container images often add this link.
    symlink("libcuda.so", stubs.join("libcuda.so.1")).unwrap();
    try_stubs();
}

#[test]
fn an_allocation_ends_on_a_whole_vector() {
    let sandbox = Sandbox::mocked(|_| {
        let device = Device::cuda(0)?;
        let before = mock::counters().bytes.get();
        let _buffer = device.zeros::<u8>(17)?;
        assert_eq!(mock::counters().bytes.get() - before, 32);
        Ok(())
    });
    sandbox.step("allocate").run();
}

#[test]
fn the_environment_chooses() {
    let sandbox = Sandbox::mocked(|expected| {
        let chosen = Device::auto().and_then(|device| {
            let (x, mut out) = (device.zeros(8)?, device.zeros(8)?);
            let report =
                adjust(x.view([1, 8])?, out.view_mut([1, 8])?, None, false).report(&device)?;
            Ok(format!("{device}, {}: {report}", device.multiprocessors()))
        });
        let chosen = chosen.unwrap_or_else(|error| format!("{error:?}"));
        assert!(chosen.contains(expected), "{chosen}");
        Ok(())
    });
    for (variable, value, expected) in [
        ("DEVICE", "", "cuda:0 (Mock GPU), 132"),
        ("DEVICE", "cuda:1", "cuda:1 (Mock GPU)"),
        ("DEVICE", "cpu", "runs as plain Rust on the CPU"),
        ("DEVICE", "cuda:2", "the driver sees 2 GPU(s)"),
        ("DEVICE", "gpu", "set it to `cpu` or `cuda:N`, or unset it (InvalidSetting)"),
        ("LOWERINGS", "portable", "lowering: fast"),
        ("LOWERINGS", "general", "lowering: general"),
        ("LOWERINGS", "slow", "`all`, `portable` or `general`"),
        ("CACHE_MB", "1G", "TILE_KERNEL_CACHE_MB is \"1G\""),
    ] {
        sandbox.step(expected).env(&format!("TILE_KERNEL_{variable}"), value).run();
    }
}

/// Links NVRTC 13 into a folder, under the names of `major`.
fn install(from: &Path, folder: &Path, major: u32) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if name.starts_with("libnvrtc") {
            symlink(file.path(), folder.join(name.replace(".so.13", &format!(".so.{major}"))))
                .unwrap();
        }
    }
    folder.join(format!("libnvrtc.so.{major}"))
}

#[test]
fn nvrtc_is_found_where_installers_put_it() {
    let sandbox = Sandbox::mocked(|_| add::VARIANTS[0].lowerings()[0].compile(80, &[]).map(drop));
    let loaded = |log: crate::process::Log| {
        let line = log.0.lines().find(|line| line.contains("loaded NVRTC")).unwrap();
        PathBuf::from(line.split_once(" from ").unwrap().1)
    };
    let real = loaded(sandbox.step("").run());
    let Some(real) = real.parent().filter(|_| real.ends_with("libnvrtc.so.13")) else {
        return skip("this needs NVRTC 13");
    };
    let step = || {
        let variables = ["TILE_KERNEL_NVRTC", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME"];
        variables.into_iter().fold(sandbox.step(""), |step, name| step.unset(name))
    };
    let packages = "lib/python3.12/site-packages/nvidia";
    for (variable, folder, major) in [
        ("VIRTUAL_ENV", &format!("{packages}/cu13/lib")[..], 13),
        ("VIRTUAL_ENV", &format!("{packages}/cuda_nvrtc/lib"), 12),
        ("CONDA_PREFIX", "lib", 13),
        ("CUDA_HOME", "lib64", 13),
        ("TILE_KERNEL_NVRTC", "nvidia/cu13/lib", 13),
    ] {
        let root = sandbox.path().join(format!("{variable}-{major}"));
        let library = install(real, &root.join(folder), major);
        assert_eq!(loaded(step().env(variable, &root).run()), library);
    }

    let both = sandbox.path().join("both");
    let [newer, older] =
        [(13, "lib64"), (12, "lib")].map(|(major, lib)| install(real, &both.join(lib), major));
    assert_eq!(loaded(step().env("CUDA_HOME", &both).run()), newer);
    assert_eq!(loaded(step().env("CUDA_HOME", &both).env("MOCK_VERSION", "12080").run()), older);
    assert_eq!(loaded(step().env("TILE_KERNEL_NVRTC", &older).run()), older);

    let stale = sandbox.path().join("stale");
    install_old(&stale.join(packages).join("cuda_nvrtc/lib"));
    assert_eq!(loaded(step().env("VIRTUAL_ENV", &stale).env("CUDA_HOME", &both).run()), newer);
}

/// Makes a library that says that it is NVRTC 12.1, and does no more.
fn install_old(folder: &Path) -> PathBuf {
    let source =
        r#"extern "C" void nvrtcVersion(int* major, int* minor) { *major = 12, *minor = 1; }"#;
    let library = folder.join("libnvrtc.so.12");
    mock::build(source, "libnvrtc.so.12", &library);
    symlink(&library, folder.join("libnvrtc-builtins.so.12.1")).unwrap();
    library
}

#[test]
fn an_old_nvrtc_is_refused_with_the_remedy() {
    let sandbox = Sandbox::mocked(|_| {
        let phrases = ["is NVRTC 12.1", "12.4 or later", "pip install", "TILE_KERNEL_NVRTC"];
        refused(add_three(&Device::auto()?), NoNvrtc, &phrases);
        Ok(())
    });
    let folder = sandbox.path().join("old");
    for chosen in [install_old(&folder), folder] {
        sandbox.step("").env("TILE_KERNEL_NVRTC", chosen).run();
    }
}
