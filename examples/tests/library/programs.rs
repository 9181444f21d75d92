//! The programs of `src/bin`, each of which checks its own results.

use std::path::Path;
use std::process::{Command, Output};

/// Runs a program from where cargo built it or, in a bundle, from beside this test.
fn run(built: &str, device: &str, arguments: &[&str]) -> Output {
    let beside =
        std::env::current_exe().unwrap().with_file_name(Path::new(built).file_name().unwrap());
    let program = if beside.exists() { &beside } else { Path::new(built) };
    Command::new(program).args(arguments).env("TILE_KERNEL_DEVICE", device).output().unwrap()
}

fn passes(built: &str, choice: &str, device: &tile_kernel::Device) -> Result<(), String> {
    let Output { status, stdout, stderr } = run(built, choice, &[]);
    let says_where = String::from_utf8_lossy(&stdout).contains(&format!("on {device}"));
    let failure = || format!("{status}: {}", String::from_utf8_lossy(&[stdout, stderr].concat()));
    (status.success() && says_where).then_some(()).ok_or_else(failure)
}

macro_rules! programs {
    ($($name:ident),+) => {$(
        mod $name {
            const BUILT: &str = env!(concat!("CARGO_BIN_EXE_", stringify!($name)));

            #[test]
            fn cpu() {
                tile_kernel_tests::devices::on_cpu(|device| super::passes(BUILT, "cpu", device));
            }

            #[test]
            fn gpu() {
                tile_kernel_tests::devices::on_gpu(|device| super::passes(BUILT, "cuda:0", device));
            }
        }
    )+};
}

// `tests/programs` runs those with products, in every config.
programs!(quickstart, add_relu, softmax);

#[test]
fn the_benchmark_refuses_bad_options_before_it_needs_a_gpu() {
    for (arguments, remedy) in [
        (["--only", "nothing"], "the ids are timer_floor, launch"),
        (["--jsn", "x"], "usage: bench"),
        (["--json", "/no/such/folder/x"], "there is no folder /no/such/folder"),
    ] {
        let output = run(env!("CARGO_BIN_EXE_bench"), "cpu", &arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(remedy), "{message}");
    }
}
