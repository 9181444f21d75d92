//! Times the CPU device, with its race checks on. Each figure is the least of several runs.
//!
//! `cargo run --release -p tile-kernel-tests --example cpu_speed`

use std::hint::black_box;
use std::time::Instant;

use tile_kernel::Error;
use tile_kernel::prelude::*;

/// An unoptimised build gets this many times less work.
const SHRINK: usize = if cfg!(debug_assertions) { 64 } else { 1 };
const RUNS: usize = 15;

#[tile_kernel]
fn add(x: &[f32], y: &[f32], out: &mut [f32]) {
    let start = program_id(0) * 1024;
    let sum = x.tile([start], [1024]).load() + y.tile([start], [1024]).load();
    out.tile([start], [1024]).store(sum);
}

#[tile_kernel(T = [f32, f16, bf16])]
fn matvec<T: Float>(w: &Tensor<T, 2>, x: &Tensor<T, 2>, out: &mut [f32]) {
    let row = program_id(0) * 8;
    let mut acc = zeros::<f32>([8, 512]);
    for at in (0..w.dim(1)).step_by(512) {
        let weights = w.tile([row, at], [8, 512]).load().cast::<f32>();
        acc += weights * x.tile([0, at], [1, 512]).load().cast::<f32>();
    }
    out.tile([row], [8]).store(acc.sum_axis(1));
}

#[tile_kernel(T = [f32, f16, bf16])]
fn linear<T: Float>(w: &Tensor<T, 2>, x: &Tensor<T, 2>, out: &mut Tensor<f32, 2>) {
    let row = program_id(0) * 64;
    let mut acc = zeros::<f32>([16, 64]);
    for at in (0..w.dim(1)).step_by(128) {
        acc += dot(x.tile([0, at], [16, 128]).load(), w.tile([row, at], [64, 128]).load().t());
    }
    out.tile([0, row], [16, 64]).store(acc);
}

fn nanoseconds_each(
    count: usize,
    mut work: impl FnMut() -> Result<(), Error>,
) -> Result<f64, Error> {
    let mut least = f64::INFINITY;
    for _ in 0..RUNS {
        let start = Instant::now();
        work()?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    Ok(least * 1e9 / count as f64)
}

fn values<T: Float>(len: usize) -> Vec<T> {
    (0..len).map(|i| ((i % 251) as f32 / 251.0 - 0.5).cast()).collect()
}

fn time_add(device: &Device) -> Result<(), Error> {
    let len = (1 << 24) / SHRINK;
    let (a, b, mut sums) = (values::<f32>(len), values::<f32>(len), vec![0.0; len]);
    let plain = nanoseconds_each(len, || {
        for ((sum, a), b) in black_box(&mut sums).iter_mut().zip(&a).zip(&b) {
            *sum = a + b;
        }
        Ok(())
    })?;
    let (x, y, mut out) = (device.upload(&a)?, device.upload(&b)?, device.zeros(len)?);
    let time = nanoseconds_each(len, || add(&x, &y, &mut out).launch(device, (len / 1024,)))?;
    assert!(out.to_vec()? == sums);
    println!("add of {len} f32: {time:.2} ns an element, {:.1} times a plain loop", time / plain);
    Ok(())
}

fn time_products<T: Float>(device: &Device, columns: usize) -> Result<(), Error>
where
    matvec: Supports<T>,
    linear: Supports<T>,
{
    let rows = 16384 / SHRINK;
    let w = device.upload(&values::<T>(rows * columns))?;
    let x = device.upload(&values::<T>(16 * columns))?;
    let mut out = device.zeros(16 * rows)?;
    let (w, x) = (w.view([rows, columns])?, x.view([16, columns])?);
    let one =
        nanoseconds_each(rows * columns, || matvec(w, x, &mut out).launch(device, (rows / 8,)))?;
    let sixteen = nanoseconds_each(rows * columns, || {
        linear(w, x, out.view_mut([16, rows])?).launch(device, (rows / 64,))
    })?;
    let matrix = format!("{rows} x {columns} {}", T::NAME);
    println!("{matrix}: {one:.2} ns a weight times a vector, {sixteen:.2} in a dot with 16");
    Ok(())
}

fn main() -> Result<(), Error> {
    let device = Device::cpu().with_race_checks(true);
    time_add(&device)?;
    for columns in [576, 1536] {
        time_products::<f32>(&device, columns)?;
        time_products::<f16>(&device, columns)?;
        time_products::<bf16>(&device, columns)?;
    }
    Ok(())
}
