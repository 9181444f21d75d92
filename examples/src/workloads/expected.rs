//! A reference result in `f64`, and the comparison of an output with it.

use std::sync::OnceLock;

use rayon::prelude::*;
use tile_kernel::prelude::*;

use super::{Outcome, random_bits};

/// How many times the tolerance one element may be off. An element near zero may be a sum of large
/// terms, so this is relative to its own size or its row's, plus that of the whole output.
const ELEMENT_SLACK: f64 = 4.0;

type FillRow<'a> = dyn Fn(usize, &mut [f64]) + Sync + 'a;

/// What an output should hold.
pub struct Expected<'a> {
    width: usize,
    fill_row: Box<FillRow<'a>>,
    tolerance: Option<f64>,
    sample_size: usize,
    sample: OnceLock<Vec<(usize, Vec<f64>)>>,
}

impl<'a> Expected<'a> {
    /// Element `i` is `element(i)`.
    pub fn each(element: impl Fn(usize) -> f64 + Sync + 'a) -> Self {
        Self::rows(1, move |i, row| row[0] = element(i))
    }

    /// `fill_row` writes each row of `width` elements over zeros.
    pub fn rows(width: usize, fill_row: impl Fn(usize, &mut [f64]) + Sync + 'a) -> Self {
        let (fill_row, sample) = (Box::new(fill_row), OnceLock::new());
        Self { width: width.max(1), fill_row, tolerance: None, sample_size: usize::MAX, sample }
    }

    /// Replaces the output type's usual limit on the relative error.
    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Wants every element equal to the reference, which may be infinite.
    pub fn exactly(self) -> Self {
        self.within(0.0)
    }

    /// Compares at most `rows` rows: the first, the last and random ones. The rest must be finite.
    pub fn sampled(self, rows: usize) -> Self {
        Self { sample_size: rows, ..self }
    }

    /// Gives ‖out − reference‖ / ‖reference‖, if that is tolerable and no element stands out.
    pub fn compare<T: Element>(&self, out: &[T]) -> Outcome<f64> {
        if self.tolerance == Some(0.0) {
            return self.compare_exactly(out).map(|()| 0.0);
        }
        if let Some(at) = out.par_iter().position_first(|value| !value.cast::<f64>().is_finite()) {
            return Err(format!("element {at} is {}", out[at]).into());
        }
        let tolerance = self.tolerance.unwrap_or(match T::NAME {
            "f16" => 1e-3,
            "bf16" => 5e-3,
            _ => 1e-5,
        });
        let slack = ELEMENT_SLACK * tolerance;
        let compare_row = |row: usize, wanted: &[f64]| {
            let squares: f64 = wanted.iter().map(|want| want * want).sum();
            let row_size = (squares / self.width as f64).sqrt();
            let each = (row * self.width..).zip(wanted).map(|(at, &want)| {
                Deviation::of(at, out[at].cast(), want, slack * want.abs().max(row_size))
            });
            each.fold(Deviation::default(), Deviation::merge)
        };
        let rows = out.len() / self.width;
        let total = if rows > self.sample_size {
            let each = self.sample(rows).par_iter().map(|(row, wanted)| compare_row(*row, wanted));
            each.reduce(Deviation::default, Deviation::merge)
        } else {
            let fill_and_compare = |wanted: &mut Vec<f64>, row| {
                wanted.fill(0.0);
                (self.fill_row)(row, wanted);
                compare_row(row, wanted)
            };
            let each =
                (0..rows).into_par_iter().map_init(|| vec![0.0; self.width], fill_and_compare);
            each.reduce(Deviation::default, Deviation::merge)
        };

        let error = if total.errors == 0.0 { 0.0 } else { (total.errors / total.sizes).sqrt() };
        let (excess, at, want) = total.worst;
        if error <= tolerance && excess <= slack * (total.sizes / total.count.max(1.0)).sqrt() {
            return Ok(error);
        }
        let worst = format!("element {at} is {}, not {want}", out[at]);
        Err(format!("relative error {error:.2e} against a limit of {tolerance:.0e}; {worst}")
            .into())
    }

    fn compare_exactly<T: Element>(&self, out: &[T]) -> Outcome {
        out.par_chunks(self.width).enumerate().try_for_each(|(row, got)| {
            let mut wanted = vec![0.0; self.width];
            (self.fill_row)(row, &mut wanted);
            let got: Vec<f64> = got.iter().map(|value| value.cast()).collect();
            if got == wanted {
                Ok(())
            } else {
                Err(format!("row {row} is {got:?}, not {wanted:?}").into())
            }
        })
    }

    fn sample(&self, rows: usize) -> &[(usize, Vec<f64>)] {
        let pick = |i| {
            let row = [0, rows - 1].get(i).copied().unwrap_or(random_bits(0, i) as usize % rows);
            let mut wanted = vec![0.0; self.width];
            (self.fill_row)(row, &mut wanted);
            (row, wanted)
        };
        self.sample.get_or_init(|| (0..self.sample_size).into_par_iter().map(pick).collect())
    }
}

#[derive(Default)]
struct Deviation {
    count: f64,
    /// Sums of squares.
    errors: f64,
    sizes: f64,
    /// The greatest excess of an error over what its element and row allow, where it is, and the
    /// value wanted there.
    worst: (f64, usize, f64),
}

impl Deviation {
    fn of(at: usize, got: f64, want: f64, allowed: f64) -> Self {
        let error = (got - want).abs();
        let worst = (error - allowed, at, want);
        Self { count: 1.0, errors: error * error, sizes: want * want, worst }
    }

    fn merge(self, other: Self) -> Self {
        let keeps_own = other.count == 0.0 || (self.count > 0.0 && self.worst.0 >= other.worst.0);
        Self {
            count: self.count + other.count,
            errors: self.errors + other.errors,
            sizes: self.sizes + other.sizes,
            worst: if keeps_own { self.worst } else { other.worst },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_row_may_err_in_proportion() {
        let size = |row| if row == 0 { 1.0 } else { 0.01 };
        let expected = Expected::rows(2, |row, wanted| wanted[0] = size(row)).within(1e-2);
        let mut out: Vec<f64> = (0..10_000).flat_map(|row| [size(row), 0.0]).collect();
        out[1] = 0.005;
        assert!(expected.compare(&out).is_ok());
        out.swap(1, 3);
        assert!(expected.compare(&out).is_err());
    }

    #[test]
    fn an_exact_result_may_be_infinite_but_not_off() {
        let expected = Expected::each(|i| [1.0, f64::INFINITY][i]).exactly();
        assert!(expected.compare(&[1.0, f32::INFINITY]).is_ok());
        assert!(expected.compare(&[1.0, f32::MAX]).is_err());
        assert!(expected.compare(&[1.0 + f32::EPSILON, f32::INFINITY]).is_err());
    }

    #[test]
    fn refuses_a_drift_an_outlier_and_nan() {
        let ones = Expected::each(|_| 1.0).within(1e-2);
        let with = |value: f32| [vec![1.0; 9999], vec![value]].concat();
        assert_eq!(ones.compare(&with(1.0)).unwrap(), 0.0);
        assert!((ones.compare(&[1.005f32; 10]).unwrap() - 0.005).abs() < 1e-6);
        assert!(ones.compare(&[1.02f32; 10]).is_err());
        assert!(ones.compare(&with(1.5)).unwrap_err().to_string().contains("9999 is 1.5, not 1"));
        assert!(Expected::each(|_| f64::NAN).compare(&[1.0f32]).is_err());

        let sampled = ones.sampled(4);
        assert!(sampled.compare(&with(1.5)).is_err());
        assert!(sampled.compare(&[with(f32::NAN), with(1.0)].concat()).is_err());
    }
}
