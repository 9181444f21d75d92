//! The matrix products. Every kind of left operand meets an ordinary right one.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_examples::workloads::random_bits;
use tile_kernel_ops::kernels;
use tile_kernel_tests::devices::skip;
use tile_kernel_tests::on_every_device;

use super::{Data, KINDS, Kind, Wanted, blank, check, check_within};

const ROWS: usize = KINDS.len();
const COLS: usize = 16;
/// The second leaves every sum empty.
const DEPTHS: [usize; 2] = [128, 0];

/// `x` has a row of each kind, and `w` is `[COLS, depth]`.
struct Operands<T: Element> {
    x: Data<T>,
    w: Data<T>,
    depth: usize,
}

impl<T: Float> Operands<T> {
    fn new(device: &Device, depth: usize) -> Result<Self, Error> {
        let x = (0..ROWS * depth).map(|i| KINDS[i / depth].value(1, i % depth)).collect();
        Ok(Self { x: Data::new(device, x)?, w: Kind::Ordinary.on(device, COLS * depth, 2)?, depth })
    }
}

impl<T: Element> Operands<T> {
    fn views(&self) -> [tile_kernel::View<'_, T, 2>; 2] {
        [self.x.view([ROWS, self.depth]), self.w.view([COLS, self.depth])]
    }

    fn product(&self, i: usize) -> Wanted {
        let (x, w) = (self.x.row(i / COLS, self.depth), self.w.row(i % COLS, self.depth));
        x.iter().zip(w).map(|(x, w)| x * w).sum()
    }
}

fn gelu(sum: Wanted) -> Wanted {
    let x = sum.value;
    let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
    Wanted { value: 0.5 * x * (1.0 + inner.tanh()), ..sum }
}

on_every_device! {
    fn halves(device: &Device) -> Result<(), Error> {
        let (device, shape) = (&device.with_tuning(false), [ROWS, COLS]);
        let added = Kind::Ordinary.on::<bf16>(device, ROWS * COLS, 3)?;
        for depth in DEPTHS {
            let of = Operands::<bf16>::new(device, depth)?;
            let ([x, w], new) = (of.views(), || blank(device, ROWS * COLS));
            let mut out = new()?;
            kernels::matmul(x, w.t(), out.view_mut(shape)?).run(device)?;
            check(&out, "matmul", |i| of.product(i));
            out = new()?;
            let (left, right) = (of.x.view([1, ROWS, depth]), of.w.view([1, COLS, depth]).t());
            kernels::batched_matmul(left, right, out.view_mut([1, ROWS, COLS])?).run(device)?;
            check(&out, "batched_matmul", |i| of.product(i));
            out = new()?;
            kernels::skinny_linear(x, w, out.view_mut(shape)?).run(device)?;
            check(&out, "skinny_linear", |i| of.product(i));
            kernels::linear_residual(x, w, added.view(shape), out.view_mut(shape)?).run(device)?;
            check(&out, "linear_residual", |i| of.product(i).plus(added.values[i]));
            kernels::linear_gelu(x, w, added.buffer.slice(..COLS)?, out.view_mut(shape)?).run(device)?;
            check(&out, "linear_gelu", |i| gelu(of.product(i).plus(added.values[i % COLS])));

            let mut parts = blank(device, ROWS * COLS)?;
            kernels::split_k(x, w, parts.view_mut([1, ROWS, COLS])?).run(device)?;
            check(&parts, "split_k", |i| of.product(i));
            let (routes, experts) = (device.upload(&(0..16).collect::<Vec<u32>>())?, device.zeros(1)?);
            let w = of.w.view([1, COLS, depth]);
            kernels::expert_linear(x, w, routes.view([1, 16])?, &experts, out.view_mut(shape)?, 1).run(device)?;
            check(&out, "expert_linear", |i| of.product(i));
        }
        Ok(())
    }

    fn tf32(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        for depth in DEPTHS {
            let of = Operands::<f32>::new(device, depth)?;
            let ([x, w], mut out) = (of.views(), blank(device, ROWS * COLS)?);
            kernels::linear_tf32(x, w, out.view_mut([ROWS, COLS])?).run(device)?;
            check_within(1e-3, &out, "linear_tf32", |i| of.product(i));
            out = blank(device, ROWS * COLS)?;
            kernels::matmul_tf32(x, w.t(), out.view_mut([ROWS, COLS])?).run(device)?;
            check_within(1e-3, &out, "matmul_tf32", |i| of.product(i));
        }
        Ok(())
    }

    fn fp8(device: &Device) -> Result<(), Error> {
        if device.arch().is_some_and(|arch| arch < 89) {
            skip("fp8 products need sm_89");
            return Ok(());
        }
        let device = &device.with_tuning(false);
        let narrow = |data: Data<f16>| Data::<f8e4m3>::new(device, data.values.into_iter().map(Element::cast).collect());
        for depth in DEPTHS {
            let Operands { x, w, .. } = Operands::<f16>::new(device, depth)?;
            let of = Operands { x: narrow(x)?, w: narrow(w)?, depth };
            let ([x, w], mut out) = (of.views(), blank(device, ROWS * COLS)?);
            for scale in [1e-30, 1e30] {
                kernels::linear_fp8(x, w, out.view_mut([ROWS, COLS])?, scale).run(device)?;
                check(&out, ("linear_fp8", scale), |i| of.product(i).times(scale.into()));
            }
        }
        let (ones, mut out) = (device.upload(&vec![f8e4m3::from_f32(1.0); 32768])?, blank(device, 1)?);
        let ones = ones.view([1, 32768])?;
        kernels::linear_fp8(ones, ones, out.view_mut([1, 1])?, 1.0).run(device)?;
        assert_eq!(out.to_vec()?, [bf16::from_f32(32768.0)]);
        Ok(())
    }

    fn int4(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        // Each column has its own scale and zero point. Some of those are no whole numbers.
        let scales = [1.0, 65504.0, 6e-8, -0.01].repeat(4);
        let zeros = [8.0, 7.3, -2000.0, 0.001].map(|zero| [zero; 4]).concat();
        for depth in DEPTHS {
            let groups = depth / 128;
            let halves = |values: &[f32]| Data::<f16>::new(device, values.repeat(groups).into_iter().map(Element::cast).collect());
            let (x, scales, zeros) = (Operands::<f16>::new(device, depth)?.x, halves(&scales)?, halves(&zeros)?);
            let packed = Data::new(device, (0..depth / 2 * COLS).map(|i| random_bits(4, i) as u8).collect())?;
            let mut parts = blank(device, ROWS * COLS)?;
            let [scale, zero] = [&scales, &zeros].map(|data| data.view([groups, COLS]));
            let (left, right) = (x.view([ROWS, depth]), packed.view([depth / 2, COLS]));
            kernels::matmul_int4(left, right, scale, zero, parts.view_mut([1, ROWS, COLS])?).run(device)?;
            check_within(1e-3, &parts, "matmul_int4", |i| {
                let (row, col) = (x.row(i / COLS, depth), i % COLS);
                let weight = |k: usize| f64::from(packed.values[k / 2 * COLS + col] as u8 >> (k % 2 * 4) & 15);
                (0..depth).map(|k| row[k] * (weight(k) - zeros.values[col]) * scales.values[col]).sum::<Wanted>()
            });
        }
        Ok(())
    }
}
