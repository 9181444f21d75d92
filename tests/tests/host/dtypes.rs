//! Element types that are chosen at run time.

use tile_kernel::prelude::*;
use tile_kernel::{DType, Error, ErrorKind::*, ModelFloat, with_dtype};

use crate::refused;

#[test]
fn a_dtype_parses_from_the_usual_names() -> Result<(), Error> {
    for name in ["bf16", "BF16", "bfloat16", "torch.bfloat16"] {
        assert_eq!(name.parse::<DType>()?, DType::of::<bf16>());
    }
    for (name, rust, size) in [
        ("BOOL", "bool", 1),
        ("F8_E4M3", "f8e4m3", 1),
        ("float8_e5m2", "f8e5m2", 1),
        ("half", "f16", 2),
        ("uint32", "u32", 4),
        ("I64", "i64", 8),
    ] {
        let dtype: DType = name.parse()?;
        assert_eq!((&dtype.to_string()[..], dtype.size(), rust.parse()?), (rust, size, dtype));
    }
    refused("float".parse::<DType>(), InvalidSetting, &["\"float\"", "`bf16`, `f32`"]);
    Ok(())
}

#[tile_kernel(T = [bf16, f32, f16])]
fn square<T: Float>(x: &mut [T]) {
    x[0] *= x[0];
}

/// It has no `Supports` bound.
fn squared<T: ModelFloat>(value: f32) -> Result<f32, Error> {
    let device = Device::cpu();
    let mut x = device.upload(&[value.cast::<T>()])?;
    square(&mut x).launch(&device, (1,))?;
    Ok(x.to_vec()?[0].cast())
}

#[test]
fn a_dtype_chooses_among_the_listed_types() -> Result<(), Error> {
    let run = |dtype| with_dtype!(dtype, T = [f32, f16, bf16] => squared::<T>(51.0)?);
    assert_eq!([run(DType::F32)?, run(DType::F16)?, run(DType::BF16)?], [2601.0, 2600.0, 2608.0]);
    refused(run(DType::I8), NoVariant, &["`f32`, `f16`, `bf16`, and not for `i8`", "convert"]);
    Ok(())
}
