//! The kernels without `dot`, in every variant, against references on the host.

use std::iter::zip;

use tile_kernel::prelude::*;
use tile_kernel::{ErrorKind, Supports};
use tile_kernel_examples::workloads::{Expected, Input, Outcome, random_bits};
use tile_kernel_ops::kernels;
use tile_kernel_tests::on_every_device;

use crate::configs::check;

const LENGTHS: [usize; 4] = [0, 1, 2048, 5003];

/// A width for each tile size from `smallest` up: one that fills it, and others that nearly do.
fn aligned_widths(smallest: usize) -> impl Iterator<Item = usize> {
    let larger = (smallest.ilog2() + 1..=14).map(|bits| (1 << bits) - 24);
    [smallest].into_iter().chain(larger)
}

on_every_device! {
    fn copy(device: &Device) -> Outcome {
        for len in LENGTHS {
            check!(device, copy[f32, f16, bf16](len));
        }
        Ok(())
    }

    fn add_relu(device: &Device) -> Outcome {
        for len in LENGTHS {
            check!(device, add_relu[f32, f16, bf16](len));
        }
        Ok(())
    }

    fn silu_mul(device: &Device) -> Outcome {
        for len in LENGTHS {
            check!(device, silu_mul[f32, f16, bf16](len));
        }
        Ok(())
    }

    fn softmax(device: &Device) -> Outcome {
        for cols in aligned_widths(256) {
            check!(device, softmax[f32, f16, bf16]([3, cols]));
        }
        for cols in [1, 781] {
            check!(device, softmax[f32, bf16]([5, cols]));
        }
        Ok(())
    }

    fn softmax_long(device: &Device) -> Outcome {
        check!(device, softmax_long[f32, bf16]([1, 70_008]));
        check!(device, softmax_long[f16]([2, 4104]));
        check!(device, softmax_long[bf16]([2, 50_257]));
        Ok(())
    }

    fn softmax_packed(device: &Device) -> Outcome {
        for shape in [[3, 3], [2, 16], [3, 29]] {
            check!(device, softmax_packed[f16](shape));
        }
        check!(device, softmax_packed[bf16]([3, 33_003]));
        Ok(())
    }

    fn rms_norm(device: &Device) -> Outcome {
        for cols in aligned_widths(1024).chain([1, 781]) {
            check!(device, rms_norm[f32, f16, bf16]([2, cols]));
        }
        Ok(())
    }

    fn layer_norm(device: &Device) -> Outcome {
        for cols in aligned_widths(1024).chain([1, 781]) {
            check!(device, layer_norm[f32, f16, bf16]([2, cols]));
        }
        Ok(())
    }

    fn cross_entropy(device: &Device) -> Outcome {
        // The long row laps the largest config's three stages twice.
        check!(device, cross_entropy[bf16]([1, 100_008]));
        check!(device, cross_entropy[f32, f16, bf16]([2, 9000]));
        check!(device, cross_entropy[bf16]([3, 1001]));
        Ok(())
    }

    fn sum(device: &Device) -> Outcome {
        for (len, shares) in [(0, 1), (1, 2), (9001, 2)] {
            check!(device, sum[f32, f16, bf16](len, shares));
        }
        check!(device, sum[f32](120_003, 2));
        Ok(())
    }

    fn cumsum(device: &Device) -> Outcome {
        for shape in [[2, 1], [2, 16_400], [3, 1031]] {
            check!(device, cumsum(shape));
        }
        let values: Vec<i32> = (0..9000).map(|i| random_bits(1, i) as i32).collect();
        let wrapped = values.iter().scan(0i32, |total, &value| {
            *total = total.wrapping_add(value);
            Some(*total)
        });
        let (expected, x) = (wrapped.collect::<Vec<_>>(), device.upload(&values)?);
        let x = x.view([1, 9000])?;
        let mut out = device.zeros(9000)?;
        for config in kernels::cumsum(x, out.view_mut([1, 9000])?).candidates()? {
            device.clear(&mut out)?;
            let launch = kernels::cumsum(x, out.view_mut([1, 9000])?).pin(config);
            launch.launch_with(device, kernels::cumsum::grid)?;
            assert_eq!(out.to_vec()?, expected, "{config}");
        }
        Ok(())
    }

    fn transpose(device: &Device) -> Outcome {
        for shape in [[1, 1], [136, 200]] {
            check!(device, transpose[f32, f16, bf16](shape));
        }
        check!(device, transpose[f32, f16]([67, 131]));
        Ok(())
    }

    fn leaky_relu(device: &Device) -> Outcome {
        leaky_relu_of::<f32>(device)?;
        leaky_relu_of::<f16>(device)?;
        leaky_relu_of::<bf16>(device)
    }

    fn dropout(device: &Device) -> Outcome {
        let kept = kept_by_dropout::<f32>(device, 0.25, 7)?;
        let share = kept.iter().filter(|&&kept| kept).count() as f64 / kept.len() as f64;
        assert!((share - 0.75).abs() < 0.025, "{share} were kept, four deviations from 0.75");
        assert_eq!(kept_by_dropout::<f16>(device, 0.25, 7)?, kept);
        assert_eq!(kept_by_dropout::<bf16>(&Device::cpu(), 0.25, 7)?, kept);
        assert_ne!(kept_by_dropout::<bf16>(device, 0.25, 8)?, kept);
        assert!(!kept_by_dropout::<f32>(device, 0.0, 7)?.contains(&false));
        assert!(!kept_by_dropout::<f32>(device, 1.0, 7)?.contains(&true));
        Ok(())
    }

    fn embedding(device: &Device) -> Outcome {
        let ids = [4, 0, 0, 10, 3, 7, 7, 1, 9, 2, 10];
        look_up::<f32>(device, &ids, 384)?;
        look_up::<f16>(device, &ids, 301)?;
        look_up::<bf16>(device, &ids, 8)?;
        let error = look_up::<f32>(device, &[3, 11], 384).unwrap_err();
        assert_eq!(error.downcast::<tile_kernel::Error>()?.kind(), ErrorKind::OutOfBounds);
        Ok(())
    }

    fn histogram(device: &Device) -> Outcome {
        histogram_of::<u8>(device)?;
        histogram_of::<i32>(device)?;
        histogram_of::<u32>(device)
    }
}

fn leaky_relu_of<T: Float>(device: &Device) -> Outcome
where
    kernels::leaky_relu: Supports<T>,
{
    for (len, programs) in [(1, 3), (7001, 1), (7001, 3)] {
        let input = Input::<T>::normal(device, len, 1)?;
        let mut x = device.upload(&input.to_vec()?)?;
        kernels::leaky_relu(&mut x, 0.25).launch(device, (programs,))?;
        Expected::each(|i| input.at(i).max(input.at(i) / 4.0)).compare(&x.to_vec()?)?;
    }
    Ok(())
}

/// Which elements survive, having checked their values.
fn kept_by_dropout<T: Float>(device: &Device, probability: f32, seed: u64) -> Outcome<Vec<bool>>
where
    kernels::dropout: Supports<T>,
{
    let x = Input::<T>::normal(device, 5003, 1)?;
    let mut out = device.upload(&vec![T::NAN; x.len()])?;
    kernels::dropout(&*x, &mut out, probability, seed)
        .launch_with(device, kernels::dropout::grid)?;
    let out = out.to_vec()?;
    let kept: Vec<bool> = out.iter().map(|&value| value != T::ZERO).collect();
    let scale = 1.0 / (1.0 - f64::from(probability));
    Expected::each(|i| if kept[i] { x.at(i) * scale } else { 0.0 }).compare(&out)?;
    Ok(kept)
}

fn look_up<T: Float>(device: &Device, ids: &[u32], width: usize) -> Outcome
where
    kernels::embedding: Supports<T>,
{
    let (table, on_device) = (Input::<T>::normal(device, 11 * width, 1)?, device.upload(ids)?);
    let mut out = device.upload(&vec![T::NAN; ids.len() * width])?;
    kernels::embedding(table.view([11, width])?, &on_device, out.view_mut([ids.len(), width])?)
        .launch_with(device, kernels::embedding::grid)?;
    let expected = Expected::each(|i| table.at(ids[i / width] as usize * width + i % width));
    expected.within(0.0).compare(&out.to_vec()?).map(drop)
}

fn histogram_of<T: Int>(device: &Device) -> Outcome
where
    kernels::histogram: Supports<T>,
{
    let numbers: Vec<i64> = (0..3001).map(|i| (random_bits(1, i) % 50) as i64 - 5).collect();
    let values = device.upload(&numbers.iter().map(|n| n.cast::<T>()).collect::<Vec<_>>())?;
    let mut counts = device.upload(&[100; 37])?;
    kernels::histogram(&values, &mut counts).launch_with(device, kernels::histogram::grid)?;
    for (bin, count) in zip(0.., counts.to_vec()?) {
        assert_eq!(
            count as usize,
            100 + numbers.iter().filter(|&&n| n == bin).count(),
            "bin {bin}"
        );
    }
    Ok(())
}
