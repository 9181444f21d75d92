//! Neighbouring programs, whose blocks share a load wherever they happen to want the same tile.
//! `Rows` puts rows across cache lines, which is when Hopper launches blocks in pairs.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

const SIDE: usize = 128;
const STEP: usize = 64;

/// A tile of rows of `a`, a tile of columns of `b`, and the steps of their product to sum.
type Job = [usize; 3];

/// Does each job into its own rows of `out`. It faults at step 7.
#[tile_kernel(warps = 8, stages = 4)]
fn do_jobs(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, jobs: &[usize], out: &mut Tensor<f32, 2>) {
    let job = program_id(0);
    let (row, col) = (jobs[3 * job] * 128, jobs[3 * job + 1] * 128);
    let mut acc = zeros::<f32>([128, 128]);
    for step in 0..jobs[3 * job + 2] {
        assert!(step < 7, "too deep");
        let left = a.tile([row, step * 64], [128, 64]).load();
        acc += dot(left, b.tile([step * 64, col], [64, 128]).load());
    }
    out.tile([job * 128, 0], [128, 128]).store(acc);
}

fn check(device: &Device, jobs: &[Job]) -> Result<(), Error> {
    let (a, b) = (Matrix::random([2 * SIDE, 7 * STEP], 1), Matrix::random([7 * STEP, 2 * SIDE], 2));
    let (left, right) = (a.on(device, Rows)?, b.on(device, Rows)?);
    let shape = [jobs.len() * SIDE, SIDE];
    let mut out = Stored::blank(device, shape, Rows)?;
    do_jobs(left.view(), right.view(), &device.upload(jobs.as_flattened())?, out.view_mut())
        .launch(device, (jobs.len(),))?;
    device.synchronize()?;
    let expected = Matrix::from_fn(shape, |i, j| {
        let [row, col, steps] = jobs[i / SIDE];
        (0..steps * STEP).map(|k| a.at(row * SIDE + i % SIDE, k) * b.at(k, col * SIDE + j)).sum()
    });
    out.assert_is(&expected, jobs);
    Ok(())
}

#[test]
fn the_kernel_can_run_in_pairs() {
    assert!(do_jobs::VARIANTS[0].cuda().contains("tk::Pair"));
}

on_every_device! {
    fn either_both_or_neither_operand(device: &Device) -> Result<(), Error> {
        check(device, &[[0, 0, 5], [0, 1, 5], [0, 1, 2], [1, 1, 2], [1, 0, 1], [0, 1, 1], [1, 1, 4], [1, 1, 4]])
    }

    fn programs_of_different_lengths(device: &Device) -> Result<(), Error> {
        check(device, &[[0, 0, 5], [0, 1, 2], [1, 0, 2], [1, 1, 2]])?;
        check(device, &[[0, 0, 1], [0, 0, 4], [0, 0, 1], [0, 0, 3]])?;
        check(device, &[[0, 0, 0], [1, 0, 2], [1, 1, 2], [1, 0, 0]])
    }

    fn a_program_with_no_neighbour(device: &Device) -> Result<(), Error> {
        check(device, &[[1, 0, 2]])?;
        check(device, &[[0, 0, 1], [0, 1, 1], [1, 1, 4]])
    }

    fn a_fault_does_not_strand_the_neighbour(device: &Device) -> Result<(), Error> {
        for jobs in [&[[0, 0, 8], [0, 1, 7], [0, 0, 1], [0, 0, 1]][..], &[[0, 0, 8], [0, 0, 8]]] {
            assert_eq!(check(device, jobs).unwrap_err().kind(), ErrorKind::Assertion);
        }
        check(device, &[[0, 0, 1], [0, 1, 1]])
    }
}
