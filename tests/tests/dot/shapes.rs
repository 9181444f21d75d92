//! Element types, tile shapes, matrix sizes and strides.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::{Columns, OddRows, Rows, Scattered};
use crate::matrix::{Matrix, Stored};

/// A module with a plain matmul, and a test of it over ragged sizes and every kind of storage.
macro_rules! matmul {
    ($name:ident: $dot:ident($input:ident) -> $total:ident as $output:ident, $($attribute:tt)*) => {
        pub mod $name {
            use super::*;

            #[tile_kernel(BM = 64, BN = 32, $($attribute)*)]
            pub fn matmul<const BM: usize, const BN: usize, const BK: usize>(
                a: &Tensor<$input, 2>,
                b: &Tensor<$input, 2>,
                out: &mut Tensor<$output, 2>,
            ) {
                let (row, col) = (program_id(0) * BM, program_id(1) * BN);
                let mut acc = zeros::<$total>([BM, BN]);
                for k in (0..a.dim(1)).step_by(BK) {
                    acc += $dot(a.tile([row, k], [BM, BK]).load(), b.tile([k, col], [BK, BN]).load());
                }
                out.tile([row, col], [BM, BN]).store(acc.cast::<$output>());
            }

            on_every_device! {
                fn any_size_and_storage(device: &Device) -> Result<(), Error> {
                    let needs = |lowering: &tile_kernel::Lowering| device.arch().is_none_or(|a| lowering.runs_on(a));
                    if !matmul::VARIANTS[0].lowerings().iter().any(needs) {
                        tile_kernel_tests::devices::skip("the card is too old for this type");
                        return Ok(());
                    }
                    for ([m, n, k], storages) in CASES {
                        let (a, b) = (Matrix::random([m, k], 1), Matrix::random([k, n], 2));
                        let expected = a.times(&b);
                        let (a, b) = (a.on(device, storages[0])?, b.on(device, storages[1])?);
                        for device in each_lowering(device) {
                            let mut out = Stored::blank(&device, [m, n], storages[2])?;
                            matmul(a.view(), b.view(), out.view_mut())
                                .launch(&device, (m.div_ceil(64), n.div_ceil(32)))?;
                            out.assert_is(&expected, ([m, n, k], storages));
                        }
                    }
                    Ok(())
                }
            }
        }
    };
}

const CASES: [([usize; 3], [crate::matrix::Storage; 3]); 9] = [
    ([1, 1, 1], [Rows, Rows, Rows]),
    ([67, 13, 29], [Rows, Rows, Rows]),
    ([64, 64, 128], [Rows, Rows, Rows]),
    ([3, 37, 401], [Rows, Columns, Rows]),
    ([71, 5, 67], [Columns, Rows, Rows]),
    ([17, 33, 70], [Columns, Columns, Columns]),
    ([67, 13, 67], [OddRows, OddRows, OddRows]),
    ([5, 41, 33], [Rows, OddRows, Rows]),
    ([7, 11, 97], [Scattered, Scattered, Scattered]),
];

matmul!(of_f16: dot(f16) -> f32 as f16, BK = 32);
matmul!(of_bf16: dot(bf16) -> f32 as f32, BK = 64);
matmul!(of_f32: dot(f32) -> f32 as f32, BK = 16);
matmul!(of_tf32: dot_tf32(f32) -> f32 as f32, BK = 32);
matmul!(of_f64: dot(f64) -> f64 as f64, BK = 8);
matmul!(of_i8: dot(i8) -> i32 as i32, BK = 64);
matmul!(of_e4m3: dot(f8e4m3) -> f32 as f32, BK = 64, min_arch = 89);
matmul!(of_e5m2: dot(f8e5m2) -> f32 as bf16, BK = 32, min_arch = 89);

#[tile_kernel(configs = [
    (M = 1, N = 1, K = 1, warps = 1),
    (M = 32, N = 1, K = 32, warps = 4),
    (M = 4, N = 16, K = 128, warps = 4),
    (M = 1, N = 128, K = 8, warps = 2),
    (M = 64, N = 4, K = 2, warps = 8),
    (M = 16, N = 8, K = 16, warps = 8),
    (M = 16, N = 256, K = 16, warps = 4),
    (M = 256, N = 16, K = 32, warps = 16),
])]
fn one_tile<const M: usize, const N: usize, const K: usize>(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let product = dot(a.tile([0, 0], [M, K]).load(), b.tile([0, 0], [K, N]).load());
    out.tile([0, 0], [M, N]).store(product);
}

#[tile_kernel(configs = [
    (B = 2, M = 32, N = 16, K = 32, warps = 4),
    (B = 8, M = 4, N = 8, K = 16, warps = 2),
])]
fn batched<const B: usize, const M: usize, const N: usize, const K: usize>(
    a: &Tensor<bf16, 2>,
    b: &Tensor<bf16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let a = a.tile([0, 0], [B * M, K]).load().reshape([B, M, K]);
    let b = b.tile([0, 0], [B * K, N]).load().reshape([B, K, N]);
    out.tile([0, 0], [B * M, N]).store(dot(a, b).reshape([B * M, N]));
}

/// Its inner axis is half an instruction's, so the rest of each operand is a constant zero. The
/// cast of a NaN gives that zero a second use, which is when ptxas 13.0 garbles its own widening.
#[tile_kernel(warps = 1)]
fn padded_fp8(
    a: &Tensor<f8e4m3, 2>,
    b: &Tensor<f8e4m3, 2>,
    bias: &[f32],
    out: &mut Tensor<f32, 2>,
) {
    let (a, b) = (a.tile([0, 0], [32, 16]).load(), b.tile([0, 0], [16, 32]).load());
    let sums = bias.tile([0], [1]).load() + dot(a, b);
    out.tile([0, 0], [32, 32]).store((sums.cast::<i32>() % 4).cast::<f32>());
}

#[test]
fn ptxas_is_never_left_to_widen_fp8() -> Result<(), Error> {
    let general = padded_fp8::VARIANTS[0].lowerings().last().unwrap();
    for (arch, is_native) in [(89, true), (90, false), (100, false), (120, true)] {
        let ptx = general.compile(arch, &[])?.ptx;
        assert_eq!(ptx.contains("f32.e4m3.e4m3.f32"), is_native, "sm_{arch}");
    }
    Ok(())
}

on_every_device! {
    fn the_padding_of_fp8_is_zero(device: &Device) -> Result<(), Error> {
        if device.arch().is_some_and(|arch| arch < 89) {
            tile_kernel_tests::devices::skip("the card is too old for this type");
            return Ok(());
        }
        let (a, b) = (Matrix::random([32, 16], 1), Matrix::random([16, 32], 2));
        let (left, right, bias) = (a.on(device, Rows)?, b.on(device, Rows)?, device.upload(&[1.0])?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [32, 32], Rows)?;
            padded_fp8(left.view(), right.view(), &bias, out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&a.times(&b).map(|_, _, sum| (sum + 1.0) % 4.0), ());
        }
        Ok(())
    }

    fn small_and_narrow_tiles(device: &Device) -> Result<(), Error> {
        for variant in one_tile::VARIANTS {
            let [m, n, k] = ["M", "N", "K"].map(|name| variant.constant(name).unwrap());
            let ones = (Matrix::full([m, k], 1.0), Matrix::full([k, n], 1.0));
            for (a, b) in [ones, (Matrix::random([m, k], 1), Matrix::random([k, n], 2))] {
                let mut out = Stored::blank(device, [m, n], Rows)?;
                one_tile(a.on(device, Rows)?.view(), b.on(device, Rows)?.view(), out.view_mut())
                    .pin(variant)
                    .launch_with(device, |_| (1,))?;
                out.assert_is(&a.times(&b), [m, n, k]);
            }
        }
        Ok(())
    }

    fn tiles_with_a_batch_axis(device: &Device) -> Result<(), Error> {
        for variant in batched::VARIANTS {
            let [count, m, n, k] = ["B", "M", "N", "K"].map(|name| variant.constant(name).unwrap());
            let (a, b) = (Matrix::random([count * m, k], 1), Matrix::random([count * k, n], 2));
            let mut out = Stored::blank(device, [count * m, n], Rows)?;
            batched(a.on(device, Rows)?.view(), b.on(device, Rows)?.view(), out.view_mut())
                .pin(variant)
                .launch_with(device, |_| (1,))?;
            let element = |i, j| (0..k).map(|p| a.at(i, p) * b.at(i / m * k + p, j)).sum();
            out.assert_is(&Matrix::from_fn([count * m, n], element), [count, m, n, k]);
        }
        Ok(())
    }

    fn explicit_strides_give_the_bits_and_the_path_of_plain_views(device: &Device) -> Result<(), Error> {
        let wave = |step: f32| (0..64 * 64).map(|i| bf16::from_f32((i as f32 * step).sin())).collect::<Vec<_>>();
        let (a, b) = (device.upload(&wave(0.37))?, device.upload(&wave(0.91))?);
        let (shape, strides) = ([64, 64], std::hint::black_box([64, 1]));
        let plain = [a.view(shape)?, b.view(shape)?];
        let strided = [a.view_strided(shape, strides)?, b.view_strided(shape, strides)?];
        let mut results = Vec::new();
        for [a, b] in [plain, strided] {
            let mut out = device.zeros(64 * 64)?;
            let report = of_bf16::matmul(a, b, out.view_strided_mut(shape, strides)?).report(device)?;
            of_bf16::matmul(a, b, out.view_mut(shape)?).launch(device, (1, 2))?;
            results.push((report.lowering.map(|lowering| lowering.name()), out.to_vec()?));
        }
        assert_eq!(results[0], results[1]);
        assert_ne!(results[1].0, Some("general"));
        Ok(())
    }
}
