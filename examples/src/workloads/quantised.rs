//! A product with weights of 4 bits.

use std::iter::zip;

use rayon::prelude::*;
use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Problem, Work, random_bits};

const GROUP: usize = 128;
const SAMPLED_ROWS: usize = 16;

/// [`kernels::matmul_int4()`] in `splits` parts, and their merge. The output is `m` by `n`.
pub fn matmul_int4(judge: &dyn Judge, [m, n, k]: [usize; 3], splits: usize) -> Outcome {
    let (device, groups) = (judge.device(), k.div_ceil(GROUP));
    let nibble = |seed, i| random_bits(seed, i) as u8 % 16;
    let byte = |i: usize| (0..2).map(|j| nibble(2, (i / n * 2 + j) * n + i % n) << (4 * j)).sum();
    let bytes: Vec<u8> = (0..k.div_ceil(2) * n).into_par_iter().map(byte).collect();
    let zero_points: Vec<f16> = (0..groups * n).map(|i| nibble(3, i).cast()).collect();
    let x = Input::<f16>::normal(device, m * k, 1)?;
    let scales = Input::<f16>::scaled(device, groups * n, 4, 0.01)?;
    let expected = Expected::rows(n, |row, sums| {
        for (p, x) in x.row(row, k).enumerate() {
            for (col, (sum, scale)) in zip(&mut *sums, scales.row(p / GROUP, n)).enumerate() {
                let zero = nibble(3, p / GROUP * n + col);
                *sum += x * (f64::from(nibble(2, p * n + col)) - f64::from(zero)) * scale;
            }
        }
    });

    let work = Work::Bytes(x.bytes() + bytes.len() + 2 * scales.bytes() + 2 * m * n);
    let (packed, zero_points) = (device.upload(&bytes)?, device.upload(&zero_points)?);
    let (x, packed) = (x.view([m, k])?, packed.view([k.div_ceil(2), n])?);
    let (scales, zero_points) = (scales.view([groups, n])?, zero_points.view([groups, n])?);
    let mut parts = device.zeros::<f32>(splits * m * n)?;
    let mut problem = Problem::new(judge, [m * n], work, expected.sampled(SAMPLED_ROWS))?;
    problem.solve("", |config, out: tile_kernel::ViewMut<'_, f16>| {
        let shares = parts.view_mut([splits, m, n])?;
        let launch = kernels::matmul_int4(x, packed, scales, zero_points, shares);
        config.launch(launch, kernels::matmul_int4::grid)?;
        let merge = kernels::merge_parts(parts.view([splits, m * n])?, out);
        Ok(merge.launch_with(device, kernels::merge_parts::grid)?)
    })
}
