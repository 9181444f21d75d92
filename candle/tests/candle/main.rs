//! These run on the CPU, or with the `cuda` feature on the first GPU, which must then be there.

mod arguments;
mod locks;
#[path = "../../examples/train/model.rs"]
mod model;
mod ops;
#[path = "../../examples/train/plain.rs"]
mod plain;
#[cfg(feature = "cuda")]
mod streams;

use std::sync::LazyLock;

use candle_core::{DType, Device, Result, Tensor};

fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| match cfg!(feature = "cuda") {
        true => Device::new_cuda(0).expect("the `cuda` feature's tests need a GPU"),
        false => Device::Cpu,
    });
    &DEVICE
}

fn values(x: &Tensor) -> Result<Vec<f32>> {
    x.to_device(&Device::Cpu)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
}

/// The tolerance is a share of the largest expected value.
#[track_caller]
fn assert_close(what: &str, got: &Tensor, expected: &Tensor, tolerance: f32) {
    assert_eq!(got.dims(), expected.dims(), "{what}");
    let (got, expected) = (values(got).unwrap(), values(expected).unwrap());
    let bound = tolerance * expected.iter().fold(0.0, |most, x| x.abs().max(most));
    assert!(bound > 0.0, "{what} is all zeros");
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= bound, "{what}[{index}] is {got}, not {expected}");
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("it should be an error").to_string();
    assert!(message.contains(words), "{message}");
}

mod kernels {
    use tile_kernel::prelude::*;

    #[tile_kernel(grid = (rows, columns))]
    pub fn add_to(
        #[shape(rows, columns)] x: &Tensor<f32, 2>,
        #[shape(rows, columns)] y: &mut Tensor<f32, 2>,
    ) {
        y[[program_id(0), program_id(1)]] += x[[program_id(0), program_id(1)]];
    }

    #[tile_kernel(grid = (n,))]
    pub fn exchange(#[shape(n)] a: &mut [f32], #[shape(n)] b: &mut [f32]) {
        let old = a[program_id(0)];
        a[program_id(0)] = b[program_id(0)];
        b[program_id(0)] = old;
    }

    #[tile_kernel(T = [u8, u32, i16, i32, i64, f16, bf16, f32, f64, f8e4m3], grid = (n,))]
    pub fn reverse<T: Element>(#[shape(n)] x: &[T], #[shape(n)] y: &mut [T]) {
        y[program_id(0)] = x[n - 1 - program_id(0)];
    }

    #[tile_kernel(grid = (1,))]
    pub fn set(x: &mut [f32], index: usize) {
        x[index] = 1.0;
    }
}
