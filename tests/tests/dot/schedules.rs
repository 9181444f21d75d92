//! The kinds of loop that users write: each is right, and gets what makes it fast.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Variant};
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::emulator::optimised_log;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::{OddRows, Rows};
use crate::matrix::{Matrix, Stored};

/// `out[rows] = a[rows] · b`, where each program has its own range of rows.
#[tile_kernel(warps = 4)]
fn sliced(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, ends: &[u32], out: &mut Tensor<f32, 2>) {
    let (start, end) = (ends[program_id(0)] as usize, ends[program_id(0) + 1] as usize);
    let right = b.tile([0, 0], [32, 32]).load();
    for row in (0..end - start).step_by(64) {
        let left = a[start..end].tile([row, 0], [64, 32]).load();
        out[start..end].tile([row, 0], [64, 32]).store(dot(left, right));
    }
}

/// `a · b`, where `b`'s rows lie in pages of 8.
#[tile_kernel(warps = 4)]
fn paged(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, table: &[u32], out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 64]);
    for k in (0..a.dim(1)).step_by(64) {
        let rows = k + arange(64);
        let rows = table.at(rows / 8).load().cast::<usize>() * 8 + rows % 8;
        acc += dot(a.tile([0, k], [64, 64]).load(), b.at((rows.insert_axis(1), arange(64))).load());
    }
    out.tile([0, 0], [64, 64]).store(acc);
}

/// Adds `a · b` to `out`, one step of the inner axis at a time.
#[tile_kernel(warps = 4)]
fn adds_each_step(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    for k in (program_id(0) * 32..a.dim(1)).step_by(num_programs(0) * 32) {
        let product = dot(a.tile([0, k], [64, 32]).load(), b.tile([k, 0], [32, 32]).load());
        out.tile([0, 0], [64, 32]).relaxed().atomic_add(product);
    }
}

/// `out += a · b`, with no registers for a second tile of that size.
#[tile_kernel(warps = 8, stages = 2, min_arch = 90)]
fn adds_to_memory(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([128, 256]);
    for k in (0..a.dim(1)).step_by(32) {
        acc += dot(a.tile([0, k], [128, 32]).load(), b.tile([k, 0], [32, 256]).load());
    }
    let place = out.tile([0, 0], [128, 256]);
    place.store(place.load() + acc);
}

/// Each step's product is scaled by a column of `scales`, and has no room beside the sum.
#[tile_kernel(warps = 8, stages = 3, min_arch = 90)]
fn scaled_steps(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    scales: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([128, 256]);
    for step in 0..a.dim(1).div_ceil(32) {
        let product =
            dot(a.tile([0, step * 32], [128, 32]).load(), b.tile([step * 32, 0], [32, 256]).load());
        acc += product * scales.tile([0, step], [128, 1]).load();
    }
    out.tile([0, 0], [128, 256]).store(acc);
}

/// `(q₁ · k₁ᵀ + q₂ · k₂ᵀ) · v` and `(q₁ · vᵀ) · k₁`: a chain and a lone product start early.
#[tile_kernel(warps = 4, stages = 3)]
fn chained(q: &Tensor<f16, 2>, k: &Tensor<f16, 2>, v: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let (q1, q2) = (q.tile([0, 0], [64, 32]).load(), q.tile([0, 32], [64, 32]).load());
    let (mut first, mut second) = (zeros::<f32>([64, 32]), zeros::<f32>([64, 32]));
    for at in (0..k.dim(0)).step_by(32) {
        let (k1, k2) = (k.tile([at, 0], [32, 32]).load(), k.tile([at, 32], [32, 32]).load());
        let values = v.tile([at, 0], [32, 32]).load();
        first += dot((dot(q1, k1.t()) + dot(q2, k2.t())).cast::<f16>(), values);
        second += dot(dot(q1, values.t()).cast::<f16>(), k1);
    }
    out.tile([0, 0], [64, 32]).store(first + second);
}

/// `(a · diag(scales[.., 0])) · b`, by two loops, of which the outer is as long as the program's id.
#[tile_kernel(warps = 4)]
fn nested(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    scales: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([64, 32]);
    for outer in 0..program_id(0) {
        for k in (outer * 64..outer * 64 + 64).step_by(32) {
            let scale = scales.index_axis(1, 0).tile([k], [32]).load().cast::<f16>();
            acc += dot(a.tile([0, k], [64, 32]).load() * scale, b.tile([k, 0], [32, 32]).load());
        }
    }
    out.tile([program_id(0) * 64, 0], [64, 32]).store(acc);
}

/// Each kernel, with what its CUDA C for Hopper has.
const EXPECTED: [(&[Variant], &[&str]); 7] = [
    (sliced::VARIANTS, &["tma_load", "store_staged"]),
    (paged::VARIANTS, &["false> programs", "tma_load", "producer_commit", "wgmma_wait<1>"]),
    (adds_each_step::VARIANTS, &["tma_load", "true>(out_a2_map"]),
    (adds_to_memory::VARIANTS, &["strip = 1", "store_staged"]),
    (scaled_steps::VARIANTS, &["strip = 1", "producer_commit", "consumer_peek"]),
    (nested::VARIANTS, &["true> programs", "tma_load", "producer_commit", "::registers<"]),
    (chained::VARIANTS, &["wgmma_wait<2>", "::registers<"]),
];

#[test]
fn each_gets_its_instructions() {
    for (variants, wanted) in EXPECTED {
        let cuda = variants[0].cuda();
        wanted.iter().for_each(|text| assert!(cuda.contains(text), "no `{text}` in\n{cuda}"));
    }
}

/// The remarks C75xx say that ptxas has serialised a `wgmma`.
#[test]
fn none_spills_or_serialises() {
    for (variants, _) in EXPECTED {
        let log = optimised_log(&variants[0].lowerings()[0], 90, &[]).unwrap();
        let is_clean = log.contains(" 0 bytes spill stores") && !log.contains("C75");
        assert!(is_clean, "{}: {log}", variants[0].kernel());
    }
}

on_every_device! {
    fn a_slice_clips_loads_and_stores(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([300, 32], 1), Matrix::random([32, 32], 2));
        let expected = a.times(&b).map(|i, _, value| if (3..290).contains(&i) { value } else { 0.0 });
        let (a, b) = (a.on(device, Rows)?, b.on(device, Rows)?);
        let ends = device.upload(&[3, 4, 4, 68, 201, 290])?;
        for device in each_lowering(device) {
            let mut out = Matrix::full([300, 32], 0.0).on(&device, Rows)?;
            sliced(a.view(), b.view(), &ends, out.view_mut()).launch(&device, (5,))?;
            out.assert_is(&expected, "sliced");
        }
        Ok(())
    }

    fn pages_come_in_any_order(device: &Device) -> Result<(), Error> {
        let table: Vec<u32> = (0..40).map(|page| page * 7 % 40).collect();
        let (a, b) = (Matrix::random([64, 320], 1), Matrix::random([320, 64], 2));
        let expected = a.times(&b.map(|i, j, _| b.at(table[i / 8] as usize * 8 + i % 8, j)));
        let (a, b, table) = (a.on(device, Rows)?, b.on(device, Rows)?, device.upload(&table)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [64, 64], Rows)?;
            paged(a.view(), b.view(), &table, out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&expected, "paged");
        }
        Ok(())
    }

    fn programs_add_to_one_tile(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([50, 300], 1), Matrix::random([300, 28], 2));
        let expected = a.times(&b).map(|_, _, value| value + 5.0);
        let (a, b) = (a.on(device, Rows)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            for storage in [Rows, OddRows] {
                let mut out = Matrix::full([50, 28], 5.0).on(&device, storage)?;
                adds_each_step(a.view(), b.view(), out.view_mut()).launch(&device, (3,))?;
                out.assert_is(&expected, storage);
            }
        }
        Ok(())
    }

    fn strips_cover_their_tile(device: &Device) -> Result<(), Error> {
        if device.arch().is_some_and(|arch| arch < 90) {
            tile_kernel_tests::devices::skip("the kernels need sm_90");
            return Ok(());
        }
        let (a, b) = (Matrix::random([120, 96], 1), Matrix::random([96, 248], 2));
        let (old, scales) = (Matrix::random([120, 248], 3), Matrix::random([120, 3], 4));
        let added = a.times(&b).map(|i, j, value| value + old.at(i, j));
        let scaled = a.map(|i, k, value| value * scales.at(i, k / 32)).times(&b);
        let (a, b, scales) = (a.on(device, Rows)?, b.on(device, Rows)?, scales.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = old.on(&device, Rows)?;
            adds_to_memory(a.view(), b.view(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&added, "added");
            scaled_steps(a.view(), b.view(), scales.view(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&scaled, "scaled");
        }
        Ok(())
    }

    fn uneven_programs_of_nested_loops(device: &Device) -> Result<(), Error> {
        let [a, b, scales] = [([64, 300], 1), ([300, 32], 2), ([300, 3], 3)].map(|(shape, seed)| Matrix::random(shape, seed));
        let term = |i, j, k| a.at(i % 64, k) * scales.at(k, 0) * b.at(k, j);
        let expected = Matrix::from_fn([6 * 64, 32], |i, j| (0..300.min(i / 64 * 64)).map(|k| term(i, j, k)).sum());
        let (a, b, scales) = (a.on(device, Rows)?, b.on(device, Rows)?, scales.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [6 * 64, 32], Rows)?;
            nested(a.view(), b.view(), scales.view(), out.view_mut()).launch(&device, (6,))?;
            out.assert_is(&expected, "nested");
        }
        Ok(())
    }

    fn a_chain_starts_an_iteration_early(device: &Device) -> Result<(), Error> {
        for keys in [20, 64, 150] {
            let [q, k, v] = [([64, 64], 1), ([keys, 64], 2), ([keys, 32], 3)].map(|(shape, seed)| Matrix::random(shape, seed));
            let half = |x: &Matrix| Matrix::from_fn([x.shape[0], 32], |i, j| x.at(i, j));
            let second = half(&q).times(&v.t()).times(&half(&k));
            let expected = q.times(&k.t()).times(&v).map(|i, j, value| value + second.at(i, j));
            let (q, k, v) = (q.on(device, Rows)?, k.on(device, Rows)?, v.on(device, Rows)?);
            let mut out = Stored::blank(device, [64, 32], Rows)?;
            chained(q.view(), k.view(), v.view(), out.view_mut()).launch(device, (1,))?;
            out.assert_is(&expected, keys);
        }
        Ok(())
    }
}
