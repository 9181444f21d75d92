//! Safe code that tries to reach outside its arguments, with indices that wrap in 32 or 64 bits.
//! Each view lies between other values, which must be neither read nor written.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

const SIDE: usize = 64;
/// The stride of a view's rows. It starts at row 8 and column 8 of a square of this side.
const PITCH: usize = SIDE + 16;
const OUTSIDE: f32 = 1000.0;

/// Each is outside an axis of 64, but would be inside if it lost its high bits, or if a stride or
/// an element's size multiplied them away.
const FAR: [usize; 10] =
    [64, 1 << 31, 1 << 32, (1 << 32) + 8, 1 << 48, 1 << 60, 1 << 62, 1 << 63, !0 << 32, !0 - 63];

fn is_inside(position: usize) -> bool {
    [position / PITCH, position % PITCH].iter().all(|index| (8..8 + SIDE).contains(index))
}

/// Ones, with [`OUTSIDE`] all round them.
fn surrounded<T: Element>() -> Vec<T> {
    (0..PITCH * PITCH).map(|i| if is_inside(i) { 1.0 } else { OUTSIDE }.cast()).collect()
}

/// Every access is clipped, so this adds nothing to `y`.
#[tile_kernel(warps = 2)]
fn clipped(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, far: usize) {
    let (i, column) = (arange(64), arange(4).insert_axis(1));
    let mut seen = x.tile([far, 0], [4, 64]).load() + x.tile([0, far], [4, 64]).load();
    seen += x.at((column + far, i)).clip().load() + x.at((column, far + i)).clip().load();
    seen += x.at((column, (i + 1) * (far | 1 << 56))).clip().load();
    seen += x.slice_axis(1, 8..16).tile([0, far], [4, 64]).load();
    seen += y.at((far, i)).clip().atomic_add(5.0) + y.at((3, far)).clip().atomic_swap(5.0);
    y.tile([far, 0], [4, 64]).store(5.0);
    y.tile([0, far], [4, 64]).store(5.0);
    y.tile([0, 0], [4, 64]).atomic_add(seen);
}

#[tile_kernel(warps = 2)]
fn unclipped(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, far: usize, case: u32) {
    let (i, row) = (arange(64), y.index_axis(0, 0).tile([0], [64]));
    match case {
        0 => row.store(x.at((far, i)).load() + 1.0),
        1 => row.store(x.index_axis(1, far).tile([0], [64]).load()),
        2 => row.store(x.index_axis(0, 0).slice_axis(0, far..far + 8).tile([0], [64]).load()),
        3 => y[[0, 0]] = x[[0, far]],
        4 => y.at((i, far + i)).store(5.0),
        5 => y.slice_axis(0, ..=far).tile([64, 0], [4, 64]).store(5.0),
        _ => y[[far, 0]] = 5.0,
    }
}

/// Its loads start rounds early, and on Hopper TMA takes 32-bit coordinates.
#[tile_kernel(warps = 4, stages = 3)]
fn products(x: &Tensor<f16, 2>, y: &mut Tensor<f32, 2>, load: usize, store: usize) {
    let (load, store, mut sum) = (load / 8 * 8, store / 8 * 8, full([64, 64], 1.0f32));
    for k in (0..64).step_by(16) {
        sum += dot(x.tile([0, load + k], [64, 16]).load(), x.tile([k, 0], [16, 64]).load());
        sum += dot(x.tile([0, k], [64, 16]).load(), x.tile([load + k, 0], [16, 64]).load());
    }
    y.tile([store, store], [64, 64]).store(sum);
}

/// The rounds after the last layer would read the next one in memory.
#[tile_kernel(warps = 4, stages = 3)]
fn layers(x: &Tensor<f16, 3>, y: &mut Tensor<f32, 2>, rounds: usize) {
    let mut sum = zeros::<f32>([64, 64]);
    for round in 0..rounds {
        let layer = x.index_axis(0, round).tile([0, 0], [16, 64]).load();
        sum += dot(layer.t(), layer);
    }
    y.tile([0, 0], [64, 64]).store(sum / 64.0);
}

/// Launches on views of [`surrounded`] ones, which must stay as they are. Returns the fault, if
/// there was one.
fn attempt<T: Element>(
    device: &Device,
    what: impl std::fmt::Debug,
    launch: impl FnOnce(tile_kernel::View<T, 1>, tile_kernel::ViewMut<f32, 2>) -> Result<(), Error>,
) -> Result<Option<ErrorKind>, Error> {
    let (x, mut y) = (device.upload(&surrounded::<T>())?, device.upload(&surrounded::<f32>())?);
    let start = 8 * PITCH + 8;
    let launched = launch(x.slice(start..)?, y.slice_mut(start..)?.strided([SIDE; 2], [PITCH, 1])?);
    let fault = launched.and_then(|()| device.synchronize()).err().map(|error| error.kind());
    assert!(y.to_vec()? == surrounded::<f32>(), "{what:?} read or wrote outside its views");
    Ok(fault)
}

on_every_device! {
    fn clipping_sees_every_bit_of_an_index(device: &Device) -> Result<(), Error> {
        for far in FAR {
            let fault = attempt(device, far, |x, y| {
                clipped(x.strided([SIDE; 2], [PITCH, 1])?, y, far).launch(device, (1,))
            })?;
            assert_eq!(fault, None, "{far:#x}");
        }
        Ok(())
    }

    fn checks_see_every_bit_of_an_index(device: &Device) -> Result<(), Error> {
        for (far, case) in FAR.into_iter().flat_map(|far| (0..7).map(move |case| (far, case))) {
            let fault = attempt(device, (far, case), |x, y| {
                unclipped(x.strided([SIDE; 2], [PITCH, 1])?, y, far, case).launch(device, (1,))
            })?;
            assert_eq!(fault, Some(ErrorKind::OutOfBounds), "case {case} at {far:#x}");
        }
        Ok(())
    }

    fn products_stay_within_their_views(device: &Device) -> Result<(), Error> {
        for device in [device.clone(), device.with_lowerings(tile_kernel::Lowerings::Portable)] {
            for origins in FAR.into_iter().flat_map(|far| [(far, 0), (0, far)]) {
                let fault = attempt(&device, origins, |x, y| {
                    let x = x.strided([SIDE; 2], [PITCH, 1])?;
                    products(x, y, origins.0, origins.1).launch(&device, (1,))
                })?;
                assert_eq!(fault, None, "{origins:x?}");
            }
            for (rounds, expected) in [(4, None), (5, Some(ErrorKind::OutOfBounds))] {
                let fault = attempt(&device, rounds, |x, y| {
                    let x = x.strided([4, 16, SIDE], [16 * PITCH, PITCH, 1])?;
                    layers(x, y, rounds).launch(&device, (1,))
                })?;
                assert_eq!(fault, expected, "{rounds} rounds");
            }
        }
        Ok(())
    }
}
