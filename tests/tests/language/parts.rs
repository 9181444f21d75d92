//! Slices, elements and concatenations of tiles.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

use crate::table::{Table, put, put_matrix};

/// With 4 warps, the rows of `a` lie in lanes, in warps and in registers.
#[tile_kernel(configs = [(N = 32, warps = 4), (N = 83, warps = 1)])]
fn constant<const N: usize>(x: &Tensor<i16, 2>, out: &mut Tensor<i16, 2>) {
    let loaded = x.tile([0, 0], [64, N]).load();
    let a = loaded + 1;
    put_matrix(out, 0, a[32..]);
    put_matrix(out, 1, a[24..32]);
    put_matrix(out, 2, a.slice_axis(1, 8..=15));
    put_matrix(out, 3, a.slice_axis(1, 3..N - 2));
    put(out, 4, a.index_axis(1, N - 1));
    put_matrix(out, 5, a[40..].concat(0, a[..7]));
    put_matrix(out, 6, a.concat(1, loaded.slice_axis(1, 1..)));
    out[[7, 0]] = a[[45, N - 3]];
    out[[7, 1]] = a.index_axis(0, 62)[1];
    out[[7, 2]] = arange(N)[5..][2] as i16;
    out[[7, 3]] = loaded[[9, 5]];
}

#[tile_kernel(warps = 2)]
fn at_run_time(x: &[i32], out: &mut Tensor<i32, 2>, row: usize, start: i32, at: u8) {
    let a = x.tile([0], [6 * 40]).load().reshape([6, 40]);
    put(out, 0, a.index_axis(0, row));
    put_matrix(out, 1, a.slice_axis(1, start..start + 5));
    put_matrix(out, 2, a[program_id(0) * 3..(program_id(0) + 1) * 3]);
    out[[3, 0]] = a[[5, at]];
}

/// The halves of a head meet different queries, and the scores are cut and joined again.
#[tile_kernel(warps = 4)]
fn operands(q: &Tensor<f16, 2>, k: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let (q, k) = (q.tile([0, 0], [64, 32]).load(), k.tile([0, 0], [64, 64]).load());
    let scores = dot(q, k.t()[..32]).slice_axis(1, 32..).concat(1, dot(q, k[..32].t()[32..]));
    out.tile([0, 0], [64, 64]).store(dot(scores.cast::<f16>(), k));
}

/// Rotary embeddings turn the halves of each head like this.
#[tile_kernel(warps = 4)]
fn turn(x: &Tensor<i16, 2>, out: &mut Tensor<i16, 2>) {
    let heads = x.tile([0, 0], [64, 96]).load().cast::<i32>();
    let (first, second) = (heads.slice_axis(1, ..48), heads.slice_axis(1, 48..));
    let turned = (first * 2 - second).concat(1, second * 2 + first);
    out.tile([0, 0], [64, 96]).store(turned.cast::<i16>());
}

#[test]
fn halves_that_are_loaded_and_stored_stay_in_their_threads() {
    let cuda = turn::VARIANTS[0].cuda();
    let body = &cuda[cuda.find("extern \"C\"").unwrap()..];
    assert!(["shared", "shuffle", "barrier"].iter().all(|text| !body.contains(text)), "{body}");
}

fn block<T>(
    rows: impl IntoIterator<Item = usize>,
    columns: impl IntoIterator<Item = usize> + Clone,
    element: impl Fn(usize, usize) -> T + Copy,
) -> Vec<T> {
    rows.into_iter().flat_map(|i| columns.clone().into_iter().map(move |j| element(i, j))).collect()
}

on_every_device! {
    fn constant_positions(device: &Device) -> Result<(), Error> {
        for n in [32, 83] {
            let a = |i: usize, j: usize| (i * n + j) as i16 + 1;
            let x = device.upload(&block(0..64, 0..n, |i, j| a(i, j) - 1))?;
            let mut table = Table::new(device, 8, 128 * n)?;
            constant(x.view([64, n])?, table.view()?)
                .pin_config(&[("N", n)])
                .launch_with(device, |_| (1,))?;
            let mut rows = table.read(format!("{n} columns"))?;
            rows.expect("a half", block(32..64, 0..n, a));
            rows.expect("aligned rows", block(24..32, 0..n, a));
            rows.expect("aligned columns", block(0..64, 8..16, a));
            rows.expect("unaligned columns", block(0..64, 3..n - 2, a));
            rows.expect("a column", block(0..64, [n - 1], a));
            rows.expect("rows end to end", block((40..64).chain(0..7), 0..n, a));
            let both = |i, j| if j < n { a(i, j) } else { a(i, j - n + 1) - 1 };
            rows.expect("columns end to end", block(0..64, 0..2 * n - 1, both));
            rows.expect("elements", [a(45, n - 3), a(62, 1), 7, a(9, 5) - 1]);
        }
        Ok(())
    }

    fn halves_are_clipped_as_their_tile_is(device: &Device) -> Result<(), Error> {
        let x = |i: usize, j: usize| if j < 88 { (i * 88 + j) as i16 } else { 0 };
        let (input, mut out) = (device.upload(&block(0..60, 0..88, x))?, device.zeros(60 * 88)?);
        turn(input.view([60, 88])?, out.view_mut([60, 88])?).launch(device, (1,))?;
        let turned = |i, j| x(i, j) * 2 + if j < 48 { -x(i, j + 48) } else { x(i, j - 48) };
        assert_eq!(out.to_vec()?, block(0..60, 0..88, turned));
        Ok(())
    }

    fn run_time_positions(device: &Device) -> Result<(), Error> {
        let a = |i: usize, j: usize| (i * 40 + j) as i32;
        let run = |row, start, at| {
            let (x, mut table) = (device.upload(&block(0..6, 0..40, a))?, Table::new(device, 4, 120)?);
            at_run_time(&x, table.view()?, row, start, at).launch(device, (1,))?;
            device.synchronize()?;
            table.read(format!("{row}, {start}, {at}"))
        };
        for (row, start, at) in [(0, 30, 0), (5, 35, 39)] {
            let mut rows = run(row, start as i32, at as u8)?;
            rows.expect("a row", block([row], 0..40, a));
            rows.expect("columns", block(0..6, start..start + 5, a));
            rows.expect("this program's rows", block(0..3, 0..40, a));
            rows.expect("an element", [a(5, at)]);
        }
        // Each would be within the padding, or would wrap.
        for (row, start, at) in [(6, 0, 0), (0, 36, 0), (0, -1, 0), (0, i32::MAX, 0), (0, 0, 40)] {
            assert_eq!(run(row, start, at).err().map(|error| error.kind()), Some(ErrorKind::OutOfBounds));
        }
        Ok(())
    }

    fn parts_of_operands_and_of_products(device: &Device) -> Result<(), Error> {
        let (q, k) = (|i, j| ((i + j * j) % 3) as f32, |i, j| ((i * i + 3 * j + i * j) % 5) as f32 - 2.0);
        let queries = device.upload(&block(0..64, 0..32, |i, j| f16::from_f32(q(i, j))))?;
        let keys = device.upload(&block(0..64, 0..64, |i, j| f16::from_f32(k(i, j))))?;
        let mut out = device.zeros(64 * 64)?;
        operands(queries.view([64, 32])?, keys.view([64, 64])?, out.view_mut([64, 64])?).launch(device, (1,))?;
        let scores = block(0..64, 0..64, |i, j| (0..32).map(|l| q(i, l) * k(j ^ 32, j / 32 * 32 + l)).sum::<f32>());
        let expected = block(0..64, 0..64, |i, j| (0..64).map(|l| scores[i * 64 + l] * k(l, j)).sum::<f32>());
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    }
}
