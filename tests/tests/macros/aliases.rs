//! Type aliases, of the module and of a function.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::library::types::{self, Wide};
use tile_kernel_tests::on_every_device;

use crate::outputs;

#[tile_type]
type Half = f16;
#[tile_type]
type I = i16;
#[tile_type]
type Sums = Tile<Wide>;
#[tile_type]
type Both<T> = (T, T);
#[tile_type]
type Matrix<'a, T> = &'a Tensor<T, 2>;
#[tile_type]
type Output<'a> = &'a mut [Wide];
#[tile_type]
type Grid<T> = Tensor<T, 2>;
#[tile_type]
type Words = [Wide];
#[tile_type]
type Halves = Grid<Half>;

#[tile_fn]
fn copy_corner<T: Float>(from: &Grid<T>, to: &mut Words) {
    let from: &Grid<T> = from.t();
    to[0] = from[[0, 1]].cast();
}

#[tile_kernel]
fn corner(x: &Halves, out: &mut Words, other: Option<&Halves>) {
    copy_corner(x, out);
    if let Some(other) = other {
        copy_corner(other.t(), &mut out[1..]);
    }
}

#[tile_const]
const FLOOR: I = I::MIN + 1;

#[tile_fn]
fn extremes<T: Num>(values: Sums) -> Both<T> {
    (values.reduce_min().cast(), values.reduce_max().cast())
}

#[tile_kernel(T = [Half, f32])]
fn summary<T: Float>(x: Matrix<'_, T>, out: Output, shift: Option<Wide>) {
    let row: Row = x.index_axis(0, 1);
    type Row<'a> = &'a [T];
    let sums: Sums = zeros::<Wide>([2]) + row.tile([0], [2]).load().cast::<Wide>();
    let (low, high) = extremes::<I>(sums + shift.unwrap_or(Wide::ZERO));
    (out[0], out[1]) = (low as Wide, (high - 1) as types::Wide);
    out[2] = if matches!(FLOOR - 1, I::MIN) { Half::EPSILON.cast() } else { 0.0 };
}

specialize!(wide_summary = summary(T = Wide));

#[test]
fn an_attribute_sees_through_aliases() {
    assert_eq!((summary::VARIANTS.len(), wide_summary::VARIANTS.len()), (2, 1));
    assert!(wide_summary::VARIANTS[0].to_string().contains("f32"));
}

on_every_device! {
    fn aliases_name_elements_tiles_and_arguments(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1.0, 2.0, 7.0, 4.0].map(Half::from_f32))?;
        let expected = [14.0, 16.0, 1.0 / 1024.0];
        assert_eq!(outputs!(device, 3, |out| summary(x.view([2, 2])?, out, Some(10.0))), expected);
        let x = x.view([2, 2])?;
        assert_eq!(outputs!(device, 2, |out| corner(x, out, Some(x))), [7.0, 2.0]);
        Ok(())
    }
}
