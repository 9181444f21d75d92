//! Strided, permuted and sliced tensors, and the parts of them that a kernel takes.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{distinct, tabulate};
use crate::table::{Table, assert_same, guard, put};

#[tile_kernel(T = [f32, f16], configs = [(M = 1, N = 1024), (M = 16, N = 64)])]
fn copy_matrix<T: Element, const M: usize, const N: usize>(x: &Tensor<T, 2>, y: &mut Tensor<T, 2>) {
    let origin = [program_id(1) * M, program_id(0) * N];
    y.tile(origin, [M, N]).store(x.tile(origin, [M, N]).load());
}

/// Where a matrix starts in its buffer, and its strides.
type Placement = (usize, [usize; 2]);

fn check_copy<T: Element>(
    device: &Device,
    shape: [usize; 2],
    (from, x_strides): Placement,
    (to, y_strides): Placement,
) -> Result<(), Error>
where
    copy_matrix: Supports<T>,
{
    let values = distinct::<T>(6000);
    let x = device.upload(&values)?;
    let mut expected = vec![guard::<T>(); 6000];
    for [i, j] in tabulate(shape, |index| index) {
        let offset = |strides: [usize; 2]| i * strides[0] + j * strides[1];
        expected[to + offset(y_strides)] = values[from + offset(x_strides)];
    }
    for m in [1, 16] {
        let mut y = device.upload(&[guard::<T>(); 6000])?;
        let source = x.slice(from..)?.strided(shape, x_strides)?;
        copy_matrix(source, y.slice_mut(to..)?.strided(shape, y_strides)?)
            .pin_config(&[("M", m)])
            .launch_with(device, |meta| (shape[1].div_ceil(meta.N), shape[0].div_ceil(meta.M)))?;
        let what = format_args!(
            "{shape:?} from {from} by {x_strides:?} to {to} by {y_strides:?}, M = {m}"
        );
        assert_same(what, &y.to_vec()?, &expected);
    }
    Ok(())
}

fn check_copies<T: Element>(device: &Device) -> Result<(), Error>
where
    copy_matrix: Supports<T>,
{
    let (rows, plain) = ([4, 1024], (0, [1024, 1]));
    check_copy::<T>(device, rows, plain, plain)?;
    check_copy::<T>(device, rows, plain, (0, [1185, 1]))?;
    check_copy::<T>(device, rows, plain, (1, [1024, 1]))?;
    check_copy::<T>(device, rows, (3, [1030, 1]), plain)?;
    check_copy::<T>(device, rows, (0, [0, 1]), plain)?;
    let (ragged, padded) = ([19, 77], (16, [80, 1]));
    check_copy::<T>(device, ragged, padded, padded)?;
    check_copy::<T>(device, ragged, (0, [1, 24]), padded)?;
    check_copy::<T>(device, ragged, padded, (0, [1, 19]))?;
    check_copy::<T>(device, ragged, (0, [160, 2]), (8, [240, 3]))?;
    check_copy::<T>(device, ragged, (0, [1, 0]), padded)?;
    check_copy::<T>(device, [1, 1], padded, padded)
}

#[tile_kernel]
fn parts(x: &Tensor<i32, 4>, out: &mut Tensor<i32, 2>, k: usize) {
    put(out, 0, x.tile([0, k, 0, 0], [4, 2, 8, 16]).load());
    put(out, 1, x.index_axis(1, k).tile([0, 0, 0], [2, 4, 8]).load());
    put(out, 2, x.index_axis(3, k).index_axis(0, 2).tile([0, 0], [8, 8]).load());
    let part = x.slice_axis(3, k..k + 9).slice_axis(2, 1..).slice_axis(3, 1..=6).slice_axis(0, ..2);
    put(out, 3, part.tile([0, 0, 0, 0usize.wrapping_sub(1)], [4, 1, 8, 8]).load_or(-1));
    let (rows, cols) = (arange(4).insert_axis(1), arange(8));
    put(out, 4, x.at((k, rows, 2, cols)).load());
    put(out, 5, part.index_axis(1, 4).at((1, rows, cols)).clip().load());

    let empty = x.slice_axis(1, x.dim(1)..);
    put(out, 6, empty.tile([0, 0, 0, 0], [1, 1, 2, 2]).load_or(3));
    let sizes = [x.len(), part.len(), part.dim(2), empty.len(), empty.is_empty() as usize];
    #[unroll]
    for i in 0..5 {
        out[[7, i]] = sizes[i] as i32;
    }
    out.index_axis(1, 5)[7] = part[[1, 3, 2, 5]];
}

#[tile_kernel]
fn far_rows(x: &mut Tensor<u8, 2>, sums: &mut [i32], fills: bool) {
    let row = program_id(0);
    if fills {
        x.at((row, arange(256))).store(row as u8 + 1);
    } else {
        sums[row] = x.index_axis(0, row).tile([0], [256]).load().cast::<i32>().reduce_sum();
    }
}

#[tile_kernel]
fn far_elements(x: &[u8], out: &mut [u8]) {
    out.tile([0], [4]).store(x.at(arange(4) * (1 << 30) + 7).clip().load_or(9));
    out.tile([4], [4]).store(x.tile([x.len() - 2], [4]).load_or(9));
}

on_every_device! {
    fn any_strides_of_f32(device: &Device) -> Result<(), Error> {
        check_copies::<f32>(device)
    }

    fn any_strides_of_f16(device: &Device) -> Result<(), Error> {
        check_copies::<f16>(device)
    }

    fn parts_of_four_axes(device: &Device) -> Result<(), Error> {
        let shape = [3, 5, 6, 12];
        let values = distinct::<i32>(3 * 5 * 6 * 12);
        let x = device.upload(&values)?;
        let permuted = x.view([12, 5, 3, 6])?.permute([2, 1, 3, 0])?;
        for (view, strides) in [(x.view(shape)?, [360, 72, 12, 1]), (permuted, [6, 18, 1, 90])] {
            let k = 2;
            let mut out = Table::new(device, 8, 1024)?;
            parts(view, out.view()?, k).launch(device, (1,))?;

            let within = |shape: [usize; 4], start: [usize; 4], index: [usize; 4]| {
                let offset = || (0..4).map(|a| (start[a] + index[a]) * strides[a]).sum::<usize>();
                (0..4).all(|a| index[a] < shape[a]).then(|| values[offset()])
            };
            let get = |index| within(shape, [0; 4], index).unwrap_or(0);
            let part = |index| within([2, 5, 5, 6], [0, 0, 1, k + 1], index);
            let mut rows = out.read(format_args!("strides {strides:?}"))?;
            rows.expect("tile", tabulate([4, 2, 8, 16], |[a, b, c, d]| get([a, b + k, c, d])));
            rows.expect("one index", tabulate([2, 4, 8], |[a, c, d]| get([a, k, c, d])));
            rows.expect("two indices", tabulate([8, 8], |[b, c]| get([2, b, c, k])));
            let halo = |[a, c, d]: [usize; 3]| part([a, 0, c, d.wrapping_sub(1)]).unwrap_or(-1);
            rows.expect("slices", tabulate([4, 8, 8], halo));
            rows.expect("tiles and scalars", tabulate([4, 8], |[b, d]| get([k, b, 2, d])));
            rows.expect("clip", tabulate([4, 8], |[c, d]| part([1, 4, c, d]).unwrap_or(0)));
            rows.expect("empty", [3; 4]);
            rows.expect("sizes", [1080, 300, 5, 0, 1, get([1, 3, 3, k + 6])]);
        }
        Ok(())
    }

    fn offsets_past_two_to_the_31(device: &Device) -> Result<(), Error> {
        let mut x = device.zeros::<u8>((1 << 31) + 256)?;
        let (mut sums, mut out) = (device.zeros::<i32>(3)?, device.zeros::<u8>(8)?);
        for fills in [true, false] {
            let rows = x.view_strided_mut([3, 256], [1 << 30, 1])?;
            far_rows(rows, &mut sums, fills).launch(device, (3,))?;
        }
        assert_eq!(sums.to_vec()?, [256, 512, 768]);
        far_elements(&x, &mut out).launch(device, (1,))?;
        assert_eq!(out.to_vec()?, [1, 2, 3, 9, 3, 3, 9, 9]);
        Ok(())
    }
}
