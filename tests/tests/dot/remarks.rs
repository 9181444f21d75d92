//! `report` names what is slow in a kernel, with its line and a remedy.

use tile_kernel::Error;
use tile_kernel::prelude::*;

const FIRST_LINE: u32 = line!() + 3;
#[tile_kernel(warps = 4)]
fn slow(a: &Tensor<f16, 2>, b: &mut Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let mut acc = out.at((arange(64).insert_axis(1), arange(64) * 2)).load();
    for k in (0..a.dim(1)).step_by(64) {
        let left = a.tile([0, k], [64, 64]).load_or(f16::ONE);
        acc += dot(left, b.tile([k, 0], [64, 64]).load());
        b.tile([k, 64], [64, 64]).store(left);
    }
    out.tile([0, 0], [64, 64]).store(dot(acc, acc));
}

#[test]
fn each_miss_has_a_line_and_a_remedy() -> Result<(), Error> {
    let device = Device::cpu();
    let (a, mut b, mut out) =
        (device.zeros(128 * 128)?, device.zeros(128 * 128)?, device.zeros(128 * 128)?);
    let call = slow(a.view([128, 128])?, b.view_mut([128, 128])?, out.view_mut([128, 128])?);
    let report = call.report_for(&device, 90)?;
    for (line, words) in [
        (0, "moves one element at a time"),
        (2, "its masked elements are not zero; use `load()`"),
        (3, "the argument is `&mut`; take it as `&`"),
        (3, "the loop also writes that argument; read from another"),
        (6, "does not use tensor cores; use `dot_tf32`"),
    ] {
        let line = format!("on line {} ", FIRST_LINE + line);
        let is_it = |remark: &String| remark.contains(&line) && remark.contains(words);
        assert!(report.remarks.iter().any(is_it), "no `{words}` {line}in {report}");
    }
    Ok(())
}
