//! A tensor-parallel layer on every GPU: cuBLAS multiplies, a tile kernel activates, NCCL sums.
//! All three work in one stream on the same buffers, with no copies.
//!
//! `cargo run --features nccl --bin nccl`, with `libcublas.so` and `libnccl.so` installed.

use std::error::Error;

use cudarc::cublas::{CudaBlas, Gemv, GemvConfig, sys::cublasOperation_t};
use cudarc::nccl::{self, Comm, ReduceOp};
use tile_kernel::prelude::*;

/// Enough for NCCL to use the other ranks' buffers directly, as it does for large messages.
const ROWS: usize = 1 << 22;
const COLUMNS: usize = 4;

#[tile_kernel(BLOCK = 256, grid = (n.div_ceil(BLOCK),))]
fn relu<const BLOCK: usize>(#[shape(n)] x: &mut [f32]) {
    let place = x.tile([program_id(0) * BLOCK], [BLOCK]);
    place.store(place.load().maximum(0.0));
}

fn weight(rank: usize, row: usize, column: usize) -> f32 {
    ((rank + 3 * row + column * column) % 7) as f32 - 3.0
}

/// `relu(weights · ones)`, with this rank's weights.
fn partial_result(device: &Device, rank: usize) -> Result<Buffer<f32>, Box<dyn Error>> {
    let weights: Vec<f32> = (0..ROWS * COLUMNS).map(|i| weight(rank, i % ROWS, i / ROWS)).collect();
    let (weights, x) = (device.upload(&weights)?, device.upload(&[1.0; COLUMNS])?);
    let mut y = device.zeros(ROWS)?;

    let blas = CudaBlas::new(device.stream().ok_or("not a GPU")?.clone())?;
    let (m, n, trans) = (ROWS as i32, COLUMNS as i32, cublasOperation_t::CUBLAS_OP_N);
    let config = GemvConfig { trans, m, n, alpha: 1.0, lda: m, incx: 1, beta: 0.0, incy: 1 };
    let (weights, x) = (weights.as_view().as_cudarc()?, x.as_view().as_cudarc()?);
    // SAFETY: the sizes are those of the buffers.
    unsafe { blas.gemv(config, &weights, &x, &mut y.as_view_mut().as_cudarc()?) }?;

    relu(&mut y).run(device)?;
    Ok(y)
}

fn main() -> Result<(), Box<dyn Error>> {
    let ranks = Device::cuda_count().max(1);
    let devices = (0..ranks).map(Device::cuda).collect::<Result<Vec<_>, _>>()?;
    let streams = devices.iter().filter_map(|device| device.stream().cloned()).collect();
    let failed = |error: nccl::result::NcclError| format!("NCCL reported {:?}", error.0);
    let communicators = Comm::from_devices(streams).map_err(failed)?;

    let mut results = Vec::new();
    for (rank, device) in devices.iter().enumerate() {
        results.push((partial_result(device, rank)?, device.zeros::<f32>(ROWS)?));
    }
    nccl::group_start().map_err(failed)?;
    for (communicator, (part, sum)) in communicators.iter().zip(&mut results) {
        let (part, mut sum) = (part.as_view().as_cudarc()?, sum.as_view_mut().as_cudarc()?);
        communicator.all_reduce(&part, &mut sum, &ReduceOp::Sum).map_err(failed)?;
    }
    nccl::group_end().map_err(failed)?;

    let part =
        |rank, row| (0..COLUMNS).map(|column| weight(rank, row, column)).sum::<f32>().max(0.0);
    let expected: Vec<f32> =
        (0..ROWS).map(|row| (0..ranks).map(|rank| part(rank, row)).sum()).collect();
    for (_, sum) in &results {
        assert!(sum.to_vec()? == expected, "a wrong sum on {}", sum.device());
        println!("ok on {}", sum.device());
    }
    Ok(())
}
