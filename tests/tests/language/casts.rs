//! Casts from each element type to each other, against Rust's `as` and a search of fp8's values.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{self, noise};
use crate::table::{Table, assert_same, put};

/// The exact value of any element.
#[derive(Clone, Copy)]
enum Exact {
    Integer(i128),
    Real(f64),
}

trait Reference: Element {
    fn exact(self) -> Exact;
    fn nearest(exact: Exact) -> Self;
}

macro_rules! references {
    ($($type:ident)+: $kind:ident) => {$(
        impl Reference for $type {
            fn exact(self) -> Exact {
                Exact::$kind(self as _)
            }
            fn nearest(exact: Exact) -> Self {
                match exact {
                    Exact::Integer(value) => value as Self,
                    Exact::Real(value) => value as Self,
                }
            }
        }
    )+};
    ($($type:ident = $from_f32:expr;)+) => {$(
        impl Reference for $type {
            fn exact(self) -> Exact {
                Exact::Real(self.to_f32().into())
            }
            fn nearest(exact: Exact) -> Self {
                $from_f32(f32::nearest(exact))
            }
        }
    )+};
}

references!(i8 i16 i32 i64 u8 u16 u32 u64: Integer);
references!(f32 f64: Real);
references! {
    f16 = f16::from_f32;
    bf16 = bf16::from_f32;
    f8e4m3 = |x| f8e4m3::from_bits(nearest_fp8(x, 3, 7, 0x7e));
    f8e5m2 = |x| f8e5m2::from_bits(nearest_fp8(x, 2, 15, 0x7b));
}

impl Reference for bool {
    fn exact(self) -> Exact {
        Exact::Integer(self.into())
    }
    fn nearest(exact: Exact) -> Self {
        f64::nearest(exact) != 0.0
    }
}

/// The bits of the closest finite value; of two, the even ones.
fn nearest_fp8(x: f32, mantissa_bits: u8, bias: i32, largest: u8) -> u8 {
    let value = |bits: u8| {
        let (field, mantissa) = (bits >> mantissa_bits, bits & ((1 << mantissa_bits) - 1));
        let significand =
            f64::from(mantissa) / f64::from(1 << mantissa_bits) + f64::from(field > 0);
        significand * 2f64.powi(i32::from(field.max(1)) - bias)
    };
    let is_past = |&bits: &u8| {
        let (middle, x) = ((value(bits) + value(bits + 1)) / 2.0, f64::from(x.abs()));
        x > middle || x == middle && bits % 2 == 1
    };
    let candidates: Vec<u8> = (0..largest).collect();
    let magnitude = candidates.partition_point(is_past) as u8;
    if x.is_nan() { 0x7f } else { magnitude | u8::from(x.is_sign_negative()) << 7 }
}

/// 512 values: each type's limits and their neighbours, ties, and some of every magnitude.
fn sources<T: Reference>() -> Vec<T> {
    let mut exact = Vec::new();
    for bits in [7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64] {
        for integer in [-1, 0, 1, 3].into_iter().flat_map(|d| [(1 << bits) + d, -(1 << bits) - d]) {
            exact.extend([Exact::Integer(integer), Exact::Real(integer as f64 + 0.5)]);
        }
    }
    // These round one way through `f32` and the other way directly.
    let twice = 2f64.powi(-40);
    exact.extend([2049.0 + twice, 257.0 + twice, 17.0 + twice, 9.0 + twice].map(Exact::Real));
    exact.extend([(257 << 22) + 1, (257 << 54) + 1, (1 << 60) + (1 << 36) + 1].map(Exact::Integer));
    let edges = [448.0, 464.0, 465.0, 57344.0, 61440.0, 65504.0, 65519.0, 65520.0, -0.9, 1e39];
    exact.extend(edges.into_iter().chain(samples::floats::<f64>()).map(Exact::Real));
    for exponent in [-7, -10, -11, -15, -17, -18, -24, -25, -26, -127, -134, -150] {
        exact.extend([1.0, -1.5, 2.5].map(|x| Exact::Real(x * 2f64.powi(exponent))));
    }
    exact.extend((exact.len()..512).map(|i| match i % 2 {
        0 => Exact::Integer((noise(i) as i64 >> (i % 64)).into()),
        _ => Exact::Real(noise(i) as i64 as f64 / 2f64.powi(40 + i as i32 % 40)),
    }));
    exact.into_iter().map(T::nearest).collect()
}

macro_rules! casts {
    ($($out:ident: $type:ident),+) => {
        /// Casts a tile, and then each element as a scalar.
        #[tile_kernel(T = [$($type),+], warps = 2)]
        fn cast_to_each<T: Element>(x: &[T], $($out: &mut Tensor<$type, 2>),+) {
            let values = x.tile([0], [512]).load();
            $(put($out, 0, values.cast::<$type>());)+
            for i in 0..x.len() {
                $($out[[1, i]] = x[i].cast::<$type>();)+
            }
        }

        fn check<T: Reference>(device: &Device, values: Vec<T>) -> Result<(), Error>
        where
            cast_to_each: Supports<T>,
        {
            $(let mut $out = Table::<$type>::new(device, 2, 512)?;)+
            cast_to_each(&device.upload(&values)?, $($out.view()?),+).launch(device, (1,))?;
            $(
                let mut rows = $out.read(format_args!("from {}", T::NAME))?;
                for form in ["tiles", "scalars"] {
                    rows.expect(form, values.iter().map(|&x| expected::<T, $type>(x)));
                }
            )+
            Ok(())
        }
    };
}

fn expected<T: Reference, U: Reference>(x: T) -> U {
    // A cast to the same type keeps an infinite fp8.
    (&x as &dyn std::any::Any).downcast_ref().copied().unwrap_or_else(|| U::nearest(x.exact()))
}

casts! {
    flags: bool, i8s: i8, i16s: i16, i32s: i32, i64s: i64, u8s: u8, u16s: u16, u32s: u32, u64s: u64,
    f16s: f16, bf16s: bf16, f32s: f32, f64s: f64, e4m3s: f8e4m3, e5m2s: f8e5m2
}

/// An optimiser may merge two casts only if nothing is lost between them.
#[tile_kernel]
fn chains(reals: &[f32], words: &[i64], out: &mut Tensor<f64, 2>) {
    let (x, n) = (reals.tile([0], [512]).load(), words.tile([0], [512]).load());
    put(out, 0, x.cast::<f16>().cast::<f32>().cast::<f64>());
    put(out, 1, x.cast::<i32>().cast::<i8>().cast::<f64>());
    put(out, 2, x.cast::<bool>().cast::<f32>().cast::<f64>());
    put(out, 3, n.cast::<i8>().cast::<u32>().cast::<i64>().cast::<f64>());
    put(out, 4, n.cast::<u8>().cast::<i16>().cast::<f64>());
    put(out, 5, n.cast::<f32>().cast::<i64>().cast::<f64>());
    put(out, 6, n.cast::<u8>().cast::<bool>().cast::<f64>());

    let constants = [
        f32::NAN as i64 as f64,
        -1.5f32 as u8 as f64,
        300.7f32 as u8 as f64,
        1e30f64 as i32 as f64,
        -1i8 as u32 as f64,
        u64::MAX as f32 as f64,
        true as u8 as f64,
        1000.0f32.cast::<f8e4m3>().cast::<f64>(),
        2049.0000001f64.cast::<f16>().cast::<f64>(),
    ];
    #[unroll]
    for i in 0..9 {
        out[[7, i]] = constants[i];
    }
}

#[tile_kernel]
fn reinterpret(words: &[u64], out: &mut Tensor<f64, 2>, back: &mut [u64]) {
    let x = words.tile([0], [256]).load();
    put(out, 0, x.bit_cast::<f64>());
    put(out, 1, x.cast::<u32>().bit_cast::<f32>().cast::<f64>());
    put(out, 2, x.cast::<i16>().bit_cast::<f16>().cast::<f64>());
    put(out, 3, x.cast::<u16>().bit_cast::<bf16>().cast::<f64>());
    put(out, 4, x.cast::<u8>().bit_cast::<f8e5m2>().cast::<f64>());
    put(out, 5, x.cast::<u32>().bit_cast::<i32>().cast::<f64>());
    back[0] = (-2.0f32).bit_cast::<u32>() as u64;
    back[1] = (words.len() as f32).cast::<f16>().bit_cast::<u16>() as u64;
    back[2] = (words.len() as f64).bit_cast::<u64>();
    back[3] = (words.len() as f32).cast::<f8e4m3>().bit_cast::<i8>() as u64;
}

on_every_device! {
    fn from_signed(device: &Device) -> Result<(), Error> {
        check(device, sources::<i8>())?;
        check(device, sources::<i16>())?;
        check(device, sources::<i32>())?;
        check(device, sources::<i64>())
    }

    fn from_unsigned(device: &Device) -> Result<(), Error> {
        check(device, sources::<bool>())?;
        check(device, sources::<u8>())?;
        check(device, sources::<u16>())?;
        check(device, sources::<u32>())?;
        check(device, sources::<u64>())
    }

    fn from_floats(device: &Device) -> Result<(), Error> {
        check(device, sources::<f16>())?;
        check(device, sources::<bf16>())?;
        check(device, sources::<f32>())?;
        check(device, sources::<f64>())
    }

    fn from_every_fp8(device: &Device) -> Result<(), Error> {
        check(device, (0..512).map(|i| f8e4m3::from_bits(i as u8)).collect())?;
        check(device, (0..512).map(|i| f8e5m2::from_bits(i as u8)).collect())
    }

    fn chains_and_constants(device: &Device) -> Result<(), Error> {
        let (x, n) = (sources::<f32>(), sources::<i64>());
        let mut out = Table::new(device, 8, 512)?;
        chains(&device.upload(&x)?, &device.upload(&n)?, out.view()?).launch(device, (1,))?;

        let mut rows = out.read("chains")?;
        rows.expect("f32, f16, f32", x.iter().map(|&x| f16::from_f32(x).to_f64()));
        rows.expect("f32, i32, i8", x.iter().map(|&x| x as i32 as i8 as f64));
        rows.expect("f32, bool, f32", x.iter().map(|&x| (x != 0.0).into()));
        rows.expect("i64, i8, u32", n.iter().map(|&n| n as i8 as u32 as f64));
        rows.expect("i64, u8, i16", n.iter().map(|&n| n as u8 as f64));
        rows.expect("i64, f32, i64", n.iter().map(|&n| n as f32 as i64 as f64));
        rows.expect("i64, u8, bool", n.iter().map(|&n| (n as u8 != 0).into()));
        let (i32_max, u32_max) = (i32::MAX.into(), u32::MAX.into());
        rows.expect("constants", [0., 0., 255., i32_max, u32_max, 2f64.powi(64), 1., 448., 2048.]);
        Ok(())
    }

    fn bit_casts(device: &Device) -> Result<(), Error> {
        let words: Vec<u64> = (0..256).map(noise).collect();
        let (mut out, mut back) = (Table::new(device, 6, 256)?, device.zeros::<u64>(4)?);
        reinterpret(&device.upload(&words)?, out.view()?, &mut back).launch(device, (1,))?;

        let mut rows = out.read("bit casts")?;
        rows.expect("f64", words.iter().map(|&x| f64::from_bits(x)));
        rows.expect("f32", words.iter().map(|&x| f32::from_bits(x as u32).into()));
        rows.expect("f16", words.iter().map(|&x| f16::from_bits(x as u16).into()));
        rows.expect("bf16", words.iter().map(|&x| f32::from_bits((x as u32) << 16).into()));
        rows.expect("e5m2", words.iter().map(|&x| f16::from_bits((x as u16) << 8).into()));
        rows.expect("i32", words.iter().map(|&x| (x as i32).into()));
        assert_same("scalars", &back.to_vec()?, &[0xc000_0000, 0x5c00, 256f64.to_bits(), 0x78]);
        Ok(())
    }
}
