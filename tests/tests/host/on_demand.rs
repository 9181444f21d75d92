//! Lowerings that the macro did not make.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, Report, cache};
use tile_kernel_tests::on_every_device;

use crate::process::Sandbox;
use crate::refused;

const N: usize = 64;

#[tile_kernel(warps = 4)]
fn two_products(
    x: &Tensor<f16, 2>,
    gate: &Tensor<f16, 2>,
    up: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let x = x.tile([0, 0], [64, 64]).load();
    let gate = dot(x, gate.tile([0, 0], [64, 64]).load());
    out.tile([0, 0], [64, 64]).store(gate * dot(x, up.tile([0, 0], [64, 64]).load()));
}

fn element(matrix: usize, row: usize, column: usize) -> f32 {
    ((matrix * 5 + row * 3 + column * column) % 7) as f32 - 3.0
}

/// Launches with the operands whose bits are set stored transposed.
fn multiply(device: &Device, transposed: usize) -> Result<(Vec<f32>, Report), Error> {
    let is_transposed = |matrix: usize| transposed >> matrix & 1 == 1;
    let stored = |matrix: usize| {
        let at = |i| if is_transposed(matrix) { (i % N, i / N) } else { (i / N, i % N) };
        let values = (0..N * N).map(at).map(|(i, j)| f16::from_f32(element(matrix, i, j)));
        device.upload(&values.collect::<Vec<_>>())
    };
    let (buffers, mut out) = ([stored(0)?, stored(1)?, stored(2)?], device.zeros(N * N)?);
    let view = |matrix: usize| {
        buffers[matrix].view([N, N]).map(|view| if is_transposed(matrix) { view.t() } else { view })
    };
    let (x, gate, up) = (view(0)?, view(1)?, view(2)?);
    two_products(x, gate, up, out.view_mut([N, N])?).launch(device, (1,))?;
    let report = two_products(x, gate, up, out.view_mut([N, N])?).report_for(device, 90)?;
    Ok((out.to_vec()?, report))
}

on_every_device! {
    fn any_operands_may_be_transposed(device: &Device) -> Result<(), Error> {
        let product = |matrix: usize, i: usize| {
            (0..N).map(|k| element(0, i / N, k) * element(matrix, k, i % N)).sum::<f32>()
        };
        let expected: Vec<_> = (0..N * N).map(|i| product(1, i) * product(2, i)).collect();
        for transposed in [0b010, 0b110, 0b111] {
            let (out, report) = multiply(device, transposed)?;
            assert_eq!(out, expected);
            assert_eq!(report.lowering.unwrap().name(), "hopper", "{report}");
            assert!(report.remarks.is_empty(), "{report}");
        }
        Ok(())
    }
}

#[test]
fn a_report_needs_no_gpu() -> Result<(), Error> {
    let device = Device::cpu();
    let (x, mut out) = (device.zeros(N * N)?, device.zeros(N * N)?);
    let x = x.view([N, N])?;
    let mut on = |arch| two_products(x, x.t(), x, out.view_mut([N, N])?).report_for(&device, arch);
    let report = on(80)?.to_string();
    assert!(report.contains("lowering: fast") && report.contains("card is sm_80"), "{report}");
    refused(on(75), Unsupported, &["sm_80"]);
    Ok(())
}

#[test]
fn a_second_process_lowers_nothing() {
    let sandbox = Sandbox::mocked(|_| multiply(&Device::cuda(0)?, 0b110).map(drop));
    let (first, second) = (sandbox.step("").run(), sandbox.step("").run());
    assert_eq!([&first, &second].map(|log| log.count("DEBUG lowered ")), [1, 0]);
    assert_eq!([&first, &second].map(|log| log.compiles()), [1, 0]);
}

#[test]
fn row_major_arguments_need_no_lowering() {
    let sandbox = Sandbox::mocked(|_| multiply(&Device::cuda(0)?, 0).map(drop));
    assert_eq!(sandbox.step("").run().count("DEBUG lowered "), 0);
}

#[test]
fn without_nvrtc_a_layout_that_was_not_precompiled_still_runs() {
    let sandbox = Sandbox::mocked(|step| {
        let device = Device::cuda(0)?;
        if step == "build" {
            return cache::precompile(two_products::VARIANTS, device.arch().unwrap()).map(drop);
        }
        multiply(&device, 0b110).map(drop)
    });
    sandbox.step("build").run();
    assert_eq!(sandbox.step_without_nvrtc("shipped").run().compiles(), 0);
}
