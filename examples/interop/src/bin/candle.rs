//! A tile kernel as a candle custom op. It runs in order with candle's work, on candle's memory.
//!
//! `cargo run --features candle --bin candle`, with the CUDA toolkit installed.

use candle_core::{self as candle, CpuStorage, CudaStorage, CustomOp1, Layout, Shape};
use tile_kernel::prelude::*;
use tile_kernel::{IntoView, IntoViewMut, View, ViewMut};

#[tile_kernel(BLOCK = at_least(columns, pow2(64..=4096)), grid = (rows,))]
fn softmax<const BLOCK: usize>(
    #[shape(rows, columns)] x: &Tensor<f32, 2>,
    #[shape(rows, columns)] y: &mut Tensor<f32, 2>,
) {
    let v = x.index_axis(0, program_id(0)).tile([0], [BLOCK]).load_or(f32::NEG_INFINITY);
    let e = (v - v.reduce_max()).exp();
    y.index_axis(0, program_id(0)).tile([0], [BLOCK]).store(e / e.reduce_sum());
}

/// Softmax over the rows of a matrix with any strides.
struct Softmax {
    gpu: Device,
}

/// Sees flat memory as candle's layout does, and launches.
fn run(
    device: &Device,
    x: View<'_, f32>,
    layout: &Layout,
    y: ViewMut<'_, f32>,
) -> candle::Result<()> {
    let (rows, columns) = layout.shape().dims2()?;
    let strides = [layout.stride()[0], layout.stride()[1]];
    let launch = || {
        let x = x.slice(layout.start_offset()..)?.strided([rows, columns], strides)?;
        softmax(x, y.reshape([rows, columns])?).run(device)
    };
    launch().map_err(candle::Error::wrap)
}

impl CustomOp1 for Softmax {
    fn name(&self) -> &'static str {
        "tile softmax"
    }

    fn cpu_fwd(&self, x: &CpuStorage, layout: &Layout) -> candle::Result<(CpuStorage, Shape)> {
        let cpu = Device::cpu();
        let x = cpu.upload(x.as_slice::<f32>()?).map_err(candle::Error::wrap)?;
        let mut y = cpu.zeros(layout.shape().elem_count()).map_err(candle::Error::wrap)?;
        run(&cpu, x.as_view(), layout, y.as_view_mut())?;
        Ok((CpuStorage::F32(y.to_vec().map_err(candle::Error::wrap)?), layout.shape().clone()))
    }

    fn cuda_fwd(&self, x: &CudaStorage, layout: &Layout) -> candle::Result<(CudaStorage, Shape)> {
        let mut y = x.device.alloc_zeros::<f32>(layout.shape().elem_count())?;
        run(&self.gpu, x.as_cuda_slice::<f32>()?.into_view(), layout, (&mut y).into_view_mut())?;
        Ok((CudaStorage::wrap_cuda_slice(y, x.device.clone()), layout.shape().clone()))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = candle::Device::new_cuda(0)?;
    let op = Softmax { gpu: Device::from_stream(gpu.as_cuda_device()?.cuda_stream())? };

    let values: Vec<f32> = (0..300 * 200).map(|i| (i as f32 * 0.37).sin()).collect();
    for device in [gpu, candle::Device::Cpu] {
        // candle's kernels run before and after ours, which gets a transposed part of the matrix.
        let x = candle::Tensor::from_slice(&values, (300, 200), &device)?.affine(4.0, 0.0)?;
        let x = x.narrow(0, 1, 299)?.t()?;
        let got = x.apply_op1_no_bwd(&op)?.affine(100.0, 0.0)?.to_device(&candle::Device::Cpu)?;

        let e = x.to_device(&candle::Device::Cpu)?.exp()?;
        let expected = e.broadcast_div(&e.sum_keepdim(1)?)?.affine(100.0, 0.0)?;
        let error = (got - expected)?.abs()?.max_all()?.to_scalar::<f32>()?;
        assert!(error < 1e-4, "off by {error}");
        println!("ok on {:?}", device.location());
    }
    // A launch reports the faults of earlier ones, and this reports that of the last.
    Ok(op.gpu.synchronize()?)
}
