//! What the library compiles to.

use std::path::Path;
use std::{env, fs};

use rayon::prelude::*;
use tile_kernel::Variant;
use tile_kernel_ops::kernels;
use tile_kernel_tests::emulator::{check_compiles, optimised_log};

const ARCHITECTURES: [u32; 6] = [80, 86, 89, 90, 100, 120];

/// Compiles the first `count` lowerings that `arch` runs, with their flags all off and all on.
fn nvrtc_compiles(variants: Vec<&Variant>, count: usize, arch: u32, optimise: bool) {
    variants.par_iter().for_each(|variant| {
        let lowerings = variant.lowerings().iter().filter(|lowering| lowering.runs_on(arch));
        for lowering in lowerings.take(count) {
            for flags in [vec![], lowering.flags()] {
                let outcome = if optimise {
                    optimised_log(lowering, arch, &flags).map(drop)
                } else {
                    check_compiles(lowering, arch, &flags)
                };
                if let Err(error) = outcome {
                    panic!("{} with {variant}, {}: {error}", variant.kernel(), lowering.name());
                }
            }
        }
    });
}

/// The emulator's tests also have NVRTC compile every other variant for `sm_90a`.
#[test]
fn nvrtc_compiles_every_kernel_for_every_architecture() {
    for arch in ARCHITECTURES {
        let lowerings = if matches!(arch, 80 | 90) { usize::MAX } else { 1 };
        nvrtc_compiles(
            kernels::ALL.iter().map(|variants| &variants[0]).collect(),
            lowerings,
            arch,
            false,
        );
    }
}

#[test]
#[ignore = "some thousands of compilations; run it before a release"]
fn nvrtc_compiles_every_lowering_of_every_variant() {
    for arch in ARCHITECTURES {
        nvrtc_compiles(kernels::ALL.iter().copied().flatten().collect(), usize::MAX, arch, true);
    }
}

/// Spills, and tiles in local memory, show as a stack frame and cost a product up to a fifth of its
/// speed. A `wgmma` that ptxas serialises (its remarks C75xx) costs about half. None of these
/// changes a result, so no other test sees them.
#[test]
fn products_neither_spill_nor_serialise() {
    let kernels = [
        kernels::matmul::VARIANTS,
        kernels::batched_matmul::VARIANTS,
        kernels::linear_gelu::VARIANTS,
        kernels::linear_residual::VARIANTS,
        kernels::linear_fp8::VARIANTS,
        kernels::linear_tf32::VARIANTS,
        kernels::matmul_tf32::VARIANTS,
        kernels::attention::VARIANTS,
        kernels::decoder_attention::VARIANTS,
    ];
    let flaws = kernels.into_par_iter().flatten().flat_map_iter(|variant| {
        let lowering = &variant.lowerings()[0];
        assert!(lowering.cuda().contains("Wgmma"), "{variant:?} has no wgmma");
        [vec![], lowering.flags()].into_iter().filter_map(move |flags| {
            let log = optimised_log(lowering, 90, &flags).unwrap();
            let spills =
                log.matches(" stack frame").count() > log.matches(" 0 bytes stack frame").count();
            (spills || log.contains("C75")).then(|| format!("{variant:?}, {flags:?}: {log}"))
        })
    });
    let flaws: Vec<String> = flaws.collect();
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

/// Attention's fastest portable config fills the registers, so a small change to its text can make
/// ptxas spill more and lose a tenth of its speed.
#[test]
fn portable_attention_spills_little() {
    let is_fastest =
        |v: &&Variant| v.to_string().starts_with("T = bf16, D = 128, BM = 128, BN = 64");
    let variant = kernels::attention::VARIANTS.iter().find(is_fastest).unwrap();
    let lowering = variant.lowerings().iter().find(|lowering| lowering.name() == "fast").unwrap();
    for flags in [vec![], lowering.flags()] {
        let spilled = lowering.compile(90, &flags).unwrap().spill_bytes();
        assert!(spilled <= 80, "{spilled} bytes with {flags:?}");
    }
}

/// `UPDATE_SNAPSHOTS=1 cargo test --test library snapshots` accepts a change.
#[test]
fn snapshots_match() {
    let snapshots = [
        (kernels::add_relu::VARIANTS, "T = f32"),
        (kernels::matmul::VARIANTS, "T = bf16"),
        (kernels::rms_norm::VARIANTS, "T = bf16, BLOCK = 4096"),
        (kernels::transpose::VARIANTS, "T = f32"),
    ];
    for (variants, values) in snapshots {
        let variant = variants.iter().find(|v| v.to_string().starts_with(values)).unwrap();
        let cuda = format!("// {variant}\n{}", variant.lowerings()[0].cuda());
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots");
        let path = folder.join(variant.kernel()).with_extension("cu");
        if env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&path, &cuda).unwrap();
        }
        let remedy = "run again with UPDATE_SNAPSHOTS=1, and read `git diff`";
        assert!(
            fs::read_to_string(&path).is_ok_and(|old| old == cuda),
            "{path:?} differs; {remedy}"
        );
    }
}
