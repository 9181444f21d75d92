//! The random kernels of a few fixed seeds, which `build.rs` writes. `fuzz` runs any others.

/// Makes the tests `emulator` and `gpu` of a case.
macro_rules! compare {
    ($case:expr) => {
        use tile_kernel_tests::devices;
        use tile_kernel_tests::random::Subject;

        #[test]
        fn emulator() {
            devices::in_emulator(90, |_| $case.check(&Subject::Emulator).map(drop));
        }

        #[test]
        fn gpu() {
            devices::on_gpu(|gpu| $case.check(&Subject::Gpu(gpu.clone())).map(drop));
        }
    };
}

#[allow(unused, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/random_kernels.rs"));
}
