//! Workloads that reduce, scan or rank each row of a matrix.

use std::cmp::Ordering;
use std::iter::zip;

use rayon::prelude::*;
use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Output, Problem, Work, normal_sample, random_bits};

const EPSILON: f32 = 1e-5;

fn softmax_problem<'a, T: Float>(
    judge: &'a dyn Judge,
    x: &'a Input<T>,
    shape @ [_, cols]: [usize; 2],
) -> Outcome<Problem<'a, Output<'a, T, 2>>> {
    let expected = Expected::rows(cols, move |row, wanted| {
        zip(&mut *wanted, x.row(row, cols)).for_each(|(want, v)| *want = v.exp());
        let total: f64 = wanted.iter().sum();
        wanted.iter_mut().for_each(|want| *want /= total);
    });
    Problem::new(judge, shape, Work::Bytes(2 * x.bytes()), expected)
}

/// [`kernels::softmax()`].
pub fn softmax<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::softmax: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), rows * cols, 1)?;
    softmax_problem(judge, &x, shape)?.solve("", |config, out| {
        config.launch(kernels::softmax(x.view(shape)?, out), kernels::softmax::grid)
    })
}

/// [`kernels::softmax_long()`].
pub fn softmax_long<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::softmax_long: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), rows * cols, 1)?;
    softmax_problem(judge, &x, shape)?.solve("", |config, out| {
        config.launch(kernels::softmax_long(x.view(shape)?, out), kernels::softmax_long::grid)
    })
}

/// [`kernels::softmax_packed()`].
pub fn softmax_packed<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::softmax_packed: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), rows * cols, 1)?;
    softmax_problem(judge, &x, shape)?.solve("packed", |config, out| {
        let launch = kernels::softmax_packed(&*x, out.reshape([rows * cols])?, cols);
        config.launch(launch, kernels::softmax_packed::grid)
    })
}

/// [`kernels::rms_norm()`].
pub fn rms_norm<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::rms_norm: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), rows * cols, 1)?;
    let weight = Input::normal(judge.device(), cols, 2)?;
    let expected = Expected::rows(cols, |row, wanted| {
        let size = root_mean_square(x.row(row, cols), cols);
        for (col, v) in x.row(row, cols).enumerate() {
            wanted[col] = v / size * weight.at(col);
        }
    });
    Problem::new(judge, shape, Work::Bytes(2 * x.bytes()), expected)?.solve("", |config, out| {
        config.launch(
            kernels::rms_norm(x.view(shape)?, &*weight, out, EPSILON),
            kernels::rms_norm::grid,
        )
    })
}

/// [`kernels::layer_norm()`].
pub fn layer_norm<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::layer_norm: Supports<T>,
{
    let device = judge.device();
    let x = Input::<T>::normal(device, rows * cols, 1)?;
    let (weight, bias) = (Input::normal(device, cols, 2)?, Input::normal(device, cols, 3)?);
    let expected = Expected::rows(cols, |row, wanted| {
        let mean = x.row(row, cols).sum::<f64>() / cols as f64;
        let centred = x.row(row, cols).map(|v| v - mean);
        let deviation = root_mean_square(centred.clone(), cols);
        for (col, v) in centred.enumerate() {
            wanted[col] = v / deviation * weight.at(col) + bias.at(col);
        }
    });
    Problem::new(judge, shape, Work::Bytes(2 * x.bytes()), expected)?.solve("", |config, out| {
        let launch = kernels::layer_norm(x.view(shape)?, &*weight, &*bias, out, EPSILON);
        config.launch(launch, kernels::layer_norm::grid)
    })
}

fn root_mean_square(values: impl Iterator<Item = f64>, count: usize) -> f64 {
    (values.map(|v| v * v).sum::<f64>() / count as f64 + f64::from(EPSILON)).sqrt()
}

/// [`kernels::cross_entropy()`].
pub fn cross_entropy<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::cross_entropy: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), rows * cols, 1)?;
    let label = |row| random_bits(2, row) as usize % cols;
    let labels: Vec<i64> = (0..rows).map(|row| label(row) as i64).collect();
    let labels = judge.device().upload(&labels)?;
    let expected = Expected::each(|row| {
        let picked = x.at(row * cols + label(row));
        x.row(row, cols).map(|v| (v - picked).exp()).sum::<f64>().ln()
    });
    Problem::new(judge, [rows], Work::Bytes(x.bytes()), expected)?.solve("", |config, out| {
        config.launch(
            kernels::cross_entropy(x.view(shape)?, &labels, out),
            kernels::cross_entropy::grid,
        )
    })
}

/// [`kernels::cumsum()`].
pub fn cumsum(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome {
    let x = Input::<f32>::normal(judge.device(), rows * cols, 1)?;
    let expected = Expected::rows(cols, |row, wanted| {
        let mut total = 0.0;
        for (want, v) in zip(wanted, x.row(row, cols)) {
            total += v;
            *want = total;
        }
    });
    Problem::new(judge, shape, Work::Bytes(2 * x.bytes()), expected)?.solve("", |config, out| {
        config.launch(kernels::cumsum(x.view(shape)?, out), kernels::cumsum::grid)
    })
}

/// [`kernels::top_k()`]. Elements are multiples of 1/16, so many tie, and one in 256 is infinite.
/// In the second row, all but two are −∞.
pub fn top_k<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2], k: usize) -> Outcome
where
    kernels::top_k: Supports<T>,
{
    let element = |i: usize| match random_bits(2, i) % 512 {
        _ if i / cols == 1 && i % cols + 2 < cols => f32::NEG_INFINITY,
        0 => f32::INFINITY,
        1 => f32::NEG_INFINITY,
        _ => (16.0 * normal_sample(1, i)).round() / 16.0,
    };
    let host: Vec<T> = (0..rows * cols).into_par_iter().map(|i| element(i).cast()).collect();
    let ranking = |row: usize| {
        let mut ranked: Vec<(f64, usize)> =
            zip(&host[row * cols..], 0..cols).map(|(v, col)| (v.cast(), col)).collect();
        ranked.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal));
        ranked
    };
    let expected = |pick: fn((f64, usize)) -> f64| {
        let fill_row = move |row, wanted: &mut [f64]| {
            zip(wanted, ranking(row)).for_each(|(want, entry)| *want = pick(entry));
        };
        Expected::rows(k, fill_row).exactly()
    };
    let (device, x) = (judge.device(), judge.device().upload(&host)?);
    let outputs = (
        Output::new(device, [rows, k], expected(|(value, _)| value))?,
        Output::new(device, [rows, k], expected(|(_, col)| col as f64))?,
    );
    let work = Work::Bytes(rows * (cols * size_of::<T>() + k * (size_of::<T>() + 4)));
    Problem::of(judge, work, outputs).solve_all("", |config, (values, indices)| {
        let launch = kernels::top_k(x.view(shape)?, values.view()?, indices.view()?);
        config.launch(launch, kernels::top_k::grid)
    })
}
