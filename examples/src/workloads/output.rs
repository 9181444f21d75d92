//! An output with guard values round it, and what it should hold.

use rayon::prelude::*;
use tile_kernel::ViewMut;
use tile_kernel::prelude::*;

use super::{Expected, Outcome};

/// Elements on each side of the output: enough to keep the alignment of a new allocation.
const GUARD_LEN: usize = 256;
const GUARD_VALUE: f32 = -1234.0;

/// What a solution writes.
pub trait Checked {
    /// Puts back what it held before any run.
    fn reset(&mut self) -> Outcome;

    /// Gives ‖out − reference‖ / ‖reference‖, or says what is wrong.
    fn check(&self) -> Outcome<f64>;
}

/// An output of `T` with `RANK` axes.
pub struct Output<'a, T: Element, const RANK: usize> {
    shape: [usize; RANK],
    expected: Expected<'a>,
    guarded: Buffer<T>,
    initial: Buffer<T>,
}

impl<'a, T: Element, const RANK: usize> Output<'a, T, RANK> {
    /// One that starts as NaN, or as the guard value if `T` has no NaN.
    pub fn new(device: &Device, shape: [usize; RANK], expected: Expected<'a>) -> Outcome<Self> {
        let has_nan = f32::NAN.cast::<T>().cast::<f32>().is_nan();
        let poison = if has_nan { f32::NAN } else { GUARD_VALUE }.cast::<T>();
        Self::starting_as(device, shape, expected, |_| poison)
    }

    /// One whose element `i` starts as `initial(i)`.
    pub fn starting_as(
        device: &Device,
        shape: [usize; RANK],
        expected: Expected<'a>,
        initial: impl Fn(usize) -> T + Sync,
    ) -> Outcome<Self> {
        let inside = GUARD_LEN..GUARD_LEN + shape.iter().product::<usize>();
        let guard = GUARD_VALUE.cast::<T>();
        let all = (0..inside.end + GUARD_LEN).into_par_iter();
        let values: Vec<T> =
            all.map(|i| if inside.contains(&i) { initial(i - GUARD_LEN) } else { guard }).collect();
        let (initial, guarded) = (device.upload(&values)?, device.zeros(values.len())?);
        Ok(Self { shape, expected, guarded, initial })
    }

    /// What lies between the guards.
    pub fn view(&mut self) -> Outcome<ViewMut<'_, T, RANK>> {
        let inside = GUARD_LEN..self.guarded.len() - GUARD_LEN;
        Ok(self.guarded.slice_mut(inside)?.reshape(self.shape)?)
    }
}

impl<T: Element, const RANK: usize> Checked for Output<'_, T, RANK> {
    fn reset(&mut self) -> Outcome {
        Ok(self.initial.device().copy(&self.initial, &mut self.guarded)?)
    }

    fn check(&self) -> Outcome<f64> {
        let guarded = self.guarded.to_vec()?;
        let (before, rest) = guarded.split_at(GUARD_LEN);
        let (out, after) = rest.split_at(rest.len() - GUARD_LEN);
        if before.iter().chain(after).any(|&value| value != GUARD_VALUE.cast()) {
            return Err("a value beside the output was overwritten".into());
        }
        self.expected.compare(out)
    }
}

/// Gives the greater error.
impl<A: Checked, B: Checked> Checked for (A, B) {
    fn reset(&mut self) -> Outcome {
        self.0.reset()?;
        self.1.reset()
    }

    fn check(&self) -> Outcome<f64> {
        let first = self.0.check()?;
        Ok(first.max(self.1.check().map_err(|error| format!("in the second output, {error}"))?))
    }
}
