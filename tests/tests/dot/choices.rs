//! Loops that skip iterations, choose their operands, or follow one another.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Variant};
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::emulator::optimised_log;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

const DEPTH: usize = 6 * 64;

/// Declares a product of `a` by some blocks of `b` and `c`. Each program has its own limit `n`, and the
/// tiles are large enough for two programs to multicast them.
macro_rules! product {
    ($name:ident, |$a:ident, $b:ident, $c:ident, $n:ident, $flag:ident, $acc:ident| $($body:tt)*) => {
        #[tile_kernel(warps = 8, stages = 4, min_arch = 90)]
        #[allow(unused_variables)]
        fn $name(
            $a: &Tensor<f16, 2>,
            $b: &Tensor<f16, 2>,
            $c: &Tensor<f16, 2>,
            limits: &[u32],
            $flag: bool,
            out: &mut Tensor<f32, 2>,
        ) {
            let ($n, mut $acc) = (limits[program_id(0)] as usize, zeros::<f32>([128, 128]));
            $($body)*
            out.tile([program_id(0) * 128, 0], [128, 128]).store($acc);
        }
    };
}

#[tile_fn]
fn left(a: &Tensor<f16, 2>, k: usize) -> Tile<f16> {
    a.tile([0, k], [128, 64]).load()
}

#[tile_fn]
fn right(b: &Tensor<f16, 2>, k: usize) -> Tile<f16> {
    b.tile([k, 0], [64, 128]).load()
}

product! { in_a_row, |a, b, c, n, flag, acc|
    let middle = n.next_multiple_of(64).min(a.dim(1));
    for k in (0..middle).step_by(64) {
        acc += dot(left(a, k), right(b, k));
    }
    for k in (middle..a.dim(1)).step_by(64) {
        acc += dot(left(a, k), right(c, k));
    }
}

product! { by_the_counter, |a, b, c, n, flag, acc|
    for k in (0..a.dim(1)).step_by(64) {
        acc += dot(left(a, k), if n > k { right(b, k) } else { right(c, k) });
    }
}

product! { by_a_flag, |a, b, c, n, flag, acc|
    for k in (0..a.dim(1)).step_by(64) {
        acc += dot(left(a, k), if flag { right(b, k) } else { right(c, k) });
    }
}

product! { in_turns, |a, b, c, n, flag, acc|
    for k in (0..a.dim(1)).step_by(64) {
        let chosen = if (k / 64 + n) % 2 == 0 { right(b, k) } else { right(c, k) };
        acc += dot(left(a, k), chosen);
    }
}

product! { held_throughout, |a, b, c, n, flag, acc|
    let first = right(c, 0);
    for k in (64..a.dim(1)).step_by(64) {
        acc += dot(left(a, k), right(b, k));
    }
    acc += dot(left(a, 0), first);
}

product! { left_early, |a, b, c, n, flag, acc|
    for block in 0..a.dim(1) / 64 {
        if flag && block * 64 + 5 > n {
            break;
        }
        acc += dot(left(a, block * 64), right(b, block * 64));
    }
}

product! { within_a_window, |a, b, c, n, flag, acc|
    for k in (0..a.dim(1)).step_by(64) {
        if k <= n && (!flag || k + 130 > n) {
            acc += dot(left(a, k), right(b, k));
        }
    }
}

product! { masked, |a, b, c, n, flag, acc|
    for k in (0..a.dim(1)).step_by(64) {
        let is_real = (k + arange(64) < n).insert_axis(1);
        acc += dot(left(a, k), b.tile([k, 0], [64, 128]).mask(is_real).load());
    }
}

#[test]
fn each_loads_only_by_tma_and_two_loops_have_the_rings_of_one() {
    let all: [&[Variant]; 7] = [
        in_a_row::VARIANTS,
        by_the_counter::VARIANTS,
        by_a_flag::VARIANTS,
        in_turns::VARIANTS,
        left_early::VARIANTS,
        within_a_window::VARIANTS,
        masked::VARIANTS,
    ];
    for variant in all.map(|variants| &variants[0]) {
        let (lowering, name) = (&variant.lowerings()[0], variant.kernel());
        assert!(lowering.remarks().is_empty(), "{name}: {:?}", lowering.remarks());
        assert_eq!(lowering.cuda().matches("tk::Ring<4,").count(), 2, "{name}");
        // A product stays in flight only in a loop with no branch.
        assert_eq!(lowering.cuda().contains("wgmma_wait<1>"), name != "in_turns", "{name}");
        let log = optimised_log(lowering, 90, &lowering.flags()).unwrap();
        assert!(!log.contains("C75"), "{name}: {log}");
    }
}

on_every_device! {
    fn each_takes_the_rows_that_it_names(device: &Device) -> Result<(), Error> {
        const LIMITS: [u32; 6] = [128, 192, 0, 69, 68, 1000];
        let [a, b, c] = [([128, DEPTH], 1), ([DEPTH, 128], 2), ([DEPTH, 128], 3)]
            .map(|(shape, seed)| Matrix::random(shape, seed));
        let (x, y, z) = (a.on(device, Rows)?, b.on(device, Rows)?, c.on(device, Rows)?);
        let limits = device.upload(&LIMITS)?;
        // `$choice` gives the matrix whose row `k` counts, given the start of that row's block.
        macro_rules! check {
            ($kernel:ident, $flags:expr, $choice:expr) => {
                for flag in $flags {
                    let choice: &dyn Fn(usize, usize, usize, bool) -> Option<bool> = &$choice;
                    let products = LIMITS.map(|n| a.times(&b.map(|k, j, value| {
                        choice(k, k / 64 * 64, n as usize, flag).map_or(0.0, |is_b| if is_b { value } else { c.at(k, j) })
                    })));
                    let expected = Matrix::from_fn([6 * 128, 128], |i, j| products[i / 128].at(i % 128, j));
                    for device in each_lowering(device) {
                        let mut out = Stored::blank(&device, [6 * 128, 128], Rows)?;
                        $kernel(x.view(), y.view(), z.view(), &limits, flag, out.view_mut()).launch(&device, (6,))?;
                        out.assert_is(&expected, (stringify!($kernel), flag));
                    }
                }
            };
        }
        check!(in_a_row, [false], |_, start, n, _| Some(start < n));
        check!(by_the_counter, [false], |_, start, n, _| Some(start < n));
        check!(by_a_flag, [false, true], |_, _, _, flag| Some(flag));
        check!(in_turns, [false], |_, start, n, _| Some((start / 64 + n) % 2 == 0));
        check!(held_throughout, [false], |_, start, _, _| Some(start > 0));
        check!(left_early, [false, true], |_, start, n, flag| (!flag || start + 5 <= n).then_some(true));
        check!(within_a_window, [false, true], |_, start, n, flag| (start <= n && (!flag || start + 130 > n)).then_some(true));
        check!(masked, [false], |k, _, n, _| (k < n).then_some(true));
        Ok(())
    }
}
