//! Workloads that stream through memory without regard to rows.

use rayon::prelude::*;
use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Problem, Work};

/// [`kernels::copy()`].
pub fn copy<T: Float>(judge: &dyn Judge, len: usize) -> Outcome
where
    kernels::copy: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), len, 1)?;
    let expected = Expected::each(|i| x.at(i)).exactly();
    Problem::new(judge, [len], Work::Bytes(2 * x.bytes()), expected)?
        .solve("", |config, out| config.launch(kernels::copy(&*x, out), kernels::copy::grid))
}

/// [`kernels::add_relu()`], and the same in two launches.
pub fn add_relu<T: Float>(judge: &dyn Judge, len: usize) -> Outcome
where
    kernels::add_relu: Supports<T>,
    kernels::add: Supports<T>,
    kernels::relu: Supports<T>,
{
    let device = judge.device();
    let (x, y) = (Input::<T>::normal(device, len, 1)?, Input::normal(device, len, 2)?);
    let expected = Expected::each(|i| (x.at(i) + y.at(i)).max(0.0));
    let mut problem = Problem::new(judge, [len], Work::Bytes(3 * x.bytes()), expected)?;
    problem.solve("", |config, out| {
        config.launch(kernels::add_relu(&*x, &*y, out), kernels::add_relu::grid)
    })?;
    problem.solve("unfused", |config, mut out| {
        config.launch(kernels::add(&*x, &*y, out.reborrow()), kernels::add::grid)?;
        Ok(kernels::relu(out).launch_with(device, kernels::relu::grid)?)
    })
}

/// [`kernels::silu_mul()`].
pub fn silu_mul<T: Float>(judge: &dyn Judge, len: usize) -> Outcome
where
    kernels::silu_mul: Supports<T>,
{
    let device = judge.device();
    let (gate, up) = (Input::<T>::normal(device, len, 1)?, Input::normal(device, len, 2)?);
    let expected = Expected::each(|i| gate.at(i) / (1.0 + (-gate.at(i)).exp()) * up.at(i));
    Problem::new(judge, [len], Work::Bytes(3 * up.bytes()), expected)?.solve("", |config, out| {
        config.launch(kernels::silu_mul(&*gate, &*up, out), kernels::silu_mul::grid)
    })
}

/// [`kernels::sum()`] into `shares` sums, then into one.
pub fn sum<T: Float>(judge: &dyn Judge, len: usize, shares: usize) -> Outcome
where
    kernels::sum: Supports<T>,
{
    let device = judge.device();
    let x = Input::<T>::normal(device, len, 1)?;
    let mut sums = device.zeros::<f32>(shares)?;
    let total: f64 = x.host.par_iter().map(|&value| f64::from(value)).sum();
    let expected = Expected::each(|_| total).within(1e-4);
    Problem::new(judge, [1], Work::Bytes(x.bytes()), expected)?.solve("", |config, out| {
        config.launch(kernels::sum(&*x, &mut sums), kernels::sum::grid)?;
        let last = kernels::sum::<f32>(&sums, out).pin_config(&[("stages", 1)]);
        Ok(last.launch_with(device, kernels::sum::grid)?)
    })
}

/// [`kernels::transpose()`].
pub fn transpose<T: Float>(judge: &dyn Judge, shape @ [rows, cols]: [usize; 2]) -> Outcome
where
    kernels::transpose: Supports<T>,
{
    let x = Input::<T>::normal(judge.device(), rows * cols, 1)?;
    let expected = Expected::each(|i| x.at(i % rows * cols + i / rows)).exactly();
    Problem::new(judge, [cols, rows], Work::Bytes(2 * x.bytes()), expected)?.solve(
        "",
        |config, out| {
            config.launch(kernels::transpose(x.view(shape)?, out), kernels::transpose::grid)
        },
    )
}
