//! The benchmark as a program.

use tile_kernel_tests::programs::run;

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
