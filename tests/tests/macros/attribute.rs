//! Constants in a kernel's attribute, and configs that fit no GPU.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ModelFloat, Variant};

mod sizes {
    #[tile_kernel::tile_const]
    pub const SMALL: usize = 16;

    #[tile_kernel::tile_const]
    pub const LISTED: [usize; 2] = [SMALL, SMALL * 4];
}

#[tile_const]
const BLOCK: usize = 96_usize.next_power_of_two();

#[tile_const]
const WARPS: u32 = 2;

/// What the manual gives in place of `cfg!`.
#[cfg(test)]
#[tile_const]
const IS_TEST: bool = true;
#[cfg(not(test))]
#[tile_const]
const IS_TEST: bool = false;

#[tile_const]
const TABLE: [(Option<f32>, [i8; 2]); 2] = [(None, [1, 2]), (Some(f32::NAN), [3, 4])];

#[tile_kernel(
    BLOCK = BLOCK,
    A = at_least(out.len() * sizes::SMALL, sizes::LISTED),
    B = tune(pow2(sizes::SMALL..=2 * sizes::SMALL)),
    configs = [(warps = WARPS)],
)]
fn constants<const BLOCK: usize, const A: usize, const B: usize>(out: &mut [usize]) {
    (out[0], out[1], out[2], out[3]) = (BLOCK + IS_TEST as usize, A, B, TABLE[1].1[0] as usize);
}

specialize!(narrow = constants(BLOCK = sizes::SMALL / 2, B = [self::BLOCK]));

fn names(variants: &[Variant]) -> Vec<String> {
    variants.iter().map(Variant::to_string).collect()
}

#[test]
fn marked_constants_stand_for_numbers_and_lists() -> Result<(), Error> {
    let device = Device::cpu();
    let mut out = device.zeros(4)?;
    assert_eq!(
        names(constants(&mut out).candidates()?),
        ["BLOCK = 128, A = 64, B = 16, warps = 2", "BLOCK = 128, A = 64, B = 32, warps = 2"]
    );
    constants(&mut out).launch_with(&device, |_| (1,))?;
    assert_eq!(out.to_vec()?, [129, 64, 16, 3]);
    narrow(&mut out).launch_with(&device, |_| (1,))?;
    assert_eq!(out.to_vec()?, [9, 64, 128, 3]);
    Ok(())
}

/// The table of `gather` is in shared memory, and only the largest is too large.
#[tile_kernel(ROWS = tune([1, 16]), COLS = tune([64, 4096]), warps = 32)]
fn shuffle<const ROWS: usize, const COLS: usize>(x: &mut [f32], order: &[u32]) {
    let place = x.tile([0], [ROWS * COLS]);
    place.store(place.load().gather(0, order.tile([0], [ROWS * COLS]).load()));
}

#[test]
fn a_combination_that_fits_no_gpu_is_listed_with_the_reason() -> Result<(), Error> {
    let device = Device::cpu();
    let (mut x, order) = (device.zeros(8)?, device.zeros(8)?);
    assert_eq!(shuffle::VARIANTS.len(), 3);
    let tuning = shuffle(&mut x, &order).tune(&device, |_| (1,))?;
    let pinned = shuffle(&mut x, &order).pin_config(&[("ROWS", 16), ("COLS", 4096)]).candidates();
    let reasons = shuffle::VARIANTS[0].left_out().concat();
    for text in [reasons, tuning.to_string(), pinned.unwrap_err().to_string()] {
        assert!(text.contains("ROWS = 16, COLS = 4096, warps = 32: "), "{text}");
        assert!(text.contains("256 KiB"), "{text}");
    }
    Ok(())
}

#[tile_kernel(
    T = [f32, f16, bf16],
    D = exactly(x.len(), [2, 4]),
    configs = [
        (T = [f16, bf16], D = [4], BM = 128),
        (T = [f32], BM = 16),
        (D = [2], BM = 16),
        (BM = 32),
    ],
)]
fn rows<T: Float, const D: usize, const BM: usize>(x: &mut [T]) {
    x[0] = (BM + D).cast::<T>();
}

#[test]
fn a_row_with_lists_is_only_for_those_types_and_sizes() -> Result<(), Error> {
    fn check<T: ModelFloat>(len: usize, expected: &[usize]) -> Result<(), Error> {
        let device = Device::cpu();
        let mut x = device.zeros::<T>(len)?;
        let candidates = rows(&mut x).candidates()?.iter();
        assert_eq!(candidates.flat_map(|each| each.constant("BM")).collect::<Vec<_>>(), expected);
        rows(&mut x).launch_with(&device, |_| (1,))?;
        assert_eq!(x.to_vec()?[0].cast::<usize>(), expected[0] + len);
        Ok(())
    }
    assert_eq!(rows::VARIANTS.len(), 12);
    check::<f32>(2, &[16, 32])?;
    check::<f32>(4, &[16, 32])?;
    check::<f16>(2, &[16, 32])?;
    check::<f16>(4, &[128, 32])?;
    check::<bf16>(4, &[128, 32])
}

#[deny(unused_variables)]
mod used_only_in_the_attribute {
    use tile_kernel::prelude::*;

    #[tile_kernel(grid = (programs,), requires = limit > 0)]
    pub fn mark(out: &mut [u32], programs: usize, limit: u32) {
        out[program_id(0)] = 1;
    }
}

#[test]
fn an_argument_that_only_the_attribute_uses_gives_no_warning() -> Result<(), Error> {
    let device = Device::cpu();
    let mut out = device.zeros(3)?;
    used_only_in_the_attribute::mark(&mut out, 2, 1).run(&device)?;
    assert_eq!(out.to_vec()?, [1, 1, 0]);
    Ok(())
}
