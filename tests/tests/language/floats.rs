//! Operations on floats, against `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2};

use tile_kernel::prelude::*;
use tile_kernel::{Error, View, ViewMut};
use tile_kernel_tests::on_every_device;

use crate::operations::{BLOCK, FORMS, inputs, operations};
use crate::samples::{self, noise};
use crate::table::{Table, put};

/// The inputs, widened.
#[derive(Clone, Copy)]
struct Wide {
    a: f64,
    b: f64,
    c: f64,
    /// Whether their type computes in `f32`.
    is_narrow: bool,
}

type Reference = fn(Wide) -> f64;

/// The error that an expression, given by its text, may have at a true value.
type Tolerance<'a> = &'a dyn Fn(&str, f64) -> f64;

/// The extreme that `prefer` picks, by the order of the bits, in which −0.0 is below 0.0.
fn extreme(x: Wide, prefer: fn(std::cmp::Ordering) -> bool) -> f64 {
    if x.b.is_nan() || !x.a.is_nan() && prefer(x.a.total_cmp(&x.b)) { x.a } else { x.b }
}

operations! {
    #[tile_kernel(T = [f16, bf16, f32, f64])]
    fn exact_operations<T: Float>(a, b, c);
    const EXACT: Reference;

    a + b => |x| x.a + x.b,
    a - b => |x| x.a - x.b,
    a * b => |x| x.a * x.b,
    a / b => |x| x.a / x.b,
    a % b => |x| x.a % x.b,
    -a => |x| -x.a,
    (a == b).cast::<T>() => |x| (x.a == x.b).into(),
    (a != b).cast::<T>() => |x| (x.a != x.b).into(),
    (a < b).cast::<T>() => |x| (x.a < x.b).into(),
    (a <= b).cast::<T>() => |x| (x.a <= x.b).into(),
    (a > b).cast::<T>() => |x| (x.a > x.b).into(),
    (!(a >= b)).cast::<T>() => |x| (x.a < x.b || x.a.is_nan() || x.b.is_nan()).into(),
    (a < b).select(c, a) => |x| if x.a < x.b { x.c } else { x.a },
    a.min(b) => |x| extreme(x, |order| order.is_lt()),
    a.max(b) => |x| extreme(x, |order| order.is_gt()),
    a.minimum(b) => |x| if x.a.is_nan() || x.b.is_nan() { f64::NAN } else { extreme(x, |order| order.is_lt()) },
    a.maximum(b) => |x| if x.a.is_nan() || x.b.is_nan() { f64::NAN } else { extreme(x, |order| order.is_gt()) },
    a.clamp(b, c) => |x| if x.a < x.b { x.b } else if x.a > x.c { x.c } else { x.a },
    a.abs() => |x| x.a.abs(),
    a.signum() => |x| x.a.signum(),
    a.div_euclid(b) => |x| {
        let quotient = if x.is_narrow { f64::from((x.a / x.b) as f32) } else { x.a / x.b }.trunc();
        if x.a % x.b < 0.0 { quotient - x.b.signum() } else { quotient }
    },
    a.rem_euclid(b) => |x| x.a.rem_euclid(x.b),
    a.mul_add(b, c) => fused,
    a.recip() => |x| 1.0 / x.a,
    a.sqrt() => |x| x.a.sqrt(),
    a.floor() => |x| x.a.floor(),
    a.ceil() => |x| x.a.ceil(),
    a.round() => |x| x.a.round(),
    a.round_ties_even() => |x| x.a.round_ties_even(),
    a.trunc() => |x| x.a.trunc(),
    a.fract() => |x| x.a.fract(),
    a.copysign(b) => |x| x.a.copysign(x.b),
    a.is_nan().cast::<T>() => |x| x.a.is_nan().into(),
    a.is_infinite().cast::<T>() => |x| x.a.is_infinite().into(),
    a.is_finite().cast::<T>() => |x| x.a.is_finite().into(),
    a.is_sign_negative().cast::<T>() => |x| x.a.is_sign_negative().into(),
    // An optimiser may drop some of these, but not all.
    a + 0.0 => |x| x.a + 0.0,
    a - 0.0 => |x| x.a,
    0.0 - a => |x| 0.0 - x.a,
    a * 0.0 => |x| x.a * 0.0,
    a * 1.0 => |x| x.a,
    a / 4.0 => |x| x.a / 4.0,
    a / 3.0 => |x| x.a / 3.0,
    a - a => |x| if x.a.is_finite() { 0.0 } else { f64::NAN },
    (a == a).cast::<T>() => |x| (!x.a.is_nan()).into(),
    a.max(0.0) => |x| if x.a > 0.0 { x.a } else { 0.0 },
    a.min(T::INFINITY) => |x| if x.a.is_nan() { f64::INFINITY } else { x.a },
}

/// Rounding a fused `f64` result to `f32` would round twice.
fn fused(x: Wide) -> f64 {
    if !x.is_narrow {
        return x.a.mul_add(x.b, x.c);
    }
    (x.a as f32).mul_add(x.b as f32, x.c as f32).into()
}

operations! {
    #[tile_kernel(T = [f16, bf16, f32, f64])]
    fn functions<T: Float>(a, b, c);
    const FUNCTIONS: Reference;

    c.rsqrt() => |x| 1.0 / x.c.sqrt(),
    c.cbrt() => |x| x.c.cbrt(),
    a.hypot(b) => |x| x.a.hypot(x.b),
    a.powf(b) => |x| x.a.powf(x.b),
    c.powi(5) => |x| x.c.powf(5.0),
    c.powi(b.cast::<i32>().clamp(-1, 3)) => |x| x.c.powf((x.b as i32).clamp(-1, 3).into()),
    c.exp() => |x| x.c.exp(),
    c.exp2() => |x| x.c.exp2(),
    c.exp_m1() => |x| x.c.exp_m1(),
    c.ln() => |x| x.c.ln(),
    c.log2() => |x| x.c.log2(),
    c.log10() => |x| x.c.log10(),
    c.ln_1p() => |x| x.c.ln_1p(),
    c.sin() => |x| x.c.sin(),
    c.cos() => |x| x.c.cos(),
    c.tan() => |x| x.c.tan(),
    c.asin() => |x| x.c.asin(),
    c.acos() => |x| x.c.acos(),
    c.atan() => |x| x.c.atan(),
    a.atan2(b) => |x| x.a.atan2(x.b),
    c.sinh() => |x| x.c.sinh(),
    c.cosh() => |x| x.c.cosh(),
    c.tanh() => |x| x.c.tanh(),
    c.asinh() => |x| if x.c.abs() > 1e9 { acosh(x.c.abs()).copysign(x.c) } else { x.c.asinh() },
    c.acosh() => |x| acosh(x.c),
    c.atanh() => |x| x.c.abs().atanh().copysign(x.c),
    c.sigmoid() => |x| sigmoid(x.c),
    c.erf() => |x| erf(x.c),
}

fn acosh(x: f64) -> f64 {
    let above = x - 1.0;
    match x {
        ..1.0 => f64::NAN,
        1e9.. => x.ln() + LN_2,
        _ => (above + (above * (above + 2.0)).sqrt()).ln_1p(),
    }
}

fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    if x < 0.0 { small / (1.0 + small) } else { 1.0 / (1.0 + small) }
}

/// By its Taylor series near zero, and elsewhere by the continued fraction of `erfc`.
fn erf(x: f64) -> f64 {
    if x.abs() < 1.0 {
        let tail = |sum: f64, n: u32| 1.0 / f64::from(2 * n + 1) - x * x / f64::from(n + 1) * sum;
        return FRAC_2_SQRT_PI * (0..30).rev().fold(0.0, tail) * x;
    }
    let fraction = (1..300).rev().fold(x.abs(), |rest, n| x.abs() + f64::from(n) / 2.0 / rest);
    (1.0 - FRAC_2_SQRT_PI / 2.0 * (-x * x).exp() / fraction).copysign(x)
}

operations! {
    #[tile_kernel(T = [f32, bf16], fast_math)]
    fn approximations<T: Float>(a, b, c);
    const APPROXIMATIONS: Reference;

    c / 3.0 => |x| x.c / 3.0,
    a / b => |x| x.a / x.b,
    c.recip() => |x| x.c.recip(),
    c.sqrt() => |x| x.c.sqrt(),
    c.rsqrt() => |x| 1.0 / x.c.sqrt(),
    c.exp() => |x| x.c.exp(),
    c.exp2() => |x| x.c.exp2(),
    c.ln() => |x| x.c.ln(),
    c.log2() => |x| x.c.log2(),
    c.tanh() => |x| x.c.tanh(),
    c.sigmoid() => |x| sigmoid(x.c),
    c.erf() => |x| erf(x.c),
    // `fast_math` never assumes that values are finite.
    a * 0.0 => |x| x.a * 0.0,
    a.max(b) => |x| extreme(x, |order| order.is_gt()),
    a.is_nan().cast::<T>() => |x| x.a.is_nan().into(),
}

/// Runs a kernel on each pair of samples; the third input is a sample, or else spread over ±16.
/// With no tolerance, the bits must match.
fn check<T: Float>(
    device: &Device,
    list: &[(&str, Reference)],
    allowed: Option<Tolerance<'_>>,
    launch: impl FnOnce(View<'_, T, 2>, ViewMut<'_, T, 2>, (usize,)) -> Result<(), Error>,
) -> Result<(), Error> {
    let values = samples::floats::<T>();
    let [a, b, c] = inputs(&values, |i, _| match noise(i) % 2 {
        0 => values[noise(i) as usize / 2 % values.len()],
        _ => (noise(i) as i64 as f64 / 2f64.powi(59 + i as i32 % 7)).cast(),
    });
    let inputs = device.upload(&[&a[..], &b, &c].concat())?;
    let mut out = Table::new(device, 3 * list.len(), a.len())?;
    launch(inputs.view([3, a.len()])?, out.view()?, (a.len() / BLOCK,))?;

    let is_narrow = size_of::<T>() < 8;
    let wide = |i: usize| Wide { a: a[i].cast(), b: b[i].cast(), c: c[i].cast(), is_narrow };
    let inputs: Vec<Wide> = (0..a.len()).map(wide).collect();
    let mut rows = out.read("floats")?;
    for (form, len) in FORMS {
        for (text, reference) in list {
            let name = format!("{text} on {form}");
            let exact = inputs[..len].iter().map(|&x| reference(x));
            match allowed {
                None => rows.expect(&name, exact.map(Element::cast)),
                Some(allowed) => rows.expect_near(&name, exact.map(|x| (x, allowed(text, x)))),
            }
        }
    }
    Ok(())
}

fn check_exact<T: Float>(device: &Device) -> Result<(), Error>
where
    exact_operations: Supports<T>,
{
    check::<T>(device, EXACT, None, |x, out, grid| exact_operations(x, out).launch(device, grid))
}

fn check_functions<T: Float>(device: &Device) -> Result<(), Error>
where
    functions: Supports<T>,
{
    let relative = T::EPSILON.cast::<f64>() * if size_of::<T>() == 2 { 1.0 } else { 5.0 };
    let least: f64 = T::MIN_POSITIVE.cast();
    let allowed = |_: &str, exact: f64| (exact.abs() * relative).max(least);
    check::<T>(device, FUNCTIONS, Some(&allowed), |x, out, grid| {
        functions(x, out).launch(device, grid)
    })
}

fn check_approximations<T: Float>(device: &Device) -> Result<(), Error>
where
    approximations: Supports<T>,
{
    let allowed = |text: &str, exact: f64| {
        let relative =
            T::EPSILON.cast::<f64>().max(if text.contains("tanh") { 5e-4 } else { 1e-5 });
        exact.abs().max(T::MIN_POSITIVE.cast()) * relative
    };
    check::<T>(device, APPROXIMATIONS, Some(&allowed), |x, out, grid| {
        approximations(x, out).launch(device, grid)
    })
}

#[tile_kernel]
fn rounding(singles: &mut Tensor<f32, 2>, halves: &mut Tensor<bf16, 2>, x: f32, s: f32, n: i32) {
    let (xs, m) = (full([64], x), x * s);
    put(singles, 0, (m - xs * s).exp());
    put(singles, 1, full([1], (m - x * s).exp()));
    // `m` has been rounded, so a fused form gives what that rounding lost.
    put(singles, 2, xs.mul_add(s, -m));

    let step = full([64], n.cast::<bf16>() / 260.0 + 0.0078125);
    put(halves, 0, step * 1.5);
    put(halves, 1, full([64], n).cast::<bf16>());
    put(halves, 2, full([1], 1.5.cast::<bf16>() * 1.0078125).join(full([1], 259.cast::<bf16>())));
    // Each operation rounds, though `f32` would hold the sum.
    put(halves, 3, step + 256.0 - 256.0);
}

on_every_device! {
    fn arithmetic_is_exact(device: &Device) -> Result<(), Error> {
        check_exact::<f16>(device)?;
        check_exact::<bf16>(device)?;
        check_exact::<f32>(device)?;
        check_exact::<f64>(device)
    }

    fn functions_are_accurate(device: &Device) -> Result<(), Error> {
        check_functions::<f16>(device)?;
        check_functions::<bf16>(device)?;
        check_functions::<f32>(device)?;
        check_functions::<f64>(device)
    }

    fn fast_math_is_close(device: &Device) -> Result<(), Error> {
        check_approximations::<f32>(device)?;
        check_approximations::<bf16>(device)
    }

    fn each_operation_rounds_and_none_is_fused(device: &Device) -> Result<(), Error> {
        let (x, s) = (1_134_139_801_600.0f32, 0.180_336_88f32);
        let (mut singles, mut halves) = (Table::new(device, 3, 64)?, Table::new(device, 4, 64)?);
        rounding(singles.view()?, halves.view()?, x, s, 259).launch(device, (1,))?;

        let mut rows = singles.read("rounding")?;
        rows.expect("tiles", [1.0; 64]);
        rows.expect("scalars", [1.0]);
        rows.expect("mul_add", [(f64::from(x) * f64::from(s) - f64::from(x * s)) as f32; 64]);

        let mut rows = halves.read("rounding")?;
        let (product, cast) = (bf16::from_f32(1.515625), bf16::from_f32(260.0));
        rows.expect("1.5 * 1.0078125", [product; 64]);
        rows.expect("259", [cast; 64]);
        rows.expect("as constants", [product, cast]);
        rows.expect("x + 256 - 256", [bf16::from_f32(2.0); 64]);
        Ok(())
    }
}
