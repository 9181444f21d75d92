//! Runs one kernel on the GPU, or on the CPU where there is none, and checks the result.

use std::process::ExitCode;

use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 1024, grid = (n.div_ceil(BLOCK),))]
fn add_relu<const BLOCK: usize>(
    #[shape(n)] x: &[f32],
    #[shape(n)] y: &[f32],
    #[shape(n)] out: &mut [f32],
) {
    let start = program_id(0) * BLOCK;
    let sum = x.tile([start], [BLOCK]).load() + y.tile([start], [BLOCK]).load();
    out.tile([start], [BLOCK]).store(sum.maximum(0.0));
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::auto()?;
    let n = 1_000_003;
    let xs: Vec<f32> = (0..n).map(|i| (i as f32).sin()).collect();
    let ys: Vec<f32> = (0..n).map(|i| (i as f32).cos()).collect();
    let (x, y) = (device.upload(&xs)?, device.upload(&ys)?);
    let mut out = device.zeros::<f32>(n)?;

    add_relu(&x, &y, &mut out).run(&device)?;

    let expected: Vec<f32> = xs.iter().zip(&ys).map(|(x, y)| (x + y).max(0.0)).collect();
    if out.to_vec()? != expected {
        return Err(format!("add + ReLU gave a wrong result on {device}").into());
    }
    println!("add + ReLU of {n} elements ran on {device}, and every element is right");
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
