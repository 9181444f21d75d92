//! `#[shape]`, `requires` and `grid`.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, View};
use tile_kernel_tests::on_every_device;

/// The message of a launch that must be refused for its arguments.
#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    error.to_string()
}

/// The buffer's first elements in that shape.
fn shaped<T: Element, const RANK: usize>(
    data: &Buffer<T>,
    shape: [usize; RANK],
) -> View<'_, T, RANK> {
    data.slice(..shape.iter().product::<usize>()).unwrap().reshape(shape).unwrap()
}

#[tile_const]
const LANES: usize = 2;

/// `halves` comes before the argument that binds `n`, and so does an optional use of `n`.
#[tile_kernel(
    N = at_least(n, [4, 8]),
    D = exactly(d, [1, 2]),
    grid = (rows * out.dim(0).div_ceil(N) - rows + 1,),
)]
fn lengths<const N: usize, const D: usize>(
    #[shape(n / LANES)] _halves: &[f32],
    #[shape(n)] _bias: Option<&[f32]>,
    #[shape(rows, n, d)] _x: &Tensor<f32, 3>,
    #[shape(_, D)] _y: &Tensor<f32, 2>,
    #[shape(count)] out: &mut [usize],
    count: i32,
) {
    let rows = rows * 10;
    (out[0], out[1], out[2]) = (rows, n, N * 100 + D * 10 + count as usize);
}

#[tile_kernel(grid = (1,))]
fn adapter_rank(
    #[shape(r)] _down: Option<&[f32]>,
    #[shape(r, r + 1)] _up: Option<&Tensor<f32, 2>>,
    #[shape(1)] out: &mut [usize],
) {
    out[0] = r;
}

#[tile_kernel(
    BLOCK = tune([8, 4, 2]),
    requires = n % BLOCK == 0,
    key = (n > 100,),
    grid = (n / BLOCK,),
)]
fn whole_blocks<const BLOCK: usize>(#[shape(n)] x: &mut [u32]) {
    let place = x.at(program_id(0) * BLOCK + arange(BLOCK));
    place.store(place.load() + 1);
}

on_every_device! {
    fn names_are_lengths_and_axes_are_checked(device: &Device) -> Result<(), Error> {
        let (data, mut out) = (device.zeros(64)?, device.zeros(3)?);
        let mut run = |halves, bias: Option<usize>, d, count| {
            let bias = bias.map(|len| shaped(&data, [len]));
            let (x, y) = (shaped(&data, [3, 6, 2]), shaped(&data, [5, d]));
            lengths(shaped(&data, [halves]), bias, x, y, &mut out, count).run(device)?;
            out.to_vec()
        };
        assert_eq!(run(3, None, 2, 3)?, [30, 6, 823]);
        assert_eq!(run(3, Some(6), 2, 3)?, [30, 6, 823]);
        assert_eq!(
            refusal(run(3, Some(5), 2, 3)),
            "kernel `lengths` needs one size for `n`, but axis 1 of `_x` is 6 and axis 0 of \
             `_bias` is 5; the shapes are [3, 6, 2] and [5]"
        );
        assert_eq!(
            refusal(run(2, None, 2, 3)),
            "kernel `lengths` needs axis 0 of `_halves` to be `n / LANES`, which is 3, but it is \
             2; here n = 6 (from axis 1 of `_x`), LANES = 2"
        );
        assert_eq!(
            refusal(run(3, None, 1, 3)),
            "kernel `lengths` needs axis 1 of `_y` to be `D`, which is 2, but it is 1; here D = 2 \
             (from axis 2 of `_x`)"
        );
        assert!(refusal(run(3, None, 2, 4)).contains("`out` to be `count`, which is 4"));
        assert!(refusal(run(3, None, 2, -3)).contains("range; here count = -3"));
        Ok(())
    }

    fn a_name_of_optional_arguments_is_zero_without_them(device: &Device) -> Result<(), Error> {
        let (data, mut out) = (device.zeros(64)?, device.zeros(1)?);
        let mut run = |down: Option<usize>, up: Option<[usize; 2]>| {
            let down = down.map(|len| shaped(&data, [len]));
            let up = up.map(|shape| shaped(&data, shape));
            adapter_rank(down, up, &mut out).run(device)?;
            Ok::<_, Error>(out.to_vec()?[0])
        };
        assert_eq!(run(Some(2), Some([2, 3]))?, 2);
        assert_eq!(run(None, Some([3, 4]))?, 3);
        assert_eq!(run(Some(5), None)?, 5);
        assert_eq!(run(None, None)?, 0);
        assert!(refusal(run(Some(2), Some([3, 4]))).contains("one size for `r`"));
        assert!(refusal(run(None, Some([3, 3]))).contains("`r + 1`, which is 4"));
        Ok(())
    }

    /// All sizes share one tuning key, so a result for one must not serve another.
    fn candidates_that_fail_are_left_out(device: &Device) -> Result<(), Error> {
        for (len, blocks) in [(16, &[8, 4, 2][..]), (12, &[4, 2]), (6, &[2]), (16, &[8, 4, 2])] {
            let mut x = device.zeros(len)?;
            let candidates = whole_blocks(&mut x).candidates()?;
            assert_eq!(candidates, &whole_blocks::VARIANTS[3 - blocks.len()..]);
            assert!(candidates.iter().map(|v| v.constant("BLOCK").unwrap()).eq(blocks.to_vec()));
            assert_eq!(whole_blocks(&mut x).tune(device, whole_blocks::grid)?.candidates.len(), blocks.len());
            whole_blocks(&mut x).run(device)?;
            whole_blocks(&mut x).pin(&whole_blocks::VARIANTS[2]).run(device)?;
            assert_eq!(x.to_vec()?, vec![2; len]);
        }
        let pinned = whole_blocks(&mut device.zeros(6)?).pin_config(&[("BLOCK", 4)]).run(device);
        assert_eq!(pinned.unwrap_err().kind(), ErrorKind::NoVariant);
        let message = refusal(whole_blocks(&mut device.zeros(7)?).run(device));
        assert!(message.contains("has no config for these arguments"), "{message}");
        assert!(message.ends_with("here n = 7 (from axis 0 of `x`), BLOCK = 2"), "{message}");
        Ok(())
    }

    fn every_way_to_launch_checks(device: &Device) -> Result<(), Error> {
        let mut out = device.zeros(2)?;
        let messages = [
            refusal(adapter_rank(None, None, &mut out).launch(device, (0,))),
            refusal(adapter_rank(None, None, &mut out).launch_with(device, |meta| (meta.r,))),
            refusal(adapter_rank(None, None, &mut out).tune(device, adapter_rank::grid)),
            refusal(adapter_rank(None, None, &mut out).report(device)),
            refusal(adapter_rank(None, None, &mut out).candidates()),
            refusal(device.capture(|device| adapter_rank(None, None, &mut out).run(device)).map(drop)),
        ];
        assert!(messages.iter().all(|text| text.contains("`out` to be `1`")), "{messages:?}");
        Ok(())
    }
}

#[tile_kernel(
    T = [f32, f16],
    requires = groups == 0 || heads % groups == 0,
    requires = heads / groups <= 4,
    requires = scale > 0.0 && limit > T::ZERO,
    requires = window.is_none_or(|w| w - 1 < heads),
    requires = !matches!(heads / (groups - 1), 0 | 1),
)]
fn grouped<T: Float>(
    #[shape(heads)] _q: &[f32],
    groups: usize,
    scale: f32,
    limit: T,
    window: Option<usize>,
) {
    let _ = (groups, scale, limit, window);
}

#[test]
fn requirements_are_checked_in_order() -> Result<(), Error> {
    let device = Device::cpu();
    let q = device.zeros(4)?;
    let run =
        |groups, scale, window| grouped(&q, groups, scale, 1.0_f32, window).launch(&device, (1,));
    run(2, 0.5, Some(4))?;
    for (result, expected) in [
        (run(3, -1.0, None), "requires `groups == 0 || heads % groups == 0`, which is false"),
        (run(0, -1.0, None), "cannot compute `heads / groups <= 4`, which divides by zero"),
        (run(2, f32::NAN, None), "here scale = NaN, limit = 1.0"),
        (run(2, 0.5, Some(5)), "requires `window.is_none_or(|w| w - 1 < heads)`"),
        (run(2, 0.5, Some(0)), "leaves its type's range; here window = Some(0), heads = 4"),
        (run(4, 0.5, None), "requires `!matches!(heads / (groups - 1), 0 | 1)`"),
        (run(1, 0.5, None), "divides by zero"),
    ] {
        let message = refusal(result);
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}

/// Each expression gives the value with the first arguments, and fails with the second.
macro_rules! arithmetic {
    (|$a:ident, $b:ident, $signed:ident| $($name:ident: $expr:expr, $good:expr => $value:expr, $bad:expr;)+) => {$(
        #[test]
        fn $name() {
            #[tile_kernel(grid = ($expr,))]
            fn kernel($a: usize, $b: usize, $signed: i32) {
                let _ = ($a, $b, $signed);
            }
            let run = |(a, b, signed), expected| {
                kernel(a, b, signed).launch_with(&Device::cpu(), |meta| {
                    meta.grid().map(|grid| (assert_eq!(grid, (expected,)), (0,)).1)
                })
            };
            run($good, $value).unwrap();
            let error = run($bad, 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidGrid);
            assert!(error.to_string().starts_with("kernel `kernel` cannot compute `("), "{error}");
        }
    )+};
}

mod arithmetic {
    use super::*;

    const MAX: usize = usize::MAX;

    arithmetic! { |a, b, signed|
        add: a + b, (2, 3, 0) => 5, (MAX, 1, 0);
        sub: a - b, (3, 3, 0) => 0, (2, 3, 0);
        mul: 2 * a * b, (2, 3, 0) => 12, (1 << 32, 1 << 31, 0);
        div: a / b, (7, 2, 0) => 3, (7, 0, 0);
        rem: a % b, (7, 2, 0) => 1, (7, 0, 0);
        shl: a << b, (3, 2, 0) => 12, (3, 63, 0);
        shr: a >> signed, (12, 0, 2) => 3, (3, 0, -1);
        div_ceil: a.div_ceil(b), (7, 2, 0) => 4, (7, 0, 0);
        next_multiple_of: a.next_multiple_of(b), (7, 2, 0) => 8, (MAX, 2, 0);
        next_power_of_two: (a + b).next_power_of_two(), (3, 2, 0) => 8, (MAX, 0, 0);
        pow: a.pow(3), (2, 0, 0) => 8, (1 << 22, 0, 0);
        ilog2: a.ilog2() as usize, (9, 0, 0) => 3, (0, 0, 0);
        clamp: a.clamp(2, b), (9, 4, 0) => 4, (9, 1, 0);
        cast: signed as usize, (0, 0, 4) => 4, (0, 0, -1);
        float: (a as f32 / b as f32).ceil() as usize, (7, 2, 0) => 4, (0, 0, 0);
        neg: (-signed).max(0) as usize, (0, 0, -4) => 4, (0, 0, i32::MIN);
        abs: signed.abs() as usize, (0, 0, -4) => 4, (0, 0, i32::MIN);
        euclid: signed.rem_euclid(-1) as usize + a, (2, 0, -4) => 2, (0, 0, i32::MIN);
        reference: [a, b].iter().map(|n| n - 1).min().unwrap_or(0), (2, 5, 0) => 1, (2, 0, 0);
        assignment: { let mut left = a; left -= b; left }, (5, 3, 0) => 2, (2, 3, 0);
    }
}

#[tile_kernel(N = at_least(a - 1, [4]), warps = tune([1, 2]), key = (a / b, c as u8))]
fn chosen<const N: usize>(a: usize, b: usize, c: i32) {
    let _ = (a, b, c);
}

#[test]
fn sizes_and_keys_cannot_overflow_either() {
    assert!(refusal(chosen(0, 1, 0).candidates()).contains("`a - 1`, which leaves"));
    assert!(refusal(chosen(1, 0, 0).candidates()).contains("which divides by zero"));
    assert_eq!(chosen(1, 1, -1).candidates().unwrap().len(), 2);
}

#[tile_kernel(
    A = tune([1, 2, 3, 4, 5, 6, 7, 8, 9]),
    B = tune([1, 2, 3, 4, 5, 6, 7, 8]),
    requires = (least..=most).contains(&(A * 10 + B)),
)]
fn many<const A: usize, const B: usize>(least: usize, most: usize) {
    let _ = (least, most);
}

#[test]
fn more_than_64_candidates_are_filtered() -> Result<(), Error> {
    for (least, most, kept) in
        [(0, 99, 0..72), (0, 88, 0..64), (0, 92, 0..66), (88, 99, 63..72), (93, 94, 66..68)]
    {
        assert_eq!(many(least, most).candidates()?, &many::VARIANTS[kept]);
    }
    Ok(())
}

mod library {
    use tile_kernel::prelude::*;

    const STEP: usize = 2;
    /// The kernel's own constant hides it.
    #[allow(dead_code)]
    const N: usize = 1000;

    #[tile_kernel(N = 2, requires = n % N == 0, grid = (n / N / STEP * STEP,))]
    pub fn count<const N: usize>(#[shape(n)] _x: &[u8], #[shape(n / N)] out: &mut [usize]) {
        out[program_id(0)] = n;
    }
}

specialize!(count_fours = library::count(N = 4));
specialize!(count_tuned = library::count(N = tune([8, 4]), requires = n > 4, grid = (1,)));

#[test]
fn a_specialisation_keeps_shapes_requirements_and_grid() -> Result<(), Error> {
    let device = Device::cpu();
    let (x, mut out) = (device.zeros(12)?, device.zeros(3)?);
    count_tuned(&x, &mut out).run(&device)?;
    assert_eq!(out.to_vec()?, [12, 0, 0]);
    count_fours(&x, &mut out).launch_with(&device, count_fours::grid)?;
    assert_eq!(out.to_vec()?, [12, 12, 0]);

    let message = refusal(count_fours(shaped(&x, [6]), &mut out).run(&device));
    assert!(message.starts_with("kernel `count_fours` requires `n % N == 0`"), "{message}");
    assert!(refusal(count_fours(shaped(&x, [8]), &mut out).run(&device)).contains("`n / N`"));
    assert!(
        refusal(count_tuned(shaped(&x, [4]), &mut device.zeros(1)?).run(&device)).contains("n > 4")
    );
    assert!(refusal(library::count(&x, &mut out).run(&device)).contains("which is 6"));
    Ok(())
}

#[test]
fn a_name_costs_what_dim_does() {
    mod named {
        #[tile_kernel::tile_kernel]
        pub fn last(#[shape(_, n)] x: &mut tile_kernel::Tensor<f32, 2>) {
            x[[0, n - 1]] = 1.0;
        }
    }
    mod plain {
        #[tile_kernel::tile_kernel]
        pub fn last(x: &mut tile_kernel::Tensor<f32, 2>) {
            x[[0, x.dim(1) - 1]] = 1.0;
        }
    }
    let code = |variants: &[tile_kernel::Variant]| -> Vec<_> {
        variants[0].cuda().lines().filter(|line| !line.starts_with("#line")).collect()
    };
    assert_eq!(code(named::last::VARIANTS), code(plain::last::VARIANTS));
}
