//! Structs, enums and their methods.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::library::types::{self, Limit, Reader};
use tile_kernel_tests::on_every_device;

use crate::{code, outputs};

/// It derives nothing, and has methods with the names of built-in ones.
#[tile_type]
struct Counter(i32);

#[tile_impl]
impl Counter {
    fn zeros() -> Self {
        Self(0)
    }

    fn max(&self) -> i32 {
        self.0
    }

    fn next(&mut self) -> i32 {
        self.store(self.max() + 1);
        self.0
    }

    /// Leaves early, which must keep what it has changed.
    fn store(&mut self, value: i32) {
        self.0 = value;
        if value < 100 {
            return;
        }
        *self = Self::zeros();
    }

    fn doubled(mut self) -> Self {
        self.0 *= 2;
        self
    }

    fn mapped(self, change: impl Fn(Self) -> Self) -> Self {
        change(self)
    }
}

#[derive(Clone)]
#[tile_type]
struct Totals<T: Num> {
    sums: Tile<T>,
    best: Option<T>,
}

#[tile_type]
struct Nested {
    counters: [Counter; 2],
    pair: (Totals<i32>, bool),
}

#[tile_type]
enum Payload {
    Nothing,
    Scalar(i32, i32),
    Whole(Tile<i32>),
}

#[tile_fn]
fn exchange(a: &mut Counter, b: &mut Counter) {
    (a.0, b.0) = (b.max(), a.max());
}

#[tile_fn]
fn totals(sums: Tile<i32>) -> Totals<i32> {
    assert!(sums >= 0, "no sum is negative");
    Totals { sums, best: None }
}

/// Its first `return` does not show the tile's shape.
#[tile_fn]
fn payload(kind: usize, n: i32, sums: Tile<i32>) -> Payload {
    if kind == 0 {
        return Payload::Nothing;
    }
    if kind == 1 { Payload::Scalar(n, 2) } else { Payload::Whole(sums) }
}

#[tile_kernel]
fn flows(out: &mut [i32], n: i32) {
    let mut nested =
        Nested { counters: [Counter::zeros(), Counter(10)], pair: (totals(full([4], n)), false) };
    for i in 0..n {
        if i % 2 == 0 {
            nested.pair.0.sums += nested.counters[0].next();
        } else {
            nested.pair.0 = Totals { best: Some(i), ..nested.pair.0 };
        }
    }
    let Nested { counters: [mut low, mut high], pair: (Totals { sums, best }, _) } = nested;
    (out[0], out[1]) = (sums.reduce_sum(), best.unwrap_or(-1));
    exchange(&mut low, &mut high);
    (out[2], out[3]) = (low.max(), Counter::max(&high));

    // Each is a copy, which later changes leave alone.
    let before = high;
    let plus_low = move |counter: Counter| Counter(counter.0 + low.max());
    high.store(high.max() * 50);
    low.next();
    (out[4], out[5]) = (before.mapped(plus_low).mapped(Counter::doubled).0, high.0 + low.0);
    out[6] = Counter(n).next();

    let mut last = Payload::Nothing;
    for i in 0..3 {
        out[7 + i] = match last {
            Payload::Scalar(.., 1) | Payload::Nothing => -1,
            Payload::Scalar(first, ..) if first > 0 => first,
            Payload::Whole(tile) => tile.reduce_max(),
            Payload::Scalar(..) => -2,
        };
        last = payload(i + 1, n, sums);
    }
}

#[tile_type]
#[derive(Clone, Copy)]
struct Window {
    len: usize,
    steps: [(u8, Option<f32>); 2],
    limit: Limit<f32>,
}

#[tile_kernel(grid = (window.len / 2,), requires = window.len <= count)]
fn windowed(window: Window, bias: Option<Counter>, #[shape(count)] x: &[f32], out: &mut [f32]) {
    let mut reader = Reader::new(&x[program_id(0) * 2..window.len], window.limit);
    let mut total = reader.take::<2>().reduce_sum();
    for (times, step) in window.steps {
        total += times as f32 * step.unwrap_or(100.0);
    }
    if let Some(bias) = bias {
        total += (bias.max() + count as i32) as f32;
    }
    out[program_id(0)] = total;
}

#[tile_type]
struct Writer<'a> {
    out: &'a mut [f32],
    len: usize,
}

#[tile_fn]
fn push_twice(writer: &mut Writer, value: f32) {
    writer.push(value);
    writer.push(value);
}

#[tile_impl]
impl Writer<'_> {
    fn push(&mut self, value: f32) {
        self.len += 1;
        let put = move |at| self.out.at(at).store(value);
        put(self.len - 1);
    }
}

specialize!(half_sum = types::limited_sum(T = [f16]));

mod by_methods {
    use super::*;

    #[tile_type]
    pub struct Scaling {
        factor: f32,
        is_squared: bool,
    }

    #[tile_type]
    struct Moments {
        count: usize,
        sums: Tile<f32>,
    }

    #[tile_impl]
    impl Moments {
        fn add(&mut self, values: Tile<f32>, scaling: &Scaling) {
            self.count += 1;
            self.sums += if scaling.is_squared { values * values } else { values * scaling.factor };
        }

        fn mean(self) -> f32 {
            self.sums.reduce_sum() / self.count as f32
        }
    }

    #[tile_kernel]
    pub fn mean(x: &[f32], out: &mut [f32], scaling: Scaling) {
        let mut moments = Moments { count: 0, sums: zeros([64]) };
        for at in (0..x.len()).step_by(64) {
            moments.add(x.tile([at], [64]).load(), &scaling);
        }
        out[0] = moments.mean();
    }
}

mod by_hand {
    use super::*;

    #[tile_kernel]
    pub fn mean(x: &[f32], out: &mut [f32], scaling_factor: f32, scaling_is_squared: bool) {
        let (mut count, mut sums) = (0usize, zeros::<f32>([64]));
        for at in (0..x.len()).step_by(64) {
            let values = x.tile([at], [64]).load();
            count += 1;
            sums += if scaling_is_squared { values * values } else { values * scaling_factor };
        }
        out[0] = sums.reduce_sum() / count as f32;
    }
}

#[test]
fn structs_and_methods_leave_no_trace() {
    assert_eq!(code(&by_methods::mean::VARIANTS[0]), code(&by_hand::mean::VARIANTS[0]));
}

#[test]
fn each_variant_is_a_flag() {
    let flags = half_sum::VARIANTS[0].lowerings()[0].flags();
    assert_eq!(flags, ["limit::Free", "limit::Cap", "limit::Between"]);
}

#[test]
fn the_host_calls_methods_on_scalars() {
    assert_eq!(Counter(3).doubled().next(), 7);
}

on_every_device! {
    fn records_flow_through_loops_branches_and_calls(device: &Device) -> Result<(), Error> {
        assert_eq!(outputs!(device, 10, |out| flows(out, 4)), [28, 3, 10, 2, 24, 11, 5, -1, 4, 7]);
        let error = flows(&mut device.zeros(10)?, -1).launch(device, (1,)).and(device.synchronize());
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Assertion);
        Ok(())
    }

    fn records_are_arguments(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0])?, device.zeros(2)?);
        let limit = Limit::Between { low: 1.5, high: 3.5 };
        let window = Window { len: 4, steps: [(2, Some(0.25)), (3, None)], limit };
        windowed(window, Some(Counter(1000)), &x, &mut out).run(device)?;
        assert_eq!(out.to_vec()?, [1309.0, 1312.0]);
        windowed(Window { limit: Limit::Free, ..window }, None, &x, &mut out).run(device)?;
        assert_eq!(out.to_vec()?, [303.5, 307.5]);

        let error = windowed(Window { len: 6, ..window }, None, &x, &mut out).run(device).unwrap_err();
        assert!(error.to_string().contains("window.len <= count"), "{error}");
        Ok(())
    }

    fn records_may_stand_inside_a_function(device: &Device) -> Result<(), Error> {
        #[tile_kernel]
        fn squares(side: Side, out: &mut [f32]) {
            let mut writer = Writer { out, len: 0 };
            push_twice(&mut writer, side.area());
            writer.push(UNIT.area());
        }

        #[tile_impl]
        impl Side {
            fn area(self) -> f32 {
                self.0 * self.0
            }
        }

        #[tile_type]
        struct Side(f32);

        #[tile_const]
        const UNIT: Side = Side(1.0);

        assert_eq!(outputs!(device, 3, |out| squares(Side(3.0), out)), [9.0, 9.0, 1.0]);
        Ok(())
    }

    fn a_specialisation_takes_a_generic_enum(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0].map(f16::from_f32))?;
        assert_eq!(outputs!(device, 1, |out| half_sum(&x, Limit::Cap(f16::from_f32(2.5)), out)), [10.5]);
        Ok(())
    }
}
