//! Arrays that are the same on the host and on a device, and their comparison.

#![allow(dead_code, reason = "each feature's tests use a part")]

use std::fmt::Debug;

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, ModelFloat, View, ViewMut};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Elements on each side of an array, which nothing may change or use. It keeps any alignment.
const GUARD: usize = 64;

pub struct Dice(pub u64);

impl Dice {
    pub fn bits(&mut self) -> u32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 32) as u32
    }

    /// Of mean 0 and deviation 1.
    pub fn value(&mut self) -> f64 {
        (f64::from(self.bits()) + f64::from(self.bits()) - 2_f64.powi(32)) / 2_f64.powi(32)
            * 6_f64.sqrt()
    }
}

/// Calls `f` with each index of a shape, in row-major order.
pub fn indices<const R: usize>(shape: [usize; R]) -> impl Iterator<Item = [usize; R]> {
    (0..shape.iter().product()).map(move |mut at: usize| {
        let mut index = [0; R];
        for axis in (0..R).rev() {
            (index[axis], at) = (at % shape[axis], at / shape[axis]);
        }
        index
    })
}

pub struct Array<T: Element, const R: usize> {
    pub shape: [usize; R],
    /// What was uploaded, rounded to `T`, in row-major order.
    pub values: Vec<f64>,
    strides: [usize; R],
    buffer: Buffer<T>,
}

impl<T: Element, const R: usize> Array<T, R> {
    /// `order` lists the axes from the slowest in memory to the fastest.
    pub fn stored(
        device: &Device,
        shape: [usize; R],
        order: [usize; R],
        mut value: impl FnMut([usize; R]) -> f64,
    ) -> Result<Self> {
        let (mut strides, mut len) = ([0; R], 1);
        for &axis in order.iter().rev() {
            (strides[axis], len) = (len, len * shape[axis]);
        }
        let (mut memory, mut values) = (vec![f64::NAN.cast::<T>(); len + 2 * GUARD], Vec::new());
        for index in indices(shape) {
            let rounded = value(index).cast::<T>();
            memory[GUARD + offset(index, strides)] = rounded;
            values.push(rounded.cast());
        }
        Ok(Self { shape, values, strides, buffer: device.upload(&memory)? })
    }

    pub fn new(
        device: &Device,
        shape: [usize; R],
        value: impl FnMut([usize; R]) -> f64,
    ) -> Result<Self> {
        Self::stored(device, shape, std::array::from_fn(|axis| axis), value)
    }

    pub fn random(
        device: &Device,
        shape: [usize; R],
        dice: &mut Dice,
        deviation: f64,
    ) -> Result<Self> {
        Self::new(device, shape, |_| dice.value() * deviation)
    }

    /// An output, full of NaN.
    pub fn blank(device: &Device, shape: [usize; R]) -> Result<Self> {
        Self::new(device, shape, |_| f64::NAN)
    }

    pub fn at(&self, index: [usize; R]) -> f64 {
        self.values[index.iter().zip(self.shape).fold(0, |at, (i, side)| at * side + i)]
    }

    pub fn view(&self) -> View<'_, T, R> {
        self.buffer.slice(GUARD..).and_then(|all| all.strided(self.shape, self.strides)).unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T, R> {
        self.buffer
            .slice_mut(GUARD..)
            .and_then(|all| all.strided(self.shape, self.strides))
            .unwrap()
    }

    /// What it holds now, in row-major order.
    pub fn read(&self) -> Result<Vec<f64>> {
        let memory: Vec<f64> = self.buffer.to_vec()?.into_iter().map(Element::cast).collect();
        let mut guards = memory[..GUARD].iter().chain(&memory[memory.len() - GUARD..]);
        assert!(guards.all(|x| x.is_nan()), "something was written beside an array");
        Ok(indices(self.shape).map(|index| memory[GUARD + offset(index, self.strides)]).collect())
    }

    /// Each element must be within `tolerance` of `expected`, relative to the sum of its own magnitude
    /// and the root mean square of its row's. One that is not finite must be the same.
    pub fn expect(&self, expected: &[f64], tolerance: f64, what: impl Debug) -> Result {
        self.expect_beside(expected, tolerance, 0.0, what)
    }

    /// The same, where sums that cancel have terms as large as `terms`.
    pub fn expect_beside(
        &self,
        expected: &[f64],
        tolerance: f64,
        terms: f64,
        what: impl Debug,
    ) -> Result {
        let (actual, width) = (self.read()?, self.shape[R - 1].max(1));
        assert_eq!(actual.len(), expected.len(), "{what:?}");
        let least = if size_of::<T>() == 2 && 1e-10.cast::<T>() == T::ZERO { 6e-8 } else { 1e-37 };
        for (row, (actual, expected)) in
            actual.chunks(width).zip(expected.chunks(width)).enumerate()
        {
            let squares = expected.iter().filter(|x| x.is_finite()).map(|x| x * x);
            let size = (squares.sum::<f64>() / width as f64).sqrt() + terms;
            for (col, (&a, &e)) in actual.iter().zip(expected).enumerate() {
                let rounded: f64 = e.cast::<T>().cast();
                let is_close = (a - e).abs() <= tolerance * (e.abs() + size) + least;
                assert!(
                    a == rounded || (a.is_nan() && e.is_nan()) || (e.is_finite() && is_close),
                    "{what:?} in {}: row {row}, column {col} of {:?} is {a}, not {e}",
                    std::any::type_name::<T>(),
                    self.shape
                );
            }
        }
        Ok(())
    }
}

fn offset<const R: usize>(index: [usize; R], strides: [usize; R]) -> usize {
    index.iter().zip(strides).map(|(i, stride)| i * stride).sum()
}

/// For a result that is rounded to `T` that many times. `fast_math` approximates `f32` to 10⁻⁵.
pub fn roundings<T: ModelFloat>(count: f64) -> f64 {
    (count * T::EPSILON.cast::<f64>() / 2.0).max(count * 1.5e-5)
}

pub fn is_emulator(device: &Device) -> bool {
    device.name() == "emulator"
}

/// The cases, each with a device that takes another of the tuner's candidates. The emulator, which
/// compiles slowly, gets only the first `emulated`. A GPU gets each again in the portable lowering.
pub fn cases<C: Clone>(
    device: &Device,
    emulated: usize,
    all: impl IntoIterator<Item = C>,
) -> Vec<(Device, C)> {
    let all = all.into_iter().take(if is_emulator(device) { emulated } else { usize::MAX });
    let mut cases = Vec::new();
    for (number, case) in all.enumerate() {
        cases.push((device.with_candidate(number % 4), case.clone()));
        if device.is_gpu() && !is_emulator(device) && number % 3 == 0 {
            cases.push((
                device.with_candidate(0).with_lowerings(tile_kernel::Lowerings::Portable),
                case,
            ));
        }
    }
    cases
}

/// Checks the cases on several threads, since a GPU's time goes on compiling them.
pub fn check_all<C: Sync>(
    cases: Vec<(Device, C)>,
    check: impl Fn(&Device, &C) -> Result + Sync,
) -> Result {
    if !cases.iter().any(|(device, _)| device.stream().is_some()) {
        return cases.iter().try_for_each(|(device, case)| check(device, case));
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            cases.iter().map(|(device, case)| scope.spawn(|| check(device, case))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the case passes"))
    })
}

/// Calls a generic function with `bf16`, `f16` or `f32`, by a number.
macro_rules! with_type {
    ($number:expr, $function:ident($($argument:expr),*)) => {
        match $number % 3 {
            0 => $function::<tile_kernel::bf16>($($argument),*),
            1 => $function::<tile_kernel::f16>($($argument),*),
            _ => $function::<f32>($($argument),*),
        }
    };
}
pub(crate) use with_type;

#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T>, phrase: &str) {
    let error = outcome.expect_err(phrase);
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(error.to_string().contains(phrase), "{error}");
}

#[track_caller]
pub fn assert_faults(device: &Device, outcome: Result, phrase: &str) {
    let error = outcome.and_then(|()| device.synchronize()).expect_err(phrase);
    assert!(error.to_string().contains(phrase), "{error}");
}
