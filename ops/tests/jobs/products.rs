use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    element: usize,
    sizes: [usize; 3],
    /// Whether each of `a`, `b` and `out` is stored by columns.
    transposed: [bool; 3],
    has_bias: bool,
    activation: Activation,
    accumulate: bool,
}

fn case(element: usize, sizes: [usize; 3]) -> Case {
    let (transposed, activation) = ([false, true, false], Activation::Identity);
    Case { element, sizes, transposed, has_bias: false, activation, accumulate: false }
}

fn matrix<T: Element>(
    device: &Device,
    shape: [usize; 2],
    by_columns: bool,
    deviation: f64,
    dice: &mut Dice,
) -> Result<Array<T, 2>> {
    Array::stored(device, shape, if by_columns { [1, 0] } else { [0, 1] }, |_| {
        dice.value() * deviation
    })
}

pub fn product(a: &[f64], b: &[f64], [m, n, k]: [usize; 3]) -> Vec<f64> {
    let mut sums = vec![0.0; m * n];
    for (row, sums) in sums.chunks_mut(n.max(1)).enumerate() {
        for (a, b) in a[row * k..][..k].iter().zip(b.chunks(n)) {
            sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
        }
    }
    sums
}

fn activate(x: f64, activation: Activation) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => Num::maximum(x, 0.0),
        Activation::Gelu => x / 2.0 * (1.0 + Float::erf(x / 2_f64.sqrt())),
        Activation::GeluTanh => {
            x / 2.0
                * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Silu => x / (1.0 + (-x).exp()),
    }
}

type Multiply<T, O> = fn(
    &Device,
    tile_kernel::View<T, 2>,
    tile_kernel::View<T, 2>,
    tile_kernel::ViewMut<O, 2>,
    MatmulOptions<O>,
) -> Result;

fn check_with<T: ModelFloat, O: ModelFloat>(
    device: &Device,
    case: &Case,
    multiply: Multiply<T, O>,
) -> Result {
    let (Case { sizes: [m, n, k], transposed, activation, accumulate, .. }, mut dice) =
        (*case, Dice(2));
    let a = matrix::<T>(device, [m, k], transposed[0], 1.0, &mut dice)?;
    let b = matrix::<T>(device, [k, n], transposed[1], (k as f64).powf(-0.5), &mut dice)?;
    let mut out = matrix::<O>(
        device,
        [m, n],
        transposed[2],
        if accumulate { 1.0 } else { f64::NAN },
        &mut dice,
    )?;
    let bias = Array::<O, 1>::random(device, [n], &mut dice, f64::from(case.has_bias))?;
    let finish = |(at, sum): (usize, f64)| {
        activate(sum + bias.values[at % n], activation)
            + if accumulate { out.values[at] } else { 0.0 }
    };
    let expected: Vec<_> =
        product(&a.values, &b.values, case.sizes).into_iter().enumerate().map(finish).collect();
    let options =
        MatmulOptions { bias: case.has_bias.then(|| bias.view()), activation, accumulate };
    multiply(device, a.view(), b.view(), out.view_mut(), options)?;
    out.expect_beside(&expected, roundings::<O>(1.5), 0.3, case)
}

fn check<T: ModelFloat>(device: &Device, case: &Case) -> Result {
    check_with::<T, T>(device, case, |device, a, b, out, options| {
        matmul(device, a, b, out, options)
    })
}

fn check_f32<T: ModelFloat>(device: &Device, case: &Case) -> Result {
    check_with::<T, f32>(device, case, matmul_into_f32)
}

fn check_swiglu<T: ModelFloat>(device: &Device, case: &Case) -> Result {
    let (Case { sizes: [m, n, k], transposed, .. }, mut dice) = (*case, Dice(3));
    let a = matrix::<T>(device, [m, k], transposed[0], 1.0, &mut dice)?;
    let [gate, up] = [(); 2].map(|()| {
        matrix::<T>(device, [k, n], transposed[1], (k as f64).powf(-0.5), &mut dice).unwrap()
    });
    let mut out = Array::blank(device, [m, n])?;
    matmul_swiglu(device, a.view(), gate.view(), up.view(), out.view_mut())?;
    let [gates, ups] = [gate, up].map(|w| product(&a.values, &w.values, case.sizes));
    let expected: Vec<_> =
        gates.iter().zip(ups).map(|(&g, u)| activate(g, Activation::Silu) * u).collect();
    out.expect_beside(&expected, roundings::<T>(1.5), 0.3, case)
}

/// Both products of the norm of `m` rows whose elements are of about that `size`.
fn check_normalised<T: ModelFloat>(
    device: &Device,
    (m, size, epsilon): (usize, f64, f32),
) -> Result {
    let ([n, k], mut dice) = ([5, 1100], Dice(5));
    let (x, w) = (
        matrix::<T>(device, [m, k], false, size, &mut dice)?,
        matrix::<T>(device, [k, n], true, 0.03, &mut dice)?,
    );
    let weight = Array::<T, 1>::random(device, [k], &mut dice, 1.0)?;
    let normalise = |row: &[f64]| {
        let root = (row.iter().map(|x| x * x).sum::<f64>() / k as f64 + f64::from(epsilon)).sqrt();
        row.iter().zip(&weight.values).map(|(x, weight)| x / root * weight).collect::<Vec<_>>()
    };
    let sums =
        product(&x.values.chunks(k).flat_map(normalise).collect::<Vec<_>>(), &w.values, [m, n, k]);
    let (input, mut out) =
        (Input::rms_norm(x.view(), weight.view(), epsilon)?, Array::blank(device, [m, n])?);
    matmul(device, input, w.view(), out.view_mut(), Default::default())?;
    out.expect_beside(&sums, roundings::<T>(3.0), 1.0, size)?;
    matmul_swiglu(device, input, w.view(), w.view(), out.view_mut())?;
    let gated: Vec<_> = sums.iter().map(|&sum| activate(sum, Activation::Silu) * sum).collect();
    out.expect_beside(&gated, roundings::<T>(6.0), 1.0, size)
}

fn check_fp8<T: ModelFloat>(device: &Device, [m, n, k]: [usize; 3]) -> Result {
    let (mut dice, blocks) = (Dice(4), k.div_ceil(128));
    // Rows of very different sizes, and one of zeros.
    let size = |row: usize| if row == 1 { 0.0 } else { 4_f64.powi(row as i32 % 7 - 4) };
    let x = Array::<T, 2>::new(device, [m, k], |[row, _]| dice.value() * size(row))?;
    let (mut codes, mut scales) =
        (Array::blank(device, [m, k])?, Array::blank(device, [m, blocks])?);
    quantise_fp8(device, x.view(), codes.view_mut(), scales.view_mut())?;
    let (read, factors) = (codes.read()?, scales.read()?);
    let stood_for: Vec<_> =
        indices([m, k]).map(|[i, j]| read[i * k + j] * factors[i * blocks + j / 128]).collect();
    for (at, (x, y)) in x.values.iter().zip(&stood_for).enumerate() {
        assert!((x - y).abs() <= x.abs() / 16.0 + size(at / k) * 1e-5, "{x} became {y}");
    }

    let w = Array::<f8e4m3, 2>::random(device, [n, k], &mut dice, 1.0)?;
    let w_scales = Array::<f32, 2>::random(device, [n.div_ceil(128), blocks], &mut dice, 0.1)?;
    let weights: Vec<_> =
        indices([k, n]).map(|[j, i]| w.at([i, j]) * w_scales.at([i / 128, j / 128])).collect();
    let mut out = Array::<T, 2>::blank(device, [m, n])?;
    matmul_fp8(device, (codes.view(), scales.view()), (w.view(), w_scales.view()), out.view_mut())?;
    // Tensor cores sum each block in 14 bits.
    out.expect(&product(&stood_for, &weights, [m, n, k]), roundings::<T>(1.0) + 2e-3, [m, n, k])
}

tile_kernel_tests::on_every_device! {
    fn any_shape_storage_and_epilogue(device: &Device) -> Result {
        let with = |activation, case| Case { has_bias: true, activation, ..case };
        let mut all = vec![
            Case { accumulate: true, ..with(Activation::GeluTanh, case(0, [130, 136, 72])) },
            with(Activation::Relu, case(1, [1, 37, 1100])),
            with(Activation::Silu, case(0, [3, 40, 2100])),
            with(Activation::Gelu, case(1, [16, 200, 264])),
            with(Activation::GeluTanh, case(2, [70, 33, 45])),
            Case { accumulate: true, ..case(0, [1, 9, 4200]) },
            Case { accumulate: true, ..case(2, [1, 9, 77]) },
            Case { transposed: [false; 3], ..case(0, [1, 72, 88]) },
            case(0, [30, 72, 520]),
            case(1, [64, 136, 136]),
            with(Activation::Gelu, case(2, [9, 9, 2050])),
            with(Activation::Silu, case(0, [5, 7, 0])),
            case(0, [0, 8, 8]),
            case(0, [8, 0, 8]),
        ];
        let stored = |bits: usize| Case { transposed: [1, 2, 4].map(|bit| bits & bit != 0), ..case(bits % 2, [136, 264, 72]) };
        all.extend((0..8).map(stored));
        check_all(cases(device, 3, all), |device, case| with_type!(case.element, check(device, case)))
    }

    fn accumulation_into_f32(device: &Device) -> Result {
        let gradient = |element, sizes| Case { transposed: [true, false, false], accumulate: true, ..case(element, sizes) };
        let all = [gradient(0, [136, 72, 200]), gradient(1, [24, 16, 3000]), gradient(0, [136, 264, 72]), case(2, [1, 3, 5])];
        check_all(cases(device, 1, all), |device, case| with_type!(case.element, check_f32(device, case)))
    }

    fn swiglu_in_one_launch(device: &Device) -> Result {
        let sizes = [[130, 72, 72], [1, 7, 1030], [9, 70, 35], [20, 80, 136], [70, 136, 64], [1, 5, 9], [3, 3, 0]];
        let all = sizes.into_iter().enumerate().map(|(element, sizes)| case(element, sizes));
        check_all(cases(device, 2, all), |device, case| with_type!(case.element, check_swiglu(device, case)))
    }

    fn a_norm_comes_first(device: &Device) -> Result {
        let all = [(0, (1, 1.0, 1e-5)), (0, (1, 1e37, 1e-5)), (0, (1, 1e-30, 0.0)), (1, (1, 1e4, 0.0)), (2, (1, 1e-8, 1e-15)), (0, (3, 1.0, 1e-5))];
        check_all(cases(device, 2, all), |device, &(element, case)| with_type!(element, check_normalised(device, case)))
    }

    fn scaled_fp8(device: &Device) -> Result {
        if device.arch().is_some_and(|arch| arch < 89) {
            tile_kernel_tests::devices::skip("fp8 needs sm_89");
            return Ok(());
        }
        let all = [[70, 136, 272], [5, 40, 130], [130, 300, 128], [3, 3, 0]].into_iter().enumerate();
        check_all(cases(device, 1, all), |device, &(element, sizes)| with_type!(element, check_fp8(device, sizes)))
    }

    fn extremes_go_where_ieee_takes_them(device: &Device) -> Result {
        let special = [f64::NAN, f64::INFINITY, 3e38, -3e38, 1e-30, 0.0];
        let a = Array::<bf16, 2>::new(device, [special.len(), 8], |[i, j]| if j == 0 { special[i] } else { 0.0 })?;
        let b = Array::<bf16, 2>::new(device, [8, 8], |[_, j]| [1.0, -0.5, 0.0, 1e-3][j % 4])?;
        let sums = product(&a.values, &b.values, [special.len(), 8, 8]);
        let all = [Activation::Relu, Activation::GeluTanh, Activation::Gelu, Activation::Silu];
        check_all(cases(device, 1, all), |device, &activation| {
            let mut out = Array::blank(device, [special.len(), 8])?;
            matmul(device, a.view(), b.view(), out.view_mut(), MatmulOptions { activation, ..Default::default() })?;
            let expected: Vec<_> = sums.iter().map(|&sum| activate(sum, activation)).collect();
            out.expect(&expected, roundings::<bf16>(1.5), activation)
        })
    }
}

#[test]
fn bad_arguments_are_refused() -> Result {
    let device = Device::cpu();
    let (a, mut out) = (Array::<f32, 2>::blank(&device, [2, 3])?, Array::blank(&device, [2, 2])?);
    let (a, plain) = (a.view(), MatmulOptions::default());
    assert_refused(
        matmul(&device, a, a, out.view_mut(), plain),
        "pass weights of [n, k] as `w.t()`",
    );
    assert_refused(matmul(&device, a.t(), a, out.view_mut(), plain), "[3, 3] for `out`");
    let biased = MatmulOptions { bias: Some(a.index_axis(0, 0)?), ..plain };
    assert_refused(matmul_into_f32(&device, a, a.t(), out.view_mut(), biased), "[2] for `bias`");
    assert_refused(matmul_swiglu(&device, a, a.t(), a, out.view_mut()), "[3, 2] for `up`");
    let codes = Array::blank(&device, [2, 3])?;
    assert_refused(
        matmul_fp8(&device, (codes.view(), a), (codes.view(), a), out.view_mut()),
        "[2, 1] for `x_scales`",
    );
    Ok(())
}
