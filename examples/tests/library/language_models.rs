//! The kernels that serve and train language models, against references on the host.

use tile_kernel::prelude::*;
use tile_kernel::{ErrorKind, Lowerings, Variant};
use tile_kernel_examples::workloads::{Outcome, Routing, ragged_lengths};
use tile_kernel_ops::kernels;
use tile_kernel_tests::on_every_device;

use crate::configs::check;

/// The first lowering of each variant.
fn fastest(variants: &[Variant]) -> impl Iterator<Item = &str> {
    variants.iter().map(|variant| variant.lowerings()[0].cuda())
}

#[test]
fn gathered_rows_keep_a_product_in_flight_and_one_mask_for_each_row() {
    for cuda in fastest(kernels::expert_linear::VARIANTS) {
        assert!(cuda.contains("tma_load") && cuda.contains("tk::copy_async"), "{cuda}");
        assert!(cuda.contains("tk::wgmma_wait<1>"), "{cuda}");
        let masks =
            cuda.lines().filter_map(|line| line.trim().strip_prefix("bool v")?.split_once('['));
        let mut counts = masks.map(|(_, rest)| rest.trim_end_matches("];").parse::<u32>().unwrap());
        assert!(counts.all(|count| count <= 16), "{cuda}");
    }
}

#[test]
fn a_loop_of_gathers_gets_no_producer() {
    for cuda in fastest(kernels::paged_attention::VARIANTS) {
        assert!(cuda.contains("tk::copy_async") && !cuda.contains("tma_load"), "{cuda}");
    }
}

#[test]
fn unpacked_weights_stay_in_registers() {
    for cuda in fastest(kernels::matmul_int4::VARIANTS) {
        assert!(cuda.contains("::registers<") && cuda.contains("tk::and_or"), "{cuda}");
        let main_loop = cuda.split("tk::and_or").nth(1).unwrap().split("tk::wgmma_commit").next();
        assert!(!main_loop.unwrap().contains("tk::write_shared"), "{cuda}");
    }
}

on_every_device! {
    fn rope(device: &Device) -> Outcome {
        for features in [64, 96, 128] {
            check!(device, rope[bf16](3, [32, 8], features));
            check!(device, rope[bf16](2, [28, 4], features));
        }
        check!(device, rope[f16](2, [66, 3], 96));
        check!(device, rope[bf16](0, [32, 8], 64));
        Ok(())
    }

    fn cross_entropy_gradient(device: &Device) -> Outcome {
        check!(device, cross_entropy_gradient[bf16]([2, 128_256], true));
        check!(device, cross_entropy_gradient[f16]([3, 1003], false));
        Ok(())
    }

    fn paged_attention(device: &Device) -> Outcome {
        // Long enough to lap the rings twice.
        check!(device, paged_attention(&[400, 0, 17], [4, 1], 128, 1));
        check!(device, paged_attention(&[70], [32, 8], 128, 2));
        check!(device, paged_attention(&ragged_lengths(8, 70), [7, 1], 64, 2));
        check!(device, paged_attention(&[1], [16, 1], 64, 17));
        check!(device, paged_attention(&[0, 0], [1, 1], 64, 1));
        Ok(())
    }

    fn expert_linear(device: &Device) -> Outcome {
        check!(device, expert_linear([3, 8, 8], Routing { experts: 64, top: 8, block: 16 }));
        check!(device, expert_linear([19, 264, 72], Routing { experts: 3, top: 2, block: 16 }));
        let two = Routing { experts: 3, top: 1, block: 128 };
        check!(device, expert_linear([9, 24, 520], two));
        check!(device, expert_linear([0, 8, 8], two));
        let portable = &device.with_lowerings(Lowerings::Portable);
        check!(portable, expert_linear([5, 13, 67], Routing { block: 16, ..two }));
        Ok(())
    }

    fn matmul_int4(device: &Device) -> Outcome {
        check!(device, matmul_int4([1, 72, 1152], 1));
        check!(device, matmul_int4([16, 136, 256], 3));
        check!(device, matmul_int4([64, 24, 384], 2));
        let portable = &device.with_lowerings(Lowerings::Portable);
        check!(portable, matmul_int4([17, 24, 200], 1));
        check!(device, matmul_int4([3, 13, 131], 1));
        Ok(())
    }

    fn top_k(device: &Device) -> Outcome {
        check!(device, top_k[f32, bf16]([35, 64], 8));
        check!(device, top_k[f32]([3, 1032], 8));
        check!(device, top_k[bf16]([3, 531], 50));
        check!(device, top_k[f32]([5, 256], 64));
        check!(device, top_k[bf16]([2, 5], 5));
        Ok(())
    }

    fn top_k_puts_nan_last_and_in_order(device: &Device) -> Outcome {
        let x = [-f32::NAN, f32::NEG_INFINITY, f32::from_bits(0x7f81_0000), -0.0, 0.0, f32::NAN];
        let x = device.upload(&x.map(|v| v.cast::<bf16>()))?;
        let (mut values, mut indices) = (device.zeros(6)?, device.zeros(6)?);
        kernels::top_k(x.view([1, 6])?, values.view_mut([1, 6])?, indices.view_mut([1, 6])?)
            .launch_with(&device.with_tuning(false), kernels::top_k::grid)?;
        assert_eq!(indices.to_vec()?, [3, 4, 1, 0, 2, 5]);
        assert_eq!(format!("{:?}", values.to_vec()?), "[-0.0, 0.0, -inf, NaN, NaN, NaN]");
        Ok(())
    }

    fn a_page_outside_the_cache_is_an_error(device: &Device) -> Outcome {
        let (q, cache) = (device.zeros::<bf16>(64)?, device.zeros::<bf16>(16 * 64)?);
        let (q, cache) = (q.view([1, 1, 1, 64])?, cache.view([1, 16, 1, 64])?);
        let (mut parts, mut logs) = (device.zeros(64)?, device.zeros(1)?);
        let pages = device.upload(&[0u32, 1])?;
        for (len, wanted) in
            [(16, None), (17, Some(ErrorKind::OutOfBounds)), (33, Some(ErrorKind::Assertion))]
        {
            let (pages, lengths) = (pages.view([1, 2])?, device.upload(&[len])?);
            let (parts, logs) = (parts.view_mut([1, 1, 1, 1, 64])?, logs.view_mut([1; 4])?);
            let launch = kernels::paged_attention(q, cache, cache, pages, &lengths, parts, logs, 1.0);
            let launched = launch.launch_with(&device.with_tuning(false), kernels::paged_attention::grid);
            let error = launched.and_then(|()| device.synchronize()).err();
            assert_eq!(error.map(|error| error.kind()), wanted, "with {len} tokens");
        }
        Ok(())
    }
}
