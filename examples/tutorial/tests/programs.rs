//! The programs of `src/bin`, each of which checks its own results.

use std::process::Output;

use tile_kernel_tests::programs::run;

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
