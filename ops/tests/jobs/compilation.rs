//! What the jobs' kernels compile to.

use tile_kernel_tests::emulator::{check_compiles, optimised_log};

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
