//! Loops of several loads and products, most of them reduced from random kernels.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::{each_lowering, skip};
use tile_kernel_tests::on_every_device;
use tile_kernel_tests::sass::{disassemble, touches_a_dot_in_flight};

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

/// Block `i` of 32 rows, backwards, which TMA cannot load.
#[tile_fn]
fn backwards(x: &Tensor<f16, 2>, i: usize, width: usize) -> Tile<f16> {
    x.at(((i * 32 + 31 - arange(32)).insert_axis(1), arange(width))).clip().load()
}

/// The small `a` and `b` could share their mbarriers, and the large `c` is needed between them.
#[tile_kernel(stages = tune([1, 2, 3]), warps = 4)]
fn small_large_small(
    q: &Tensor<f16, 2>,
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    c: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let query = q.tile([0, 0], [64, 32]).load();
    let mut acc = zeros::<f32>([64, 64]);
    for i in 0..a.dim(0) / 32 {
        let (first, values) = (dot(query, backwards(a, i, 32).t()), backwards(c, i, 64));
        acc += dot(first.cast::<f16>(), values);
        acc += dot(dot(query, backwards(b, i, 32).t()).cast::<f16>(), values);
    }
    out.tile([0, 0], [64, 64]).store(acc);
}

/// The products with `a` and `b` start an iteration early, and `c` is loaded between them.
#[tile_kernel(stages = tune([2, 3]), warps = 4)]
fn early_late_early(
    q: &Tensor<f16, 2>,
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    c: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let query = q.tile([0, 0], [64, 32]).load();
    let (mut early, mut late) = (zeros::<f32>([64, 32]), zeros::<f32>([64, 32]));
    for at in (0..a.dim(0)).step_by(32) {
        early += dot(query, a.tile([at, 0], [32, 32]).load()) * 2.0;
        late += dot(query, c.tile([at, 0], [32, 32]).load());
        early += dot(query, b.tile([at, 0], [32, 32]).load()) * 3.0;
    }
    out.tile([0, 0], [64, 32]).store(early + late);
}

/// The last product has no room beside the sum, and a bounds check follows it.
#[tile_kernel(warps = 4, stages = 2)]
fn scaled_then_checked(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    scales: &[f32],
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([64, 256]);
    for k in (16..a.dim(1)).step_by(16) {
        acc += dot(a.tile([0, k], [64, 16]).load(), b.tile([k, 0], [16, 256]).load());
    }
    acc += dot(a.tile([0, 0], [64, 16]).load(), b.tile([0, 0], [16, 256]).load()) * scales[0];
    out.tile([0, 0], [64, 256]).store(acc);
}

/// The left operand of the loop's dot is a product from before the loop.
#[tile_kernel(warps = 4)]
fn projected(q: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let query = dot(q.tile([0, 0], [64, 16]).load(), b.tile([0, 0], [16, 16]).load()).cast::<f16>();
    let mut acc = zeros::<f32>([64, 16]);
    for at in (0..b.dim(0)).step_by(16) {
        acc += dot(query, b.tile([at, 0], [16, 16]).load());
    }
    out.tile([0, 0], [64, 16]).store(acc);
}

/// Branches choose the loop's blocks of `b`: by a table or in order, and each forwards or backwards.
#[tile_kernel(warps = 4, stages = tune([2, 3]))]
fn chosen_rows(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    table: Option<&[u32]>,
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([64, 32]);
    for i in 0..a.dim(1) / 32 {
        let block = if let Some(table) = table { table[i] as usize } else { i };
        let rows = if i % 2 == 0 { block * 32 + arange(32) } else { block * 32 + 31 - arange(32) };
        let right = b.at((rows.insert_axis(1), arange(32))).load();
        acc += dot(a.tile([0, i * 32], [64, 32]).load(), right);
    }
    out.tile([0, 0], [64, 32]).store(acc);
}

/// Looking ahead of its last iteration, this loop would find negative rows, and so entries of `table`.
#[tile_kernel(warps = 4, stages = 3)]
fn counting_down(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, table: &[u32], out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 32]);
    for i in (0..a.dim(1) / 32 % 5).rev() {
        let rows = table.at((i * 33 + arange(32)) / 16).clip().load();
        let right = b.at((rows.insert_axis(1), arange(32))).clip().load();
        acc += dot(a.tile([0, i * 32], [64, 32]).load(), right);
    }
    out.tile([0, 0], [64, 32]).store(acc);
}

/// The sum is the accumulator of one dot, and as it was before that, the left operand of another.
#[tile_kernel(warps = 8, stages = tune([2, 4]))]
fn read_and_added_to(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let (right, mut acc) = (b.tile([0, 0], [48, 48]).load(), out.tile([0, 0], [128, 48]).load());
    for i in 0..a.dim(0) / 128 {
        let seen = dot((acc.cast::<i32>() % 4).cast::<f16>(), right.t());
        out.tile([(i + 1) * 128, 0], [128, 48]).relaxed().atomic_add(seen);
        let rows = (i * 128 + 127 - arange(128)).insert_axis(1);
        acc +=
            dot((a.at((rows, arange(48))).clip().load().cast::<f32>() + 1.0).cast::<f16>(), right);
    }
    out.tile([0, 0], [128, 48]).store(acc);
}

/// Each left operand is a run of a flat slice. Off 16 bytes it has no ring, and is fetched into L2.
#[tile_kernel(warps = 4)]
fn flat_blocks(a: &[f16], b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 32]);
    for i in 0..b.dim(0) / 64 {
        let left = a.tile([i * 4096], [4096]).load().reshape([64, 64]);
        acc += dot(left, b.tile([i * 64, 0], [64, 32]).load());
    }
    out.tile([0, 0], [64, 32]).store(acc);
}

#[test]
fn no_sum_is_copied_while_its_dot_is_in_flight() {
    for variant in read_and_added_to::VARIANTS {
        // A dot left in flight would be waited for at the top of the loop.
        let (before, _) = variant.cuda().split_once("wgmma_commit").expect("it has a dot");
        assert!(!before.contains("wgmma_wait"), "{}", variant.cuda());

        let (lowering, scratch) = (&variant.lowerings()[0], env!("CARGO_TARGET_TMPDIR").as_ref());
        let Some(sass) = disassemble(lowering, &lowering.flags(), scratch) else {
            return skip("no nvdisasm; tests/run fetches it");
        };
        assert_eq!(touches_a_dot_in_flight(&sass), None, "{variant}");
        assert!(touches_a_dot_in_flight(&sass.replace("WARPGROUP.DEPBAR", "NOP")).is_some());
    }
}

#[test]
fn a_load_whose_place_a_branch_chooses_starts_early() {
    for lowering in chosen_rows::VARIANTS.iter().flat_map(|variant| variant.lowerings()) {
        let is_late = lowering.remarks().iter().any(|remark| remark.contains("not started"));
        assert!(!is_late, "{lowering:?}: {:?}", lowering.remarks());
    }
}

#[test]
fn no_wgmma_needs_its_registers_again_in_the_next_iteration() {
    let cuda = projected::VARIANTS[0].cuda();
    assert!(cuda.matches("::shared<").count() == 2 && !cuda.contains("::registers<"), "{cuda}");
}

on_every_device! {
    fn no_load_is_made_for_an_iteration_before_the_first(device: &Device) -> Result<(), Error> {
        let (a, b, table) = (Matrix::random([64, 64], 1), Matrix::random([8, 32], 2), [4, 0, 7, 1, 3]);
        let chosen = Matrix::from_fn([64, 32], |k, j| b.at(table[(k + k / 32) / 16] as usize, j));
        let (left, right, table) = (a.on(device, Rows)?, b.on(device, Rows)?, device.upload(&table)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [64, 32], Rows)?;
            counting_down(left.view(), right.view(), &table, out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&a.times(&chosen), "counting down");
        }
        Ok(())
    }

    fn a_prefetch_among_dots(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([64, 192], 1), Matrix::random([192, 32], 2));
        let element = |at: usize| f16::from_f32(a.at(at / 64 % 64, at / 4096 * 64 + at % 64) as f32);
        let flat: Vec<f16> = [0].into_iter().chain(0..3 * 4096).map(element).collect();
        let (left, right) = (device.upload(&flat)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [64, 32], Rows)?;
            flat_blocks(left.slice(1..)?, right.view(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&a.times(&b), "flat blocks");
        }
        let lowerings = flat_blocks::VARIANTS[0].lowerings();
        assert!(lowerings.iter().any(|each| each.cuda().contains("prefetch_row")));
        Ok(())
    }

    fn rows_that_branches_choose(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([64, 128], 1), Matrix::random([128, 32], 2));
        let (left, right) = (a.on(device, Rows)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            for variant in chosen_rows::VARIANTS {
                let run = |blocks: Option<&[u32]>| {
                    let table = blocks.map(|blocks| device.upload(blocks)).transpose()?;
                    let mut out = Stored::blank(&device, [64, 32], Rows)?;
                    let table = table.as_ref().map(Buffer::as_view);
                    let call = chosen_rows(left.view(), right.view(), table, out.view_mut());
                    call.pin(variant).launch_with(&device, |_| (1,))?;
                    device.synchronize().map(|()| out)
                };
                for blocks in [None, Some(&[2, 0, 3, 3][..])] {
                    let chosen = b.map(|k, j, _| {
                        let block = blocks.map_or(k / 32, |blocks| blocks[k / 32] as usize);
                        b.at(block * 32 + if k / 32 % 2 == 0 { k % 32 } else { 31 - k % 32 }, j)
                    });
                    run(blocks)?.assert_is(&a.times(&chosen), format!("{variant} {blocks:?}"));
                }
                for (blocks, culprit) in [(&[2, 0, 3][..], "`table`"), (&[2, 0, 3, 4], "`b`")] {
                    let fault = run(Some(blocks)).map(drop).unwrap_err().to_string();
                    assert!(fault.contains(culprit), "{variant}: {fault}");
                }
            }
        }
        Ok(())
    }

    fn a_left_operand_from_before_the_loop(device: &Device) -> Result<(), Error> {
        let (q, b) = (Matrix::random([64, 16], 1), Matrix::random([48, 16], 2));
        let query = q.times(&b);
        let expected = Matrix::from_fn([64, 48], |i, j| query.at(i, j % 16)).times(&b);
        let (q, b, mut out) = (q.on(device, Rows)?, b.on(device, Rows)?, Stored::blank(device, [64, 16], Rows)?);
        projected(q.view(), b.view(), out.view_mut()).launch(device, (1,))?;
        out.assert_is(&expected, "projected");
        Ok(())
    }

    fn a_check_after_the_last_product(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([64, 48], 1), Matrix::random([48, 256], 2));
        let expected = a.map(|_, k, value| if k < 16 { 2.0 * value } else { value }).times(&b);
        let (a, b, scales) = (a.on(device, Rows)?, b.on(device, Rows)?, device.upload(&[2.0])?);
        let mut out = Stored::blank(device, [64, 256], Rows)?;
        scaled_then_checked(a.view(), b.view(), &scales, out.view_mut()).launch(device, (1,))?;
        out.assert_is(&expected, "scaled");
        Ok(())
    }

    fn a_late_operand_between_early_ones(device: &Device) -> Result<(), Error> {
        let q = Matrix::random([64, 32], 1);
        let [a, b, c] = [2, 3, 4].map(|seed| Matrix::random([160, 32], seed));
        let all = a.map(|i, j, value| 2.0 * value + 3.0 * b.at(i, j) + c.at(i, j));
        let expected = Matrix::from_fn([64, 160], |i, j| q.at(i, j % 32)).times(&all);
        let (q, a, b, c) = (q.on(device, Rows)?, a.on(device, Rows)?, b.on(device, Rows)?, c.on(device, Rows)?);
        for device in each_lowering(device) {
            for variant in early_late_early::VARIANTS {
                let mut out = Stored::blank(&device, [64, 32], Rows)?;
                let call = early_late_early(q.view(), a.view(), b.view(), c.view(), out.view_mut());
                call.pin(variant).launch_with(&device, |_| (1,))?;
                out.assert_is(&expected, variant.to_string());
            }
        }
        Ok(())
    }

    fn a_large_copy_between_small_ones(device: &Device) -> Result<(), Error> {
        let [q, a, b, c] = [([64, 32], 1), ([160, 32], 2), ([160, 32], 3), ([160, 64], 4)]
            .map(|(shape, seed)| Matrix::random(shape, seed));
        let expected = q.times(&a.map(|i, j, value| value + b.at(i, j)).t()).times(&c);
        let (q, a, b, c) = (q.on(device, Rows)?, a.on(device, Rows)?, b.on(device, Rows)?, c.on(device, Rows)?);
        for device in each_lowering(device) {
            for variant in small_large_small::VARIANTS {
                let mut out = Stored::blank(&device, [64, 64], Rows)?;
                let call = small_large_small(q.view(), a.view(), b.view(), c.view(), out.view_mut());
                call.pin(variant).launch_with(&device, |_| (1,))?;
                out.assert_is(&expected, variant.to_string());
            }
        }
        Ok(())
    }
}
