//! Matrices on the host, and their copies on a device with guard values all round.

use tile_kernel::prelude::*;
use tile_kernel::{Error, View, ViewMut};

const GUARD: f64 = 96.0;

#[derive(Clone, Debug)]
pub struct Matrix {
    pub shape: [usize; 2],
    values: Vec<f64>,
}

impl Matrix {
    pub fn from_fn(
        shape @ [rows, cols]: [usize; 2],
        element: impl Fn(usize, usize) -> f64,
    ) -> Self {
        Self { shape, values: (0..rows * cols).map(|at| element(at / cols, at % cols)).collect() }
    }

    pub fn full(shape: [usize; 2], value: f64) -> Self {
        Self::from_fn(shape, |_, _| value)
    }

    /// Integers from -3 to 3 with no short period, which every element type holds.
    pub fn random(shape: [usize; 2], seed: u64) -> Self {
        Self::from_fn(shape, |i, j| {
            let bits =
                (seed << 40 | (i as u64) << 20 | j as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            ((bits >> 33) % 7) as f64 - 3.0
        })
    }

    pub fn at(&self, i: usize, j: usize) -> f64 {
        self.values[i * self.shape[1] + j]
    }

    pub fn t(&self) -> Self {
        Self::from_fn([self.shape[1], self.shape[0]], |i, j| self.at(j, i))
    }

    pub fn map(&self, change: impl Fn(usize, usize, f64) -> f64) -> Self {
        Self::from_fn(self.shape, |i, j| change(i, j, self.at(i, j)))
    }

    pub fn times(&self, other: &Self) -> Self {
        let ([m, k], [_, n]) = (self.shape, other.shape);
        Self::from_fn([m, n], |i, j| (0..k).map(|p| self.at(i, p) * other.at(p, j)).sum())
    }

    pub fn on<T: Element>(&self, device: &Device, storage: Storage) -> Result<Stored<T>, Error> {
        let [rows, cols] = self.shape;
        let aligned = |len: usize| (len + 1).next_multiple_of(16);
        let (strides, start) = match storage {
            Storage::Rows => ([aligned(cols), 1], aligned(cols)),
            Storage::Columns => ([1, aligned(rows)], aligned(rows)),
            Storage::OddRows => ([(cols + 1) | 1, 1], (cols + 2) | 1),
            Storage::Scattered => ([3 * cols + 2, 3], 5),
        };
        let len = 2 * start + rows * strides[0] + cols * strides[1];
        let places = Places { shape: self.shape, strides, start, len };
        Ok(Stored { buffer: device.upload(&places.filled(self))?, places })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Storage {
    /// Rows that start on multiples of 16 elements.
    Rows,
    /// The same of columns.
    Columns,
    /// Rows an odd number of elements apart, from an odd start.
    OddRows,
    /// No stride of 1.
    Scattered,
}

#[derive(Clone, Copy)]
struct Places {
    shape: [usize; 2],
    strides: [usize; 2],
    start: usize,
    len: usize,
}

impl Places {
    fn filled<T: Element>(self, matrix: &Matrix) -> Vec<T> {
        let mut all = vec![GUARD.cast(); self.len];
        for (at, value) in matrix.values.iter().enumerate() {
            let (i, j) = (at / self.shape[1], at % self.shape[1]);
            all[self.start + i * self.strides[0] + j * self.strides[1]] = value.cast();
        }
        all
    }
}

pub struct Stored<T: Element> {
    buffer: Buffer<T>,
    places: Places,
}

impl<T: Element> Stored<T> {
    /// An output that holds guard values so far.
    pub fn blank(device: &Device, shape: [usize; 2], storage: Storage) -> Result<Self, Error> {
        Matrix::full(shape, GUARD).on(device, storage)
    }

    pub fn view(&self) -> View<'_, T, 2> {
        let Places { shape, strides, start, .. } = self.places;
        self.buffer.slice(start..).and_then(|view| view.strided(shape, strides)).unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T, 2> {
        let Places { shape, strides, start, .. } = self.places;
        self.buffer.slice_mut(start..).and_then(|view| view.strided(shape, strides)).unwrap()
    }

    /// Asserts that it holds `expected`, rounded to `T`, and that every guard is untouched.
    #[track_caller]
    pub fn assert_is(&self, expected: &Matrix, case: impl std::fmt::Debug) {
        let got = self.buffer.to_vec().unwrap_or_else(|error| panic!("{case:?}: {error}"));
        let wanted = self.places.filled::<T>(expected);
        if let Some(at) = (0..got.len()).find(|&at| got[at] != wanted[at]) {
            let (offset, strides) = (at as isize - self.places.start as isize, self.places.strides);
            let place = format!("offset {offset} with strides {strides:?}");
            panic!("{case:?}: {} at {place}, not {}", got[at], wanted[at]);
        }
    }
}
