//! What the library compiles to.

use std::path::Path;
use std::{env, fs};

use rayon::prelude::*;
use tile_kernel::Variant;
use tile_kernel_examples::kernels;
use tile_kernel_tests::emulator::check_compiles;

/// Compiles every lowering that `arch` runs, with its flags all off and all on.
fn nvrtc_compiles<'a>(variants: impl Iterator<Item = &'a Variant>, arch: u32) {
    let variants: Vec<_> = variants.collect();
    variants.par_iter().for_each(|variant| {
        for lowering in variant.lowerings().iter().filter(|lowering| lowering.runs_on(arch)) {
            for flags in [vec![], lowering.flags()] {
                if let Err(error) = check_compiles(lowering, arch, &flags) {
                    panic!("{} with {variant}, {}: {error}", variant.kernel(), lowering.name());
                }
            }
        }
    });
}

#[test]
fn nvrtc_compiles_every_variant_for_sm_90a() {
    nvrtc_compiles(kernels::ALL.iter().copied().flatten(), 90);
}

#[test]
fn nvrtc_compiles_every_kernel_for_the_other_architectures() {
    for arch in [80, 86, 89, 100, 120] {
        nvrtc_compiles(kernels::ALL.iter().map(|variants| &variants[0]), arch);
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
