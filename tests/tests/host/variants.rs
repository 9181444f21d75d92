//! The attribute's forms, `VARIANTS`, `Supports`, and the code that can be looked at.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, Variant};
use tile_kernel_tests::on_every_device;

use crate::kernels::adjust;
use crate::process::Sandbox;
use crate::refused;

mod library {
    use tile_kernel::prelude::*;

    /// Private, so a specialisation elsewhere must evaluate the attribute's expression here.
    fn padded(len: usize) -> usize {
        len + 1
    }

    /// Stores its constants.
    #[tile_kernel(
        T = [i32, f32],
        WIDTH = at_least(padded(out.len()), [32, 8]),
        DEPTH = exactly(depth, pow2(2..8)),
        warps = 1,
    )]
    pub fn constants<T: Num, const WIDTH: usize, const DEPTH: usize>(
        out: &mut [T],
        depth: usize,
        extra: T,
    ) {
        out[0] = WIDTH.cast::<T>();
        out[1] = DEPTH.cast::<T>() + (depth - DEPTH).cast::<T>() + extra;
    }
}
use library::constants;

specialize!(wider = library::constants(T = [u8], WIDTH = [64], DEPTH = 3, keep_ir));

#[tile_kernel(
    A = [f32, f16],
    B = i32,
    stages = tune([1, 2]),
    configs = [(N = 1 << 5, warps = 1), (N = 2 * 32)],
)]
fn convert<A: Float, B: Int, const N: usize>(from: &[A], to: &mut [B]) {
    to.tile([0], [N]).store(from.tile([0], [N]).load().cast::<B>());
}

fn chosen<T: Element>(device: &Device, len: usize, depth: usize, extra: T) -> Result<Vec<T>, Error>
where
    constants: Supports<T>,
{
    let mut out = device.zeros(len)?;
    constants(&mut out, depth, extra).launch(device, (1,))?;
    device.download(out.slice(..2)?)
}

on_every_device! {
    fn the_arguments_choose(device: &Device) -> Result<(), Error> {
        assert_eq!(chosen(device, 7, 4, 10)?, [8, 14]);
        assert_eq!(chosen(device, 8, 2, 0.5_f32)?, [32.0, 2.5]);
        refused(chosen(device, 32, 2, 0), NoVariant, &["WIDTH of at least", "= 33", "[8, 32]", "`specialize!`"]);
        refused(chosen(device, 2, 3, 0), NoVariant, &["`constants` needs DEPTH = depth = 3", "[2, 4]"]);

        let mut out = device.zeros::<u8>(63)?;
        wider(&mut out, 3, 1).launch(device, (1,))?;
        assert_eq!(out.to_vec()?[..2], [64, 4]);
        let mut out = device.zeros::<u8>(64)?;
        refused(wider(&mut out, 3, 1).launch(device, (1,)), NoVariant, &["`wider`", "= 65"]);
        Ok(())
    }
}

#[test]
fn variants_are_the_product_of_the_lists() -> Result<(), Error> {
    let names = |variants: &[Variant]| variants.iter().map(Variant::to_string).collect::<Vec<_>>();
    assert_eq!(constants::VARIANTS.len(), 8);
    assert_eq!(names(&constants::VARIANTS[5..6]), ["T = f32, WIDTH = 8, DEPTH = 4, warps = 1"]);

    let device = Device::cpu();
    let (from, mut to) = (device.zeros::<f16>(1)?, device.zeros::<i32>(1)?);
    let candidates = convert(&from, &mut to).candidates()?;
    assert_eq!(candidates, &convert::VARIANTS[4..]);
    assert_eq!(
        names(candidates),
        [
            "A = f16, B = i32, N = 32, warps = 1, stages = 1",
            "A = f16, B = i32, N = 32, warps = 1, stages = 2",
            "A = f16, B = i32, N = 64, stages = 1",
            "A = f16, B = i32, N = 64, stages = 2",
        ]
    );
    let last = &candidates[3];
    assert_eq!((last.kernel(), last.element_type("A")), ("convert", Some("f16")));
    assert_eq!(["N", "warps", "stages"].map(|name| last.constant(name)), [Some(64), None, Some(2)]);
    assert_eq!(candidates[0].lowerings()[0].threads(), 32);
    Ok(())
}

#[test]
fn ir_is_kept_on_request() {
    assert!(constants::VARIANTS[0].ir().is_empty());
    let stages = wider::VARIANTS[0].ir();
    assert!(
        stages.len() > 1
            && stages.iter().all(|(name, text)| !name.is_empty() && text.contains("out"))
    );
}

#[test]
fn line_info_points_at_the_rust_line() {
    let sandbox = Sandbox::mocked(|_| {
        let ptx = adjust::VARIANTS[0].lowerings()[0].compile(80, &["bias", "negate"])?.ptx;
        let file = ptx.lines().find(|line| line.contains(".file") && line.contains("kernels.rs"));
        let file = file.unwrap().split_whitespace().nth(1).unwrap();
        let source: Vec<_> = include_str!("kernels.rs").lines().collect();
        let named = ptx.lines().filter_map(|line| {
            let line = line.trim().strip_prefix(".loc")?.trim().strip_prefix(file)?;
            // Line 0 is code that the optimiser merged from several.
            let number = line.split_whitespace().next()?.parse::<usize>().unwrap();
            Some(source[number.checked_sub(1)?].trim())
        });
        let named: Vec<_> = named.collect();
        assert!(named.contains(&"row = -row;"), "{named:?}");
        assert!(!named.contains(&"}"), "{named:?}");
        Ok(())
    });
    sandbox.step("").env("TILE_KERNEL_LINE_INFO", "on").run();
}

#[test]
fn a_lowering_compiles_without_a_gpu() -> Result<(), Error> {
    let lowering = &adjust::VARIANTS[0].lowerings()[0];
    assert_eq!(lowering.flags(), ["bias", "negate"]);
    assert!(lowering.source().ends_with(lowering.cuda()) && lowering.cuda().contains("kernels.rs"));

    let (plain, biased) = (lowering.compile(80, &[])?, lowering.compile(80, &["bias"])?);
    assert!(plain.cubin.starts_with(b"\x7fELF") && plain.ptx.contains(".target sm_80"));
    assert!(plain.ptx.contains(lowering.entry()) && plain.log.contains("0 bytes spill stores"));
    // A flag costs no branch: the code for it is there or not.
    assert!(!plain.ptx.contains("add.rn.f32") && biased.ptx.contains("add.rn.f32"));

    refused(lowering.compile(80, &["causal"]), InvalidSetting, &["`causal`", "\"negate\""]);
    refused(lowering.compile(75, &[]), Unsupported, &["sm_80 or later"]);
    refused(lowering.compile(990, &[]), NoNvrtc, &["sm_990", "newer"]);
    Ok(())
}

#[tile_kernel]
fn square_in_f32(x: &mut Tensor<f32, 2>) {
    let place = x.tile([0, 0], [16, 16]);
    place.store(dot(place.load(), place.load()));
}

#[test]
fn a_lowering_lists_its_remarks_with_no_device() {
    let remarks = square_in_f32::VARIANTS[0].lowerings()[0].remarks();
    assert!(remarks.concat().contains("does not use tensor cores"), "{remarks:?}");
    assert!(crate::kernels::add::VARIANTS[0].lowerings()[0].remarks().is_empty());
}
