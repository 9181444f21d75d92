//! Every kernel against `f64` on huge, tiny, constant, wholly masked, empty and NaN inputs.

mod attention;
mod element_wise;
mod products;
mod rows;

use std::fmt::Debug;

use tile_kernel::prelude::*;
use tile_kernel::{Error, View};
use tile_kernel_examples::workloads::random_bits;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Ordinary,
    /// Up to the type's greatest value, of either sign.
    Greatest,
    /// Too large to square.
    Huge,
    /// Round the least normal value.
    Tiny,
    /// Far from zero and close together.
    Offset,
    /// One value that sums do not hold exactly.
    Constant,
    Zero,
    /// All the type's least value.
    Masked,
    /// All −∞.
    Hidden,
    /// Ordinary, but for a few.
    WithInfinity,
    WithNan,
}

const KINDS: [Kind; 11] = {
    use Kind::*;
    [Ordinary, Greatest, Huge, Tiny, Offset, Constant, Zero, Masked, Hidden, WithInfinity, WithNan]
};

impl Kind {
    fn value<T: Float>(self, seed: u64, i: usize) -> T {
        let noise = random_bits(seed, i) as i32 as f64 / 2f64.powi(31);
        let (most, is_odd_one) = (T::MAX.cast::<f64>(), i % 1009 == 5);
        let value = match self {
            Self::WithInfinity if is_odd_one => f64::INFINITY,
            Self::WithNan if is_odd_one => f64::NAN,
            Self::Ordinary | Self::WithInfinity | Self::WithNan => noise * 4.0,
            Self::Greatest => most * (noise * 1.1).clamp(-1.0, 1.0),
            Self::Huge => most.powf(0.75) * noise,
            Self::Tiny => T::MIN_POSITIVE.cast::<f64>() * noise * 4.0,
            Self::Offset => 1000.0 + 8000.0 * T::EPSILON.cast::<f64>() * noise,
            Self::Constant => 0.1,
            Self::Zero => 0.0,
            Self::Masked => -most,
            Self::Hidden => f64::NEG_INFINITY,
        };
        value.cast()
    }

    fn on<T: Float>(self, device: &Device, len: usize, seed: u64) -> Result<Data<T>, Error> {
        Data::new(device, (0..len).map(|i| self.value(seed, i)).collect())
    }
}

/// An input, and its values.
struct Data<T: Element> {
    buffer: Buffer<T>,
    values: Vec<f64>,
}

impl<T: Element> Data<T> {
    fn new(device: &Device, values: Vec<T>) -> Result<Self, Error> {
        let buffer = device.upload(&values)?;
        Ok(Self { buffer, values: values.into_iter().map(Element::cast).collect() })
    }

    fn view<const RANK: usize>(&self, shape: [usize; RANK]) -> View<'_, T, RANK> {
        self.buffer.view(shape).unwrap()
    }

    fn row(&self, row: usize, width: usize) -> &[f64] {
        &self.values[row * width..][..width]
    }
}

/// An output that shows where it was not written.
fn blank<T: Element>(device: &Device, len: usize) -> Result<Buffer<T>, Error> {
    device.upload(&vec![77.cast(); len])
}

/// A true value, and the size of what it was computed from.
#[derive(Clone, Copy, Debug, Default)]
struct Wanted {
    value: f64,
    size: f64,
}

impl From<f64> for Wanted {
    fn from(value: f64) -> Self {
        Self { value, size: value.abs() }
    }
}

impl std::iter::Sum<f64> for Wanted {
    fn sum<I: Iterator<Item = f64>>(terms: I) -> Self {
        terms.fold(Self::default(), Self::plus)
    }
}

impl Wanted {
    fn plus(self, term: f64) -> Self {
        Self { value: self.value + term, size: self.size + term.abs() }
    }

    fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, size: self.size * factor.abs() }
    }

    /// NaN and the infinities must match, unless finite terms overflow a sum in `f32`. Even then, a
    /// finite result must be right.
    fn allows<T: Float>(self, got: T, tolerance: f64) -> bool {
        let (wide, least) = (got.cast::<f64>(), T::MIN_POSITIVE.cast::<f64>());
        let allowed = tolerance * self.size + least;
        let overflows = self.size.is_finite() && self.size > f32::MAX.into();
        let ends = [self.value, self.value - allowed, self.value + allowed];
        match wide.is_finite() {
            true => (wide - self.value).abs() <= allowed && self.value.is_finite(),
            false if wide.is_nan() => self.value.is_nan() || overflows,
            false => ends.iter().any(|end| end.cast::<T>() == got) || overflows,
        }
    }
}

/// Checks within the rounding of `T`, or within 10⁻⁵.
#[track_caller]
fn check<T: Float, W: Into<Wanted>>(out: &Buffer<T>, case: impl Debug, at: impl Fn(usize) -> W) {
    check_within(T::EPSILON.cast::<f64>().max(1e-5), out, case, at);
}

#[track_caller]
fn check_within<T: Float, W: Into<Wanted>>(
    tolerance: f64,
    out: &Buffer<T>,
    case: impl Debug,
    at: impl Fn(usize) -> W,
) {
    let out = out.to_vec().unwrap_or_else(|error| panic!("{case:?}: {error}"));
    for (i, got) in out.into_iter().enumerate() {
        let wanted = at(i).into();
        assert!(
            wanted.allows(got, tolerance),
            "{case:?} in {}: {got} at {i}, not {wanted:?}",
            T::NAME
        );
    }
}

/// The softmax of `scores`, and the logarithm of its divisor less the greatest score.
fn softmax_of(scores: &[f64]) -> (Vec<f64>, f64) {
    let peak = greatest(scores);
    let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
    (scores.iter().map(|score| (score - peak).exp() / total).collect(), total.ln())
}

fn greatest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

#[test]
fn the_comparison_refuses_what_is_wrong() {
    let allows = |wanted: f64, got: f32| Wanted::from(wanted).allows(got, 1e-5);
    assert!(allows(1.0, 1.000_001) && allows(f64::NAN, f32::NAN) && allows(1e39, f32::INFINITY));
    assert!(!allows(1.0, 1.001) && !allows(1.0, f32::NAN) && !allows(1e38, f32::INFINITY));
    assert!(!allows(f64::NAN, 0.0) && !allows(f64::INFINITY, f32::MAX) && !allows(1e39, 0.0));
}
