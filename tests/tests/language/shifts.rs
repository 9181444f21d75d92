//! Rows that start off 16 bytes, which are moved by aligned vectors and shifted into place.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

/// Each row of `out` becomes that of `x`, and then ones.
#[tile_kernel(T = [u8, u16, u32, u64], warps = 2)]
fn pad_rows<T: Int>(x: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let (x, out) = (x.index_axis(0, program_id(0)), out.index_axis(0, program_id(0)));
    for at in (0..out.len()).step_by(2048) {
        out.tile([at], [2048]).store(x.tile([at], [2048]).load_or(T::ONE));
    }
}

/// Each thread reads what its neighbour's shifted store writes, before and after.
#[tile_kernel(warps = 1)]
fn count_up_twice(x: &mut [u32]) {
    let place = x.tile([0], [128]);
    place.store(place.load() + 1);
    place.store(place.load() + 1);
}

#[tile_kernel(T = [f32, f16], warps = 1)]
fn add_rows<T: Float>(x: &Tensor<T, 2>, sums: &mut [T]) {
    sums.tile([0], [256])
        .relaxed()
        .atomic_add(x.index_axis(0, program_id(0)).tile([0], [256]).load());
}

/// Odd strides give the rows every start. The first and the last touch the ends of their buffers.
macro_rules! check_rows {
    ($device:expr, $($T:ty),*) => {$(
        for (from, to) in [(3, 21), (2047, 2047), (2100, 2501), (4099, 2049)] {
            const ROWS: usize = 17;
            let (from_stride, to_stride) = (from | 1, (to + 1) | 1);
            let value = |at: usize| (at % 250 + 2) as $T;
            let x: Vec<$T> = (0..(ROWS - 1) * from_stride + from).map(value).collect();
            let (x, len) = ($device.upload(&x)?, (ROWS - 1) * to_stride + to);
            let mut out = $device.zeros::<$T>(len)?;
            let rows = x.slice(..)?.strided([ROWS, from], [from_stride, 1])?;
            let padded = out.slice_mut(..)?.strided([ROWS, to], [to_stride, 1])?;
            pad_rows(rows, padded).launch($device, (ROWS,))?;
            let expected = |at: usize| match at % to_stride {
                column if column >= to => 0,
                column if column >= from => 1,
                column => value(at / to_stride * from_stride + column),
            };
            assert!(out.to_vec()? == (0..len).map(expected).collect::<Vec<_>>(), "{from} to {to}");
        }
    )*};
}

#[test]
fn unaligned_rows_get_vectors() {
    for variant in pad_rows::VARIANTS {
        let unaligned = variant.lowerings().iter().find(|each| each.name() == "unaligned").unwrap();
        assert!(
            ["Shifts::load", "Shifts::store"].iter().all(|call| unaligned.cuda().contains(call))
        );
    }
}

#[test]
fn hopper_adds_by_vectors() {
    add_rows::VARIANTS.iter().for_each(|variant| assert!(variant.cuda().contains("tk::add(")));
}

on_every_device! {
    fn any_start_and_length_of_any_element(device: &Device) -> Result<(), Error> {
        check_rows!(device, u8, u16, u32, u64);
        Ok(())
    }

    fn a_shifted_store_keeps_its_place_in_the_order(device: &Device) -> Result<(), Error> {
        let mut x = device.zeros(130)?;
        count_up_twice(x.slice_mut(1..)?).launch(device, (1,))?;
        assert_eq!(x.to_vec()?, [&[0][..], &[2; 128], &[0]].concat());
        Ok(())
    }

    fn additions_stop_at_the_edge(device: &Device) -> Result<(), Error> {
        for (start, len) in [(0, 256), (0, 200), (0, 203), (1, 200), (8, 5)] {
            let value = |at: usize| (at % 7) as f32;
            let sum = |at: usize| match at.wrapping_sub(start) {
                column if column < len => (0..4).map(|row| value(row * 256 + column)).sum(),
                _ => 0.0,
            };
            let (x, expected): (Vec<_>, Vec<_>) = ((0..1024).map(value).collect(), (0..300).map(sum).collect());
            let (wide, mut sums) = (device.upload(&x)?, device.zeros(300)?);
            add_rows(wide.view([4, 256])?, sums.slice_mut(start..start + len)?).launch(device, (4,))?;
            assert_eq!(sums.to_vec()?, expected);

            let halves = |values: &[f32]| values.iter().map(|&each| f16::from_f32(each)).collect::<Vec<_>>();
            let (narrow, mut sums) = (device.upload(&halves(&x))?, device.zeros(300)?);
            add_rows(narrow.view([4, 256])?, sums.slice_mut(start..start + len)?).launch(device, (4,))?;
            assert_eq!(sums.to_vec()?, halves(&expected));
        }
        Ok(())
    }
}
