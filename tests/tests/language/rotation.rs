//! Rows that start off 16 bytes, whose tiles are rotated so that their vectors are aligned.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, Variant};
use tile_kernel_tests::on_every_device;

/// Each element's distance from the greatest of its row. With few programs, its loops prefetch.
#[tile_kernel(T = [u8, u16, u32, u64], warps = 4)]
fn below_peak<T: Int>(x: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    for row in (program_id(0)..x.dim(0)).step_by(num_programs(0)) {
        let (x, out, mut peak) = (x.index_axis(0, row), out.index_axis(0, row), T::ZERO);
        for at in (0..x.len()).step_by(4096) {
            peak = peak.max(x.tile([at], [4096]).load().reduce_max());
        }
        for at in (0..out.len()).step_by(4096) {
            out.tile([at], [4096]).store(peak - x.tile([at], [4096]).load_or(T::ONE));
        }
    }
}

/// The turn of `x` can exceed a vector of `out`, and the tile may start before both.
#[tile_kernel(warps = 1)]
fn widen(x: &[u16], out: &mut [u32], start: usize, back: usize) {
    let at = start - back;
    out.tile([at], [512]).store(x.tile([at], [512]).load().cast::<u32>());
}

/// The second load sees what other threads have stored.
#[tile_kernel(warps = 4)]
fn double_and_number(x: &mut [u32], start: usize, count: usize) {
    let place = x.at(start + arange(1024)).mask(arange(1024) < count);
    place.store(place.load() * 2);
    place.store(place.load() + arange(1024).cast::<u32>());
}

/// Tiles enter one loop from outside, and leave the other.
#[tile_kernel(warps = 1)]
fn across_blocks(x: &[u32], out: &mut [u32], start: usize, end: usize) {
    let mut last = x.tile([0], [128]).load();
    for at in (start..end).step_by(128) {
        out.tile([at], [128]).store(x.tile([at], [128]).load() + last);
    }
    for at in (start..end).step_by(128) {
        last = x.tile([at], [128]).load();
    }
    out.tile([512], [128]).store(last);
}

#[tile_kernel(warps = 1)]
fn in_order(x: &[f32], out: &mut [f32], first: &mut [usize], start: usize) {
    out.tile([0], [256]).store(x.tile([start], [256]).load().cumsum(0));
    out[256] = x.tile([start + 1], [256]).load().reduce_sum();
    first[0] = x.tile([start + 2], [256]).load().reduce_argmax();
}

fn count(variant: &Variant, lowering: &str, text: &str) -> usize {
    let lowering = variant.lowerings().iter().find(|each| each.name() == lowering).unwrap();
    lowering.cuda().matches(text).count()
}

#[test]
fn only_tiles_whose_order_cannot_show_are_rotated() {
    for variant in below_peak::VARIANTS {
        assert_eq!(count(variant, "unaligned", "tk::Rotated"), 3);
        assert_eq!(count(variant, "unaligned", "tk::prefetch_row"), 2);
        assert_eq!(count(variant, "fast", "tk::Rotated"), 0);
    }
    assert_eq!(count(&widen::VARIANTS[0], "fast", "tk::Rotated"), 2);
    assert_eq!(count(&double_and_number::VARIANTS[0], "fast", "tk::Rotated"), 2);
    assert_eq!(count(&in_order::VARIANTS[0], "fast", "tk::Rotated"), 0);
}

/// Odd strides give the rows every start. Only equal ones let a load and a store rotate together.
macro_rules! check_rows {
    ($device:expr, $($T:ty),*) => {$(
        for (from, to, gap) in [(3, 21, 0), (4096, 4096, 0), (8200, 4099, 0), (4095, 4101, 2)] {
            const ROWS: usize = 17;
            let from_stride = (usize::max(from, to) + 1) | 1;
            let (to_stride, peak) = (from_stride + gap, 250);
            // Each row has its peak elsewhere, and greater values lie between the rows.
            let value = |at: usize| match (at / from_stride, at % from_stride) {
                (_, column) if column >= from => 255,
                (row, column) if column == (from + row - 8 % from) % from => peak,
                _ => (at % 199) as $T,
            };
            let x: Vec<$T> = (0..(ROWS - 1) * from_stride + from).map(value).collect();
            let (x, len) = ($device.upload(&x)?, (ROWS - 1) * to_stride + to);
            let mut out = $device.zeros::<$T>(len)?;
            let rows = x.slice(..)?.strided([ROWS, from], [from_stride, 1])?;
            let distances = out.slice_mut(..)?.strided([ROWS, to], [to_stride, 1])?;
            below_peak(rows, distances).launch($device, (2,))?;
            let expected = |at: usize| match at % to_stride {
                column if column >= to => 0,
                column if column >= from => peak - 1,
                column => peak - value(at / to_stride * from_stride + column),
            };
            assert!(out.to_vec()? == (0..len).map(expected).collect::<Vec<_>>(), "{from} to {to}");
        }
    )*};
}

on_every_device! {
    fn any_start_and_length_of_any_element(device: &Device) -> Result<(), Error> {
        check_rows!(device, u8, u16, u32, u64);
        Ok(())
    }

    fn elements_of_two_widths_turn_together(device: &Device) -> Result<(), Error> {
        let host: Vec<u16> = (1..=600).collect();
        let x = device.upload(&host)?;
        for (start, back) in (0..17).flat_map(|by| [(by, 0), (0, by), (100 + by, 0), (0, 500 + by)]) {
            let mut out = device.zeros(600)?;
            widen(&x, &mut out, start, back).launch(device, (1,))?;
            let is_stored = |at: usize| (start..start + 512).contains(&(at + back));
            let expected = (0..600).map(|at| if is_stored(at) { host[at].into() } else { 0 });
            assert_eq!(out.to_vec()?, expected.collect::<Vec<u32>>(), "{start} - {back}");
        }
        Ok(())
    }

    fn what_enters_or_leaves_a_loop_keeps_its_order(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&Vec::from_iter(0..640))?, device.zeros(640)?);
        across_blocks(&x, &mut out, 1, 257).launch(device, (1,))?;
        let expected = (0..640).map(|at| match at {
            1..257 => at + (at - 1) % 128,
            512.. => at - 512 + 129,
            _ => 0,
        });
        assert_eq!(out.to_vec()?, expected.collect::<Vec<u32>>());
        Ok(())
    }

    fn a_rotated_update_keeps_its_order_and_its_bounds(device: &Device) -> Result<(), Error> {
        let host: Vec<u32> = (0..1030).collect();
        for (start, count) in [(0, 1024), (1, 1024), (3, 1022), (7, 1023), (1029, 1), (2000, 0)] {
            let mut x = device.upload(&host)?;
            double_and_number(&mut x, start, count).launch(device, (1,))?;
            let expected = |at: usize| match at.wrapping_sub(start) {
                number if number < count => (2 * at + number) as u32,
                _ => at as u32,
            };
            assert_eq!(x.to_vec()?, (0..1030).map(expected).collect::<Vec<_>>(), "{start}");
        }
        for (start, count) in [(7, 1024), (usize::MAX, 5)] {
            let mut x = device.upload(&host)?;
            let launch = double_and_number(&mut x, start, count).launch(device, (1,));
            let error = launch.and_then(|()| device.synchronize()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfBounds);
        }
        Ok(())
    }
}
