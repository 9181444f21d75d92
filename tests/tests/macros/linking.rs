//! Helpers, constants and kernels, found by any path that finds a function.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::library::{self, SHIFT as OFFSET, shifted as renamed};
use tile_kernel_tests::on_every_device;

use self::globbed::*;
use crate::outputs;

/// The host's own constant does not get in the way of a kernel's of the same name.
const N: usize = 8;

#[tile_kernel(N = 2)]
fn paths<const N: usize>(x: &Tensor<i32, 2>, out: &mut [i32]) {
    let v = library::row_or_first(x, 1).tile([0], [N]).load();
    out[0] = renamed(v).reduce_sum();
    out[1] = tile_kernel_tests::library::row_or_first(x, 9)[1];
    out[2] = from_glob(OFFSET) + library::SHIFT;
    out[3] = declared_later::<i32, { N * 2 }, true>() + self::declared_later::<_, WIDTH, false>();
    out[4] = crate::linking::first::twin() * 10 + second::twin();
    out[5] = concat_shadow::concat(1, 2);
    out[6] = v.reduce(product);
    out[7] = total(x, [2, 2]) * 100 + total(&out[6..], [1]);
}

mod globbed {
    #[tile_kernel::tile_fn]
    pub(super) fn from_glob(n: i32) -> i32 {
        super::product(n, 2)
    }
}

#[tile_const]
const WIDTH: usize = 1 << 3;

#[tile_fn]
fn declared_later<T: Int, const LEN: usize, const NEGATED: bool>() -> T {
    let sum = arange(LEN).cast::<T>().reduce_sum();
    if NEGATED { -sum } else { sum }
}

#[tile_fn]
fn product(a: i32, b: i32) -> i32 {
    a * b
}

#[tile_fn]
fn total<const RANK: usize>(x: &Tensor<i32, RANK>, shape: [usize; RANK]) -> i32 {
    x.tile([0; RANK], shape).load().reduce_sum()
}

/// The same tokens make two helpers.
macro_rules! twins {
    ($($module:ident = $value:expr),+) => {$(
        mod $module {
            #[tile_kernel::tile_const]
            const VALUE: i32 = $value * 2;

            #[tile_kernel::tile_fn]
            pub fn twin() -> i32 {
                VALUE
            }
        }
    )+};
}
twins!(first = 1 + 1, second = 3);

/// A path tells a helper from a macro of `std`.
mod concat_shadow {
    #[tile_kernel::tile_fn]
    pub fn concat(tens: i32, ones: i32) -> i32 {
        tens * 10 + ones
    }
}

mod layers {
    pub mod relu {
        use tile_kernel::prelude::*;

        #[tile_kernel(grid = (n,))]
        pub fn relu(#[shape(n)] x: &mut [i32]) {
            x[program_id(0)] = x[program_id(0)].max(0);
        }
    }
    pub use relu::*;
}

#[test]
fn the_host_calls_a_helper_as_a_plain_function() {
    assert_eq!([1, 2].map(from_glob), [2, 4]);
    assert_eq!((product(2, 3), first::twin()), (6, 4));
    assert_eq!(negated::<i8>(3), -3);
}

#[tile_fn]
fn negated<T: Int>(value: T) -> T {
    T::ZERO - value
}

specialize!(ramp_i16 = library::ramp(T = [i16]));
specialize!(pub(crate) ramp_wide = library::ramp(N = exactly(out.len() - 1, [2, 8])));
specialize!(sums_of_eight = library::group_sums(GROUP = WIDTH));
specialize!(paths_1 = paths(N = 1));

on_every_device! {
    fn every_path_finds_its_helper(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1, 2, 3, 4])?;
        let got: Vec<i32> = outputs!(device, N, |out| paths(x.view([2, 2])?, out));
        assert_eq!(got, [147, 2, 210, 22, 46, 12, 12, 1012]);
        let got: Vec<i32> = outputs!(device, N, |out| paths_1(x.view([2, 2])?, out));
        assert_eq!(got, [73, 2, 210, 27, 46, 12, 3, 1003]);
        Ok(())
    }

    fn another_crate_is_specialised(device: &Device) -> Result<(), Error> {
        let got: Vec<i16> = outputs!(device, 5, |out| ramp_i16(out));
        assert_eq!(got, [70, 71, 72, 73, 4]);
        let got: Vec<f32> = outputs!(device, 3, |out| ramp_wide(out));
        assert_eq!(got, [70.0, 71.0, 2.0]);
        Ok(())
    }

    fn another_crates_shapes_and_grid_are_kept(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&[3; 16])?, device.zeros(2)?);
        sums_of_eight(&x, &mut out).run(device)?;
        assert_eq!(out.to_vec()?, [24, 24]);
        let error = library::group_sums(&x, &mut out).run(device).unwrap_err();
        assert!(error.to_string().contains("`len / GROUP`, which is 8, but it is 2"), "{error}");
        let error = sums_of_eight(x.slice(..12)?, &mut out).run(device).unwrap_err();
        assert!(error.to_string().contains("`len % GROUP == 0 && len >= PAIR`"), "{error}");
        Ok(())
    }

    fn a_kernel_may_be_named_like_its_module(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[-1, 2])?;
        layers::relu(&mut x).run(device)?;
        layers::relu(&mut x).launch_with(device, layers::relu::relu::grid)?;
        assert_eq!(x.to_vec()?, [0, 2]);
        Ok(())
    }

    fn items_may_stand_inside_a_function(device: &Device) -> Result<(), Error> {
        #[tile_kernel]
        fn inner(out: &mut [u8]) {
            out[0] = five();
        }
        #[tile_fn]
        fn five() -> u8 {
            5
        }
        let got: Vec<u8> = outputs!(device, WIDTH, |out| inner(out));
        assert_eq!(got, std::array::from_fn::<u8, { WIDTH }, _>(|i| if i == 0 { 5 } else { 0 }));
        Ok(())
    }

    fn a_fault_names_the_line_in_its_helper(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.zeros::<i32>(0)?, device.zeros(N)?);
        let launched = paths(x.view([0, 2])?, &mut out).launch(device, (1,));
        let message = launched.and_then(|()| device.synchronize()).unwrap_err().to_string();
        let source = include_str!("../../src/library.rs");
        let line = source.lines().position(|line| line.contains("return x.index_axis")).unwrap();
        assert!(message.contains(&format!("library.rs:{}", line + 1)), "{message}");
        Ok(())
    }
}
