//! Trains a small transformer twice, with tile kernels and with candle's own ops, and prints both losses.
//!
//! `cargo run --example train`, with `--features cuda` for a GPU.

mod model;
mod plain;

use candle_core::{Device, Result};
use model::{Model, Ops};

fn main() -> Result<()> {
    let device = Device::cuda_if_available(0)?;
    let (ours, theirs) = (Model::new(Ops::TILE, &device)?, Model::new(Ops::PLAIN, &device)?);
    println!("on {:?}\nstep  tile kernels    candle", device.location());
    for step in 0..model::STEPS {
        println!("{step:4} {:13.5} {:9.5}", ours.train(step)?.0, theirs.train(step)?.0);
    }
    // A launch reports the faults of earlier ones, and this reports that of the last.
    tile_kernel_candle::device(&device)?.synchronize().map_err(candle_core::Error::wrap)
}
