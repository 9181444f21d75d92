//! Outputs, with guard values wherever a kernel should not write.

use std::fmt::Display;

use tile_kernel::prelude::*;
use tile_kernel::{Buffer, Error, ViewMut};

/// What an element holds until it is written.
pub fn guard<T: Element>() -> T {
    (-91i8).cast()
}

/// Panics at the first element whose bits differ. Any NaN matches any other.
#[track_caller]
pub fn assert_same<T: Element>(what: impl Display, got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len(), "{what}: lengths");
    if let Some(i) = (0..got.len()).find(|&i| !is_same(got[i], expected[i])) {
        let end = got.len().min(i + 8);
        panic!("{what}, from element {i}: got {:?}, not {:?}", &got[i..end], &expected[i..end]);
    }
}

pub fn is_same<T: Element>(a: T, b: T) -> bool {
    let (wide_a, wide_b) = (a.cast::<f64>(), b.cast::<f64>());
    a == b && wide_a.to_bits() == wide_b.to_bits() || wide_a.is_nan() && wide_b.is_nan()
}

/// Stores a tile of any shape at the start of a row.
#[tile_fn]
pub fn put<T: Element>(table: &mut Tensor<T, 2>, row: usize, result: Tile<T>) {
    table.index_axis(0, row).tile([0], [result.len()]).store(result.reshape([result.len()]));
}

/// Stores a matrix at the start of a row, without a reshape to come between it and its layout.
#[tile_fn]
pub fn put_matrix<T: Element>(table: &mut Tensor<T, 2>, row: usize, result: Tile<T>) {
    let offsets = arange(result.dim(0)).insert_axis(1) * result.dim(1) + arange(result.dim(1));
    table.at((row, offsets)).store(result);
}

/// A row for each result of a kernel.
pub struct Table<T: Element> {
    buffer: Buffer<T>,
    shape: [usize; 2],
}

impl<T: Element> Table<T> {
    /// Rows that hold `width` elements and then some guards.
    pub fn new(device: &Device, rows: usize, width: usize) -> Result<Self, Error> {
        let shape = [rows, (width + 1).next_multiple_of(16)];
        Ok(Self { buffer: device.upload(&vec![guard(); rows * shape[1]])?, shape })
    }

    pub fn view(&mut self) -> Result<ViewMut<'_, T, 2>, Error> {
        self.buffer.view_mut(self.shape)
    }

    /// `label` goes into the messages of failures.
    pub fn read(self, label: impl Display) -> Result<Rows<T>, Error> {
        let values = self.buffer.to_vec()?;
        let rows: Vec<_> = values.chunks(self.shape[1]).map(<[T]>::to_vec).collect();
        Ok(Rows {
            label: format!("{label}, {}", T::NAME),
            rest: rows.into_iter(),
            misses: Vec::new(),
        })
    }
}

/// The rows of a [`Table`], to be checked in order. Leaving one unchecked fails the test.
pub struct Rows<T> {
    label: String,
    rest: std::vec::IntoIter<Vec<T>>,
    /// The first miss of each row, so that one run on a GPU shows them all.
    misses: Vec<String>,
}

impl<T: Element> Rows<T> {
    /// The first `len` elements of the next row. The rest of it must be untouched.
    #[track_caller]
    pub fn take(&mut self, name: &str, len: usize) -> Vec<T> {
        let mut row = self.rest.next().expect("the table has another row");
        let guards = row.split_off(len);
        let what = format_args!("the guards after `{name}` ({})", self.label);
        assert_same(what, &guards, &vec![guard(); guards.len()]);
        row
    }

    #[track_caller]
    pub fn expect(&mut self, name: &str, expected: impl IntoIterator<Item = T>) {
        let expected: Vec<T> = expected.into_iter().collect();
        let got = self.take(name, expected.len());
        assert_same(format_args!("`{name}` ({})", self.label), &got, &expected);
    }

    /// Each expected value comes with the error that it allows.
    #[track_caller]
    pub fn expect_near(&mut self, name: &str, expected: impl IntoIterator<Item = (f64, f64)>) {
        let expected: Vec<_> = expected.into_iter().collect();
        let got = self.take(name, expected.len());
        for (i, (got, (exact, allowed))) in got.into_iter().zip(expected).enumerate() {
            let is_near = exact.is_finite() && (got.cast::<f64>() - exact).abs() <= allowed;
            if !is_near && !is_same(got, exact.cast()) {
                return self.misses.push(format!(
                    "`{name}`, element {i}: got {got:?}, not {exact:?} ± {allowed:e}"
                ));
            }
        }
    }
}

impl<T> Drop for Rows<T> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert!(self.misses.is_empty(), "{}:\n{}", self.label, self.misses.join("\n"));
            assert_eq!(self.rest.len(), 0, "rows were not checked ({})", self.label);
        }
    }
}
