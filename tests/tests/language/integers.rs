//! Operations on integers and `bool`, against arithmetic in `i128`.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::operations::{BLOCK, FORMS, inputs, operations};
use crate::samples;
use crate::table::{Table, put};

/// The inputs, widened, and what a reference must know of their type. `c` is never zero.
#[derive(Clone, Copy)]
struct Wide {
    a: i128,
    b: i128,
    c: i128,
    bits: u32,
    min: i128,
    max: i128,
}

fn widen<T: Int>(value: T) -> i128 {
    if value < T::ZERO { value.cast::<i64>().into() } else { value.cast::<u64>().into() }
}

fn wrap<T: Int>(value: i128) -> T {
    (value as u64).cast()
}

impl Wide {
    fn new<T: Int>(a: T, b: T, c: T) -> Self {
        let [a, b, c, min, max] = [a, b, c, T::MIN, T::MAX].map(widen);
        Self { a, b, c, bits: T::BITS, min, max }
    }

    fn bit(self, position: u32) -> i128 {
        self.a >> (position % self.bits) & 1
    }

    /// The number whose bit `i` is bit `source(i)` of `a`.
    fn moved_bits(self, source: impl Fn(u32) -> u32) -> i128 {
        (0..self.bits).map(|i| self.bit(source(i)) << i).sum()
    }

    fn amount(self) -> u32 {
        self.b.rem_euclid(self.bits.into()) as u32
    }

    fn ceiling(self) -> i128 {
        -(-self.a * self.c.signum()).div_euclid(self.c.abs())
    }
}

operations! {
    #[tile_kernel(T = [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize])]
    fn integer_operations<T: Int>(a, b, c);
    const REFERENCES: fn(Wide) -> i128;

    a + b => |x| x.a + x.b,
    a - b => |x| x.a - x.b,
    a * b => |x| x.a.wrapping_mul(x.b),
    a / c => |x| x.a / x.c,
    a % c => |x| x.a % x.c,
    !a => |x| !x.a,
    a & b => |x| x.a & x.b,
    a | b => |x| x.a | x.b,
    a ^ b => |x| x.a ^ x.b,
    a << b => |x| x.a << x.amount(),
    a >> b => |x| x.a >> x.amount(),
    (a == b).cast::<T>() => |x| (x.a == x.b).into(),
    (a != b).cast::<T>() => |x| (x.a != x.b).into(),
    (a < b).cast::<T>() => |x| (x.a < x.b).into(),
    (a <= b).cast::<T>() => |x| (x.a <= x.b).into(),
    (a > b).cast::<T>() => |x| (x.a > x.b).into(),
    (a >= b).cast::<T>() => |x| (x.a >= x.b).into(),
    // C would not wrap a narrow sum, and would assume that a signed one cannot overflow.
    (a + b > a).select(a, c) => |x| {
        let wrapped = (x.a + x.b - x.min).rem_euclid(1 << x.bits) + x.min;
        if wrapped > x.a { x.a } else { x.c }
    },
    a.wrapping_mul(b).wrapping_sub(c).wrapping_add(a) => |x| {
        x.a.wrapping_mul(x.b + 1).wrapping_sub(x.c)
    },
    a.min(b) => |x| x.a.min(x.b),
    a.max(b) => |x| x.a.max(x.b),
    a.minimum(b) => |x| x.a.min(x.b),
    a.maximum(b) => |x| x.a.max(x.b),
    b.clamp(a, 7) => |x| if x.b < x.a { x.a } else { x.b.min(7) },
    a.abs() => |x| x.a.abs(),
    a.signum() => |x| x.a.signum(),
    a.div_euclid(c) => |x| x.a.div_euclid(x.c),
    a.rem_euclid(c) => |x| x.a.rem_euclid(x.c),
    a.div_ceil(c) => Wide::ceiling,
    a.next_multiple_of(c) => |x| x.ceiling() * x.c,
    a.saturating_add(b) => |x| (x.a + x.b).clamp(x.min, x.max),
    a.saturating_sub(b) => |x| (x.a - x.b).clamp(x.min, x.max),
    a.mul_high(b) => |x| x.a.wrapping_mul(x.b) >> x.bits,
    a.pow(b.cast::<u32>() % 70) => |x| (0..x.b as u32 % 70).fold(1, |p, _| x.a.wrapping_mul(p)),
    a.rotate_left(b.cast::<u32>()) => |x| x.moved_bits(|i| i + x.bits - x.amount()),
    a.rotate_right(b.cast::<u32>()) => |x| x.moved_bits(|i| i + x.amount()),
    a.is_power_of_two().cast::<T>() => |x| (0..x.bits).any(|i| x.a == 1 << i).into(),
    a.max(0).next_power_of_two() => |x| 1 << (0..).take_while(|i| 1 << i < x.a).count(),
    a.max(1).ilog2().cast::<T>() => |x| (1..).take_while(|i| 1 << i <= x.a).count() as i128,
    a.reverse_bits() => |x| x.moved_bits(|i| x.bits - 1 - i),
    a.count_ones().cast::<T>() => |x| (0..x.bits).map(|i| x.bit(i)).sum(),
    a.leading_zeros().cast::<T>() => |x| {
        (0..x.bits).rev().take_while(|&i| x.bit(i) == 0).count() as i128
    },
    a.trailing_zeros().cast::<T>() => |x| {
        (0..x.bits).take_while(|&i| x.bit(i) == 0).count() as i128
    },
}

fn check_operations<T: Int>(device: &Device) -> Result<(), Error>
where
    integer_operations: Supports<T>,
{
    let [a, b, c] = inputs(&samples::integers::<T>(), |_, b| if b == T::ZERO { T::ONE } else { b });
    let inputs = device.upload(&[&a[..], &b, &c].concat())?;
    let mut out = Table::new(device, 3 * REFERENCES.len(), a.len())?;
    integer_operations(inputs.view([3, a.len()])?, out.view()?)
        .launch(device, (a.len() / BLOCK,))?;

    let inputs: Vec<Wide> = (0..a.len()).map(|i| Wide::new(a[i], b[i], c[i])).collect();
    let mut rows = out.read("integers")?;
    for (form, len) in FORMS {
        for (text, reference) in REFERENCES {
            let expected = inputs[..len].iter().map(|&x| wrap(reference(x)));
            rows.expect(&format!("{text} on {form}"), expected);
        }
    }
    Ok(())
}

/// The optimiser rewrites operations that have a constant operand.
#[tile_kernel(T = [i8, i32, u32, i64, usize], warps = 1)]
fn with_constants<T: Int>(x: &[T], out: &mut Tensor<T, 2>) {
    let a = x.tile([0], [32]).load();
    let divisor = (a == 0).select(1, a);
    let constants = [T::ZERO, T::ONE, 8i32.cast::<T>(), (-1i32).cast::<T>(), T::MIN, T::MAX];
    #[unroll]
    for i in 0..6 {
        let k = constants[i];
        let nonzero = (k == 0).select(6, k);
        let results = [a + k, k - a, a - k, a * k, a & k, a | k, a ^ k, a << k, a >> k];
        let quotients = [a / nonzero, a % nonzero, k / divisor, a / nonzero * nonzero];
        let order = [a.min(k), a.max(k), (a < k).cast::<T>(), (a <= k).cast::<T>()];
        #[unroll]
        for j in 0..9 {
            put(out, i * 17 + j, results[j]);
        }
        #[unroll]
        for j in 0..4 {
            put(out, i * 17 + 9 + j, quotients[j]);
            put(out, i * 17 + 13 + j, order[j]);
        }
    }
}

fn check_constants<T: Int>(device: &Device) -> Result<(), Error>
where
    with_constants: Supports<T>,
{
    let values = samples::integers::<T>();
    let mut out = Table::new(device, 6 * 17, 32)?;
    with_constants(&device.upload(&values)?, out.view()?).launch(device, (1,))?;

    let mut rows = out.read("one operand constant")?;
    for k in [T::ZERO, T::ONE, wrap(8), wrap(-1), T::MIN, T::MAX].map(widen) {
        let mut expect = |text: &str, reference: &dyn Fn(i128) -> i128| {
            let expected = values.iter().map(|&a| wrap(reference(widen(a))));
            rows.expect(&format!("{text} with k = {k}"), expected);
        };
        let (nonzero, amount) = (if k == 0 { 6 } else { k }, k.rem_euclid(T::BITS.into()));
        expect("a + k", &|a| a + k);
        expect("k - a", &|a| k - a);
        expect("a - k", &|a| a - k);
        expect("a * k", &|a| a.wrapping_mul(k));
        expect("a & k", &|a| a & k);
        expect("a | k", &|a| a | k);
        expect("a ^ k", &|a| a ^ k);
        expect("a << k", &|a| a << amount);
        expect("a >> k", &|a| a >> amount);
        expect("a / k", &|a| a / nonzero);
        expect("a % k", &|a| a % nonzero);
        expect("k / a", &|a| k / if a == 0 { 1 } else { a });
        expect("a / k * k", &|a| a / nonzero * nonzero);
        expect("a.min(k)", &|a| a.min(k));
        expect("a.max(k)", &|a| a.max(k));
        expect("a < k", &|a| (a < k).into());
        expect("a <= k", &|a| (a <= k).into());
    }
    Ok(())
}

#[tile_kernel]
fn negative_division(out: &mut Tensor<i32, 2>, a: i32, b: i32) {
    const A: i32 = -7;
    let constants = [A / 2, A % 2, A.div_euclid(2), A.rem_euclid(2), -A, i32::MIN / -1, A >> 33];
    let least = a - a + i32::MIN;
    let scalars = [a / b, a % b, a.div_euclid(b), a.rem_euclid(b), -a, -least, a >> (b + 31)];
    let (t, least) = (full([1], a), full([1], least));
    let tiles = [t / b, t % b, t.div_euclid(b), t.rem_euclid(b), -t, -least, t >> 33u8];
    #[unroll]
    for i in 0..7 {
        out[[0, i]] = constants[i];
        out[[1, i]] = scalars[i];
        out.index_axis(0, 2).tile([i], [1]).store(tiles[i]);
    }
}

#[tile_kernel]
fn logic(x: &[bool], y: &[bool], out: &mut Tensor<bool, 2>) {
    let (a, b) = (x.tile([0], [256]).load(), y.tile([0], [256]).load());
    let results = [!a, a & b, a | b, a ^ b, a == b, a != b, a < b, a >= b, a.select(b, true)];
    #[unroll]
    for i in 0..9 {
        put(out, i, results[i]);
    }
}

on_every_device! {
    fn signed(device: &Device) -> Result<(), Error> {
        check_operations::<i8>(device)?;
        check_operations::<i16>(device)?;
        check_operations::<i32>(device)?;
        check_operations::<i64>(device)?;
        check_operations::<isize>(device)
    }

    fn unsigned(device: &Device) -> Result<(), Error> {
        check_operations::<u8>(device)?;
        check_operations::<u16>(device)?;
        check_operations::<u32>(device)?;
        check_operations::<u64>(device)?;
        check_operations::<usize>(device)
    }

    fn constant_operands(device: &Device) -> Result<(), Error> {
        check_constants::<i8>(device)?;
        check_constants::<i32>(device)?;
        check_constants::<u32>(device)?;
        check_constants::<i64>(device)?;
        check_constants::<usize>(device)
    }

    fn division_truncates_in_constants_scalars_and_tiles(device: &Device) -> Result<(), Error> {
        let mut out = Table::new(device, 3, 7)?;
        negative_division(out.view()?, -7, 2).launch(device, (1,))?;
        let mut rows = out.read("-7 and 2")?;
        for form in ["constants", "scalars", "tiles"] {
            rows.expect(form, [-3, -1, -4, 1, 7, i32::MIN, -4]);
        }
        Ok(())
    }

    fn booleans(device: &Device) -> Result<(), Error> {
        let values = samples::distinct::<bool>(512);
        let (x, y) = values.split_at(256);
        let mut out = Table::new(device, 9, 256)?;
        logic(&device.upload(x)?, &device.upload(y)?, out.view()?).launch(device, (1,))?;

        // Truth tables, whose bit `2 * a + b` is the result.
        let names = ["!", "&", "|", "^", "==", "!=", "<", ">=", "select"];
        let truths = [0b0011, 0b1000, 0b1110, 0b0110, 0b1001, 0b0110, 0b0010, 0b1101, 0b1011];
        let mut rows = out.read("logic")?;
        for (name, truth) in names.into_iter().zip(truths) {
            let result = |(&a, &b)| truth >> (2 * u8::from(a) + u8::from(b)) & 1 == 1;
            rows.expect(name, x.iter().zip(y).map(result));
        }
        Ok(())
    }
}
