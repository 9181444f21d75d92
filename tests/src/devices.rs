//! Runs one test on the CPU device, in the emulator and on a GPU.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use tile_kernel::{Device, ErrorKind, Lowerings};

use crate::emulator::EmulatedGpu;

/// Makes the tests `name::cpu`, `name::emulator` and `name::gpu` of each function.
///
/// ```
/// use tile_kernel::{Device, Error};
///
/// tile_kernel_tests::on_every_device! {
///     fn uploads_come_back(device: &Device) -> Result<(), Error> {
///         assert_eq!(device.upload(&[1, 2])?.to_vec()?, [1, 2]);
///         Ok(())
///     }
/// }
/// ```
#[macro_export]
macro_rules! on_every_device {
    ($($(#[$attribute:meta])* fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        $(#[$attribute])*
        fn $name $parameters -> $result $body

        mod $name {
            #[test]
            fn cpu() {
                $crate::devices::on_cpu(super::$name)
            }

            #[test]
            fn emulator() {
                $crate::devices::in_emulator($crate::devices::emulated_arch(), super::$name)
            }

            #[test]
            fn gpu() {
                $crate::devices::on_gpu(super::$name)
            }
        }
    )*};
}

/// Says that the running test, or a part of it, was skipped, even if its output is captured.
pub fn skip(reason: impl Display) {
    let line = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).expect("stderr is writable");
}

/// What the emulator pretends to be: `TILE_KERNEL_EMULATED_ARCH`, or else 90.
pub fn emulated_arch() -> u32 {
    std::env::var("TILE_KERNEL_EMULATED_ARCH").map_or(90, |arch| {
        arch.parse().expect("TILE_KERNEL_EMULATED_ARCH is a number, as 80 for sm_80")
    })
}

/// Runs `test` on the CPU device, and panics if it fails.
pub fn on_cpu<E: Display>(test: impl FnOnce(&Device) -> Result<(), E>) {
    pass(test(&Device::cpu()));
}

/// Runs `test` in an emulator of `sm_<arch>`, and panics if it fails or if the emulator finds a
/// defect in the generated code, even in a launch whose error the test expects.
pub fn in_emulator<E: Display>(arch: u32, test: impl FnOnce(&Device) -> Result<(), E>) {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return skip("the emulator needs Linux on x86-64");
    }
    let gpu = Arc::new(EmulatedGpu::new(arch));
    let outcome = test(&tile_kernel::__private::emulated_device(gpu.clone()));
    match gpu.first_failure() {
        Some(failure) if failure.starts_with("not emulated") => skip(failure),
        Some(failure) => panic!("{failure}"),
        None => pass(outcome),
    }
}

/// Runs `test` on the first GPU, and panics if it fails. Where there is none it is skipped, unless
/// `TILE_KERNEL_REQUIRE_GPU` is set.
pub fn on_gpu<E: Display>(test: impl FnOnce(&Device) -> Result<(), E>) {
    let optional = std::env::var_os("TILE_KERNEL_REQUIRE_GPU").is_none();
    match Device::cuda(0) {
        Ok(device) => {
            pass(test(&device));
            pass(device.synchronize());
        }
        Err(e) if optional && matches!(e.kind(), ErrorKind::NoDriver | ErrorKind::NoDevice) => {
            skip("no GPU");
        }
        Err(error) => panic!("{error}"),
    }
}

/// The device and, if it would prefer a lowering for its own architecture, its portable form.
pub fn each_lowering(device: &Device) -> Vec<Device> {
    let portable = (device.arch() == Some(90)).then(|| device.with_lowerings(Lowerings::Portable));
    [device.clone()].into_iter().chain(portable).collect()
}

fn pass(outcome: Result<(), impl Display>) {
    if let Err(error) = outcome {
        panic!("{error}");
    }
}
