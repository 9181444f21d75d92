//! `map_ptx`: the PTX on a GPU, and the closure on the CPU.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{noise, tabulate};
use crate::table::{Table, put};

/// The closure is any Rust, so it can call this.
fn majority(a: u32, b: u32, c: u32) -> u32 {
    (0..32)
        .filter(|bit| [a, b, c].iter().filter(|&v| v >> bit & 1 == 1).count() > 1)
        .map(|bit| 1 << bit)
        .sum()
}

#[tile_kernel]
fn escapes(x: &[u32], words: &mut Tensor<u32, 2>, reals: &mut Tensor<f32, 2>) {
    let a = x.tile([0], [256]).load();
    let (b, column) = (a.flip(0), x.tile([0], [2]).load().insert_axis(1));
    let angles = (a % 64).cast::<f32>() / 16.0 - 2.0;
    // SAFETY: each instruction only computes its result from its operands.
    unsafe {
        put(words, 0, a.map_ptx("popc.b32 %0, %1;", |a: u32| -> u32 { a.count_ones() }));
        put(
            words,
            1,
            (a, b).map_ptx("prmt.b32 %0, %1, %2, 0x5410;", |a: u32, b: u32| -> u32 {
                a & 0xffff | b << 16
            }),
        );
        let inputs = (a, b, column);
        put(
            words,
            2,
            inputs.map_ptx("lop3.b32 %0, %1, %2, %3, 0xe8;", |a: u32, b: u32, c: u32| -> u32 {
                majority(a, b, c)
            }),
        );
        put(words, 3, angles.map_ptx("mov.b32 %0, %1;", |x: f32| -> u32 { x.to_bits() }));
        put(reals, 0, angles.map_ptx("tanh.approx.f32 %0, %1;", |x: f32| -> f32 { x.tanh() }));
    }
}

#[tile_kernel]
fn widths(x: &[f32], out: &mut Tensor<f64, 2>) {
    let a = x.tile([0], [256]).load();
    // SAFETY: each instruction only computes its result from its operands.
    unsafe {
        let half = a.map_ptx("cvt.rn.f16.f32 %0, %1;", |a: f32| -> f16 { f16::from_f32(a) });
        let short = half.map_ptx("cvt.rzi.s16.f16 %0, %1;", |a: f16| -> i16 { a.to_f32() as i16 });
        let long = short.map_ptx("cvt.s64.s16 %0, %1;", |a: i16| -> i64 { a.into() });
        put(out, 0, long.map_ptx("cvt.rn.f64.s64 %0, %1;", |a: i64| -> f64 { a as f64 }));
    }
}

on_every_device! {
    fn operands_of_16_and_64_bits(device: &Device) -> Result<(), Error> {
        let a = tabulate([256], |[i]| i as f32 * 37.3 - 5000.0);
        let mut out = Table::new(device, 1, 256)?;
        widths(&device.upload(&a)?, out.view()?).launch(device, (1,))?;
        let expected = a.iter().map(|&a| f16::from_f32(a).to_f64().trunc());
        out.read("PTX")?.expect("four conversions", expected);
        Ok(())
    }

    fn ptx_and_its_closure_agree(device: &Device) -> Result<(), Error> {
        let a = tabulate([256], |[i]| noise(i) as u32);
        let (mut words, mut reals) = (Table::new(device, 4, 512)?, Table::new(device, 1, 256)?);
        escapes(&device.upload(&a)?, words.view()?, reals.view()?).launch(device, (1,))?;

        let angles = || a.iter().map(|a| (a % 64) as f32 / 16.0 - 2.0);
        let mut rows = words.read("PTX")?;
        rows.expect("one operand", a.iter().map(|a| a.count_ones()));
        rows.expect("two", (0..256).map(|i| a[i] % 65536 + a[255 - i] % 65536 * 65536));
        let votes = |[i, j]: [usize; 2]| a[j] & a[255 - j] | a[i] & (a[j] | a[255 - j]);
        rows.expect("three, broadcast", tabulate([2, 256], votes));
        rows.expect("another type", angles().map(f32::to_bits));
        reals.read("PTX")?.expect_near("tanh", angles().map(|x| (f64::from(x).tanh(), 1e-3)));
        Ok(())
    }
}
