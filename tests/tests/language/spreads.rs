//! Integer maths on a loaded column and a loaded row. The compiler gives the result no registers,
//! and works it out again wherever it is read; none of that may show.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, noise, tabulate};
use crate::table::{Table, put};

#[tile_kernel(configs = [(M = 2, N = 4, warps = 2), (M = 16, N = 32, warps = 2)])]
fn uses<const M: usize, const N: usize>(x: &[u32], out: &mut Tensor<u32, 2>, turns: usize) {
    let (column, row) = (x.tile([0], [M]).load().insert_axis(1), x.tile([M], [N]).load());
    let spread = (column * 3 + row) & 0x0ff0 | 0x1001;
    put(out, 0, spread.t());
    put(out, 1, spread.flip(0).flip(1));
    put(out, 2, spread.sum_axis(0));
    put(out, 3, x.at(spread >> 4 & 31).mask(column < row).load());

    // Each turn reads the column that it also replaces.
    let (mut carried, mut last) = (column, spread);
    for _ in 0..turns {
        last = carried ^ row;
        carried += 1;
    }
    put(out, 4, last);
}

on_every_device! {
    fn every_use_sees_the_same_values(device: &Device) -> Result<(), Error> {
        let x = tabulate([48], |[i]| noise(i) as u32 % 10_000);
        for variant in uses::VARIANTS {
            let [m, n] = constants(variant, ["M", "N"]);
            let mut out = Table::new(device, 5, 512)?;
            uses(&device.upload(&x)?, out.view()?, 3).pin(variant).launch_with(device, |_| (1,))?;

            let spread = |i: usize, j: usize| (x[i] * 3 + x[m + j]) & 0x0ff0 | 0x1001;
            let picked = |i: usize, j: usize| x[spread(i, j) as usize >> 4 & 31] * u32::from(x[i] < x[m + j]);
            let mut rows = out.read(variant)?;
            rows.expect("transposed", tabulate([n, m], |[j, i]| spread(i, j)));
            rows.expect("flipped", tabulate([m, n], |[i, j]| spread(m - 1 - i, n - 1 - j)));
            rows.expect("summed", tabulate([n], |[j]| (0..m).map(|i| spread(i, j)).sum()));
            rows.expect("gathered", tabulate([m, n], |[i, j]| picked(i, j)));
            rows.expect("carried", tabulate([m, n], |[i, j]| (x[i] + 2) ^ x[m + j]));
        }
        Ok(())
    }
}
