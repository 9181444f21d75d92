//! Matrix products. A shape is `[m, n, k]`: the output is `m` by `n`.

use std::f64::consts::FRAC_2_PI;
use std::iter::zip;

use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Problem, Work};

const SAMPLED_ROWS: usize = 160;
const TF32_TOLERANCE: f64 = 2e-3;

/// The operands of `batch` products `a · b`, or of one `a · bᵀ`.
struct Operands<T: Element> {
    a: Input<T>,
    b: Input<T>,
    shape: [usize; 3],
    transposed: bool,
}

impl<T: Element> Operands<T> {
    fn batched(judge: &dyn Judge, batch: usize, shape @ [m, n, k]: [usize; 3]) -> Outcome<Self> {
        let a = Input::normal(judge.device(), batch * m * k, 1)?;
        let b = Input::normal(judge.device(), batch * k * n, 2)?;
        Ok(Self { a, b, shape, transposed: false })
    }

    fn linear(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3], deviation: f32) -> Outcome<Self> {
        let a = Input::normal(judge.device(), m * k, 1)?;
        let b = Input::scaled(judge.device(), n * k, 2, deviation)?;
        Ok(Self { a, b, shape, transposed: true })
    }

    fn work(&self) -> Work {
        Work::Operations(2 * self.a.len() * self.shape[1])
    }

    fn product(&self) -> Expected<'_> {
        self.product_then(|_, _, sum| sum)
    }

    /// `epilogue` takes the row, the column and the element of the product.
    fn product_then<'a>(
        &'a self,
        epilogue: impl Fn(usize, usize, f64) -> f64 + Sync + 'a,
    ) -> Expected<'a> {
        let [m, n, k] = self.shape;
        let fill_row = move |row, sums: &mut [f64]| {
            let left = self.a.row(row, k);
            if self.transposed {
                for (col, sum) in sums.iter_mut().enumerate() {
                    *sum = zip(left.clone(), self.b.row(col, k)).map(|(a, b)| a * b).sum();
                }
            } else {
                for (p, a) in left.enumerate() {
                    zip(&mut *sums, self.b.row(row / m * k + p, n))
                        .for_each(|(sum, b)| *sum += a * b);
                }
            }
            sums.iter_mut().enumerate().for_each(|(col, sum)| *sum = epilogue(row, col, *sum));
        };
        Expected::rows(n, fill_row).sampled(SAMPLED_ROWS)
    }
}

/// [`kernels::matmul()`].
pub fn matmul<T: Float>(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3]) -> Outcome
where
    kernels::matmul: Supports<T>,
{
    let of @ Operands { a, b, .. } = &Operands::<T>::batched(judge, 1, shape)?;
    Problem::new(judge, [m, n], of.work(), of.product())?.solve("", |config, out| {
        config.launch(kernels::matmul(a.view([m, k])?, b.view([k, n])?, out), kernels::matmul::grid)
    })
}

/// [`kernels::batched_matmul()`].
pub fn batched_matmul<T: Float>(
    judge: &dyn Judge,
    batch: usize,
    shape @ [m, n, k]: [usize; 3],
) -> Outcome
where
    kernels::batched_matmul: Supports<T>,
{
    let of @ Operands { a, b, .. } = &Operands::<T>::batched(judge, batch, shape)?;
    Problem::new(judge, [batch, m, n], of.work(), of.product())?.solve("", |config, out| {
        let launch = kernels::batched_matmul(a.view([batch, m, k])?, b.view([batch, k, n])?, out);
        config.launch(launch, kernels::batched_matmul::grid)
    })
}

/// [`kernels::matmul_tf32()`].
pub fn matmul_tf32(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3]) -> Outcome {
    let of @ Operands { a, b, .. } = &Operands::batched(judge, 1, shape)?;
    let expected = of.product().within(TF32_TOLERANCE);
    Problem::new(judge, [m, n], of.work(), expected)?.solve("", |config, out| {
        let launch = kernels::matmul_tf32(a.view([m, k])?, b.view([k, n])?, out);
        config.launch(launch, kernels::matmul_tf32::grid)
    })
}

/// [`kernels::linear_tf32()`].
pub fn linear_tf32(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3]) -> Outcome {
    let of @ Operands { a: x, b: w, .. } = &Operands::linear(judge, shape, 1.0)?;
    let expected = of.product().within(TF32_TOLERANCE);
    Problem::new(judge, [m, n], of.work(), expected)?.solve("", |config, out| {
        let launch = kernels::linear_tf32(x.view([m, k])?, w.view([n, k])?, out);
        config.launch(launch, kernels::linear_tf32::grid)
    })
}

/// [`kernels::linear_fp8()`].
pub fn linear_fp8(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3], scale: f32) -> Outcome {
    let of @ Operands { a: x, b: w, .. } = &Operands::linear(judge, shape, 1.0)?;
    let expected = of.product_then(|_, _, sum| sum * f64::from(scale)).within(2e-2);
    Problem::new(judge, [m, n], of.work(), expected)?.solve("", |config, out| {
        let launch = kernels::linear_fp8(x.view([m, k])?, w.view([n, k])?, out, scale);
        config.launch(launch, kernels::linear_fp8::grid)
    })
}

/// [`kernels::linear_gelu()`].
pub fn linear_gelu<T: Float>(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3]) -> Outcome
where
    kernels::linear_gelu: Supports<T>,
{
    let of @ Operands { a: x, b: w, .. } =
        &Operands::<T>::linear(judge, shape, (k as f32).rsqrt())?;
    let bias = Input::normal(judge.device(), n, 3)?;
    let gelu = |v: f64| v / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (v + 0.044715 * v.powi(3))).tanh());
    let expected = of.product_then(|_, col, sum| gelu(sum + bias.at(col)));
    Problem::new(judge, [m, n], of.work(), expected)?.solve("", |config, out| {
        let launch = kernels::linear_gelu(x.view([m, k])?, w.view([n, k])?, &*bias, out);
        config.launch(launch, kernels::linear_gelu::grid)
    })
}

/// [`kernels::linear_residual()`].
pub fn linear_residual<T: Float>(judge: &dyn Judge, shape @ [m, n, k]: [usize; 3]) -> Outcome
where
    kernels::linear_residual: Supports<T>,
{
    let of @ Operands { a: x, b: w, .. } =
        &Operands::<T>::linear(judge, shape, (k as f32).rsqrt())?;
    let residual = Input::normal(judge.device(), m * n, 3)?;
    let expected = of.product_then(|row, col, sum| sum + residual.at(row * n + col));
    Problem::new(judge, [m, n], of.work(), expected)?.solve("", |config, out| {
        let (x, w, residual) = (x.view([m, k])?, w.view([n, k])?, residual.view([m, n])?);
        config.launch(kernels::linear_residual(x, w, residual, out), kernels::linear_residual::grid)
    })
}

/// [`kernels::skinny_linear()`], and [`kernels::split_k()`] in `splits` parts.
pub fn skinny_linear<T: Float>(
    judge: &dyn Judge,
    shape @ [m, n, k]: [usize; 3],
    splits: usize,
) -> Outcome
where
    kernels::skinny_linear: Supports<T>,
    kernels::split_k: Supports<T>,
    kernels::merge_parts: Supports<T>,
{
    let of @ Operands { a: x, b: w, .. } = &Operands::<T>::linear(judge, shape, 1.0)?;
    let work = Work::Bytes(x.bytes() + w.bytes() + m * n * size_of::<T>());
    let (x, w) = (x.view([m, k])?, w.view([n, k])?);
    let mut problem = Problem::new(judge, [m, n], work, of.product())?;
    problem.solve("", |config, out| {
        config.launch(kernels::skinny_linear(x, w, out), kernels::skinny_linear::grid)
    })?;
    let mut parts = judge.device().zeros::<f32>(splits * m * n)?;
    problem.solve("split_k", |config, out| {
        config.launch(
            kernels::split_k(x, w, parts.view_mut([splits, m, n])?),
            kernels::split_k::grid,
        )?;
        let merge = kernels::merge_parts(parts.view([splits, m * n])?, out.reshape([m * n])?);
        Ok(merge.launch_with(judge.device(), kernels::merge_parts::grid)?)
    })
}
