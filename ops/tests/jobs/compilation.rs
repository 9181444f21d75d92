//! What the jobs' kernels compile to.

use tile_kernel_tests::devices::skip;
use tile_kernel_tests::emulator::{check_compiles, optimised_log};
use tile_kernel_tests::sass::{before_the_wait, disassemble};

#[test]
fn no_config_is_left_out() {
    let left_out: Vec<_> =
        tile_kernel_ops::variants().flatten().flat_map(|v| v.left_out()).collect();
    assert!(left_out.is_empty(), "{left_out:#?}");
}

/// The emulator's tests have NVRTC compile each kernel for `sm_90a`.
#[test]
fn nvrtc_compiles_each_kernel_for_an_older_card() {
    for variant in tile_kernel_ops::variants().filter_map(<[_]>::last) {
        let lowering = variant.lowerings().iter().find(|lowering| lowering.runs_on(89)).unwrap();
        check_compiles(lowering, 89, &lowering.flags())
            .unwrap_or_else(|e| panic!("{variant:?}: {e}"));
    }
}

/// ptxas may move a load above the wait for the earlier launch, which the emulator would not see.
#[test]
fn every_path_of_the_machine_code_waits_first() {
    for variants in tile_kernel_ops::variants() {
        // The middle one has 16-bit elements, and so a producer if any has.
        let variant = &variants[variants.len() / 2];
        let (lowering, scratch) = (&variant.lowerings()[0], env!("CARGO_TARGET_TMPDIR").as_ref());
        let Some(sass) = disassemble(lowering, &lowering.flags(), scratch) else {
            return skip("no nvdisasm; tests/run fetches it");
        };
        assert_eq!(before_the_wait(&sass), None, "{variant:?}");

        // Without any one role's wait, the check must fail.
        for (at, wait) in sass.match_indices("ACQBULK") {
            let without = [&sass[..at], "NOP", &sass[at + wait.len()..]].concat();
            assert!(before_the_wait(&without).is_some(), "{variant:?}");
        }
    }
}

#[test]
#[ignore = "some thousands of compilations; run it before a release"]
fn nvrtc_optimises_every_variant() {
    for variant in tile_kernel_ops::variants().flatten() {
        for arch in [80, 89, 90, 120] {
            if let Some(lowering) =
                variant.lowerings().iter().find(|lowering| lowering.runs_on(arch))
            {
                optimised_log(lowering, arch, &[]).unwrap_or_else(|e| panic!("{variant:?}: {e}"));
            }
        }
    }
}
