//! The kernels with `dot`, in every variant and lowering, against references on the host.

use tile_kernel::Lowerings;
use tile_kernel::prelude::*;
use tile_kernel_examples::workloads::{Changes, Outcome};
use tile_kernel_tests::devices::skip;
use tile_kernel_tests::on_every_device;

use crate::configs::check;

/// Ragged against every tile, with rows that are whole vectors, and deep enough to lap six
/// stages of 64 twice.
const ALIGNED: [usize; 3] = [72, 72, 784];
/// Rows that start anywhere.
const PRIMES: [usize; 3] = [67, 13, 131];

on_every_device! {
    fn matmul(device: &Device) -> Outcome {
        check!(device, matmul[bf16](ALIGNED));
        check!(device, matmul[f16]([8, 264, 72]));
        check!(device, matmul[bf16](PRIMES));
        check!(device, matmul[bf16]([1, 1, 1]));
        let portable = &device.with_lowerings(Lowerings::Portable);
        check!(portable, matmul[bf16]([40, 72, 328]));
        Ok(())
    }

    fn matmul_with_a_short_last_band(device: &Device) -> Outcome {
        check!(device, matmul[bf16]([17 * 128 + 8, 72, 8]));
        check!(device, matmul[bf16]([8, 17 * 128 + 8, 8]));
        Ok(())
    }

    fn batched_matmul(device: &Device) -> Outcome {
        check!(device, batched_matmul[f16, bf16](2, [136, 40, 72]));
        check!(device, batched_matmul[f16](3, [5, 7, 11]));
        Ok(())
    }

    fn tf32(device: &Device) -> Outcome {
        for shape in [[136, 72, 268], PRIMES] {
            check!(device, matmul_tf32(shape));
            check!(device, linear_tf32(shape));
        }
        Ok(())
    }

    fn fp8(device: &Device) -> Outcome {
        if device.arch().is_some_and(|arch| arch < 89) {
            skip("fp8 products need sm_89");
            return Ok(());
        }
        for shape in [ALIGNED, PRIMES] {
            check!(device, linear_fp8(shape, 0.25));
        }
        Ok(())
    }

    fn epilogues(device: &Device) -> Outcome {
        check!(device, linear_gelu[f16, bf16]([136, 72, 136]));
        check!(device, linear_gelu[bf16](PRIMES));
        check!(device, linear_residual[f16, bf16]([40, 264, 72]));
        Ok(())
    }

    fn skinny_linear(device: &Device) -> Outcome {
        check!(device, skinny_linear[f16, bf16]([16, 136, 1032], 2));
        check!(device, skinny_linear[bf16]([17, 13, 131], 3));
        Ok(())
    }

    fn attention(device: &Device) -> Outcome {
        for (features, causal) in [(64, false), (64, true), (128, false), (128, true)] {
            check!(device, attention[bf16]([1, 1, 150, features], 150, causal));
        }
        for features in [64, 128] {
            check!(device, attention[f16]([1, 1, 5, features], 520, false));
        }
        check!(device, attention[bf16]([2, 2, 1, 64], 1, true));
        let portable = &device.with_lowerings(Lowerings::Portable);
        check!(portable, attention[bf16]([1, 1, 70, 128], 200, false));
        Ok(())
    }

    fn decoder_attention(device: &Device) -> Outcome {
        let all = Changes { shared_heads: Some(2), soft_cap: Some(2.0), window: Some(5) };
        check!(device, decoder_attention([2, 4, 9, 128], all));
        check!(device, decoder_attention([1, 1, 270, 64], Changes { window: Some(70), ..Changes::default() }));
        check!(device, decoder_attention([1, 1, 140, 64], Changes { window: Some(usize::MAX), ..Changes::default() }));
        check!(device, decoder_attention([1, 1, 70, 64], Changes { soft_cap: Some(1.5), ..Changes::default() }));
        Ok(())
    }
}
