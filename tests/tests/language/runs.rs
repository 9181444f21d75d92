//! Indices in which the compiler must find runs of neighbours, to move vectors.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

#[tile_kernel(warps = 1)]
fn narrow(x: &Tensor<u16, 1>, start: i32, out: &mut [u16]) {
    out.tile([0], [256]).store(x.at(start + arange(256).cast::<i32>()).clip().load());
}

/// Each layer of `out` has 1,024 elements of `x` or `flat`, in another order.
#[tile_kernel(warps = 1)]
fn reordered(x: &Tensor<u16, 2>, flat: &[u16], start: usize, out: &mut Tensor<u16, 2>) {
    let (i, width) = (arange(1024), x.dim(1));
    let put =
        |layer: usize, values: Tile<u16>| out.index_axis(0, layer).tile([0], [1024]).store(values);
    put(0, x.at((i / width, i % width)).load());
    put(1, flat.at((start * 16 + i) % flat.len()).load());
    put(2, flat.at((i + 64) % 1024).clip().load());
    put(3, flat.at(i ^ 64).clip().load());
    put(4, flat.at((i < 64).select(i + 960, i - 64)).clip().load());
}

#[test]
fn all_move_vectors() {
    for variant in [&narrow::VARIANTS[0], &reordered::VARIANTS[0]] {
        let lowering = &variant.lowerings()[0];
        assert_eq!((lowering.name(), lowering.remarks().len()), ("fast", 0), "{variant:?}");
    }
}

on_every_device! {
    fn a_narrow_position_wraps(device: &Device) -> Result<(), Error> {
        let x = device.upload(&Vec::from_iter(1..=400u16))?;
        // The last view is longer than any `i32`.
        for (len, stride) in [(400, 1), (1 << 32, 0)] {
            for start in [0, 8, 203, -5, -256, i32::MAX - 100, i32::MIN] {
                let mut out = device.zeros(256)?;
                narrow(x.view_strided([len], [stride])?, start, &mut out).launch(device, (1,))?;
                let inside = |i| usize::try_from(start.wrapping_add(i)).ok().filter(|&at| at < len);
                let expected = (0..256).map(|i| inside(i).map_or(0, |at| (at * stride + 1) as u16));
                assert_eq!(out.to_vec()?, Vec::from_iter(expected), "{start} in {len}");
            }
        }
        Ok(())
    }

    fn runs_end_where_their_indices_jump(device: &Device) -> Result<(), Error> {
        let all = device.upload(&Vec::from_iter(0..2048u16))?;
        for (width, len) in [(24, 1032), (128, 40), (20, 1027)] {
            let (x, flat) = (all.view_strided([1024usize.div_ceil(width), width], [width.next_multiple_of(8), 1])?, all.slice(..len)?);
            let mut out = device.zeros(5 * 1024)?;
            reordered(x, flat, 3, out.view_mut([5, 1024])?).launch(device, (1,))?;
            let clipped = |at: usize| if at < len { at } else { 0 };
            let layers = |i: usize| [
                i / width * x.strides()[0] + i % width,
                (48 + i) % len,
                clipped((i + 64) % 1024),
                clipped(i ^ 64),
                clipped((i + 960) % 1024),
            ];
            let expected = (0..5 * 1024).map(|at| layers(at % 1024)[at / 1024] as u16);
            assert_eq!(out.to_vec()?, Vec::from_iter(expected), "{width}, {len}");
        }
        Ok(())
    }
}
