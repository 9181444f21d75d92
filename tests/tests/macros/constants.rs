//! What is worked out while the crate builds: constants, and the types of literals.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::outputs;

/// Makes a kernel that stores each expression, which must fold, and a list of what Rust gives.
macro_rules! folded {
    ($($value:expr),+ $(,)?) => {
        #[tile_kernel]
        fn folded(out: &mut [i64]) {
            let mut slot = 0;
            $({
                const VALUE: i64 = $value as i64;
                out[slot] = VALUE;
                slot += 1;
            })+
            assert_eq!(slot, out.len());
        }

        #[allow(clippy::all)]
        fn in_rust() -> Vec<i64> {
            vec![$($value as i64),+]
        }
    };
}

folded![
    -7 / 2,
    -7 % 2,
    (-7_i32).div_euclid(2),
    (-7_i32).rem_euclid(-2),
    i8::MAX.wrapping_add(1),
    0_u16.wrapping_sub(1),
    u64::MAX.wrapping_mul(u64::MAX - 2),
    3_u8.pow(5),
    -1_i16 >> 3,
    0x81_u8 << 1,
    !5_u32 ^ 3 & 6 | 64,
    !true | (3 < 4) & (-1 <= -1),
    0x81_u8.rotate_left(9),
    i16::MIN.rotate_right(3),
    6_i8.reverse_bits(),
    (-2_i16).count_ones(),
    1_u16.leading_zeros(),
    0_u8.trailing_zeros(),
    200_u8.saturating_add(100),
    i64::MIN.saturating_sub(1),
    17_usize.div_ceil(4),
    17_usize.next_multiple_of(8),
    9_i32.clamp(-1, 4) + (-9_i32).abs() * (-3_i32).signum(),
    -1_i8 as u16,
    0x1_0000_0000 as u64 + usize::BITS as u64,
    96_usize.next_power_of_two() + 0_usize.next_power_of_two(),
    128_u8.next_power_of_two(),
    1000_u32.ilog2(),
    64_u32.is_power_of_two() && !96_u32.is_power_of_two(),
    match 7 {
        0..5 => 1,
        n if n % 2 == 1 => 2,
        _ => 3,
    },
];

#[tile_fn]
fn halved(len: usize) -> usize {
    if len <= 2 {
        return len;
    }
    len / 2
}

/// Each length here sizes a tile, so it must have stayed a constant.
#[tile_kernel(N = 16)]
fn lengths<const N: usize>(out: &mut [usize], n: usize) {
    out[0] = arange(halved(N)).len() * 10 + arange(halved(2)).len();

    let mut len = 1;
    #[unroll]
    for step in 0..10 {
        if step == 1 {
            continue;
        } else if len == N {
            break;
        }
        len *= 2;
    }
    out[1] = arange(len).len();

    let (side, count) = if n > 3 { (4, 1) } else { (4, 2) };
    out[2] = arange(side).len() + count;

    let mut sides = [1, 1];
    for axis in [0, 1] {
        sides[axis] = 2 << axis;
    }
    out[3] = zeros::<u8>(sides).len();

    // An unrolled loop may still leave when only the run tells.
    let mut sum = 0;
    #[unroll]
    for bits in (0..4).rev() {
        if bits == n {
            continue;
        } else if sum > 2 * n {
            break;
        }
        sum += arange(1 << bits).len();
    }
    out[4] = sum;
}

#[tile_kernel(T = [f64])]
fn literals<T: Float>(out: &mut [T], n: u8) {
    // A later use makes this a `u8`, which wraps.
    let mut count = 250;
    count += 10;
    out[0] = (count + n).cast();
    // With no use to go by, these are `i32` and `f64`.
    out[1] = (1 << 31).cast();
    out[2] = (0.1 + 0.2).cast();
    // A decimal between two `f32`s is rounded once.
    out[3] = 1.000_000_059_604_644_776_f32.cast();
    out[4] = -0.1;
    out[5] = std::f32::consts::PI.cast::<T>() - core::f64::consts::PI.cast::<T>();
}

on_every_device! {
    fn constants_fold_as_in_rust(device: &Device) -> Result<(), Error> {
        let got: Vec<i64> = outputs!(device, in_rust().len(), |out| folded(out));
        assert_eq!(got, in_rust());
        Ok(())
    }

    fn constants_outlast_helpers_loops_and_branches(device: &Device) -> Result<(), Error> {
        let got: Vec<usize> = outputs!(device, 5, |out| lengths(out, 3));
        assert_eq!(got, [82, 16, 6, 8, 7]);
        let got: Vec<usize> = outputs!(device, 5, |out| lengths(out, 5));
        assert_eq!(got, [82, 16, 5, 8, 12]);
        Ok(())
    }

    fn literals_get_the_types_that_rust_gives(device: &Device) -> Result<(), Error> {
        let got: Vec<f64> = outputs!(device, 6, |out| literals(out, 1));
        let pi_error = f64::from(std::f32::consts::PI) - std::f64::consts::PI;
        let above_one = f64::from(1.0 + f32::EPSILON);
        assert_eq!(got, [5.0, f64::from(i32::MIN), 0.1 + 0.2, above_one, -0.1, pi_error]);
        Ok(())
    }
}
