//! Products with quantised weights.

mod gguf;
mod grouped;
mod kernels;
mod layout;
mod rounding;
mod unpack;

pub use gguf::GgufType;
pub use grouped::{Int4Layout, Int4Weights};
use kernels::{pick_columns, quantised_product, quantised_vector_product, write_weights};
use layout::{BLOCK, Block, words_of};
pub use rounding::Quantisation;
use tile_kernel::{Buffer, Device, Error, ModelFloat, Variant, View, ViewMut};

use crate::check::{require, shapes};
use crate::{Input, MatmulOptions, matmul};

pub(crate) const KERNELS: &[&[Variant]] = &[
    quantised_product::VARIANTS,
    quantised_vector_product::VARIANTS,
    write_weights::VARIANTS,
    pick_columns::VARIANTS,
];

/// With more rows than this, it is faster to write the weights out once than to unpack them for each tile.
const MANY_ROWS: usize = 192;

/// A linear layer's weights, `[n, k]`, on a device. They are rearranged once, and stay as small.
#[derive(Debug)]
pub struct QuantisedMatrix {
    format: usize,
    shape: [usize; 2],
    codes: Buffer<u32>,
    scales: Buffer<u32>,
    /// If the columns were sorted: the input at each place, and the place of each input.
    order: Option<[Buffer<u32>; 2]>,
    /// No weight is of greater magnitude.
    bound: f32,
}

impl QuantisedMatrix {
    /// `[n, k]`: its outputs and its inputs.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Writes the weights to `out`, as [`matmul_quantised`] rounds them.
    pub fn dequantise<T: ModelFloat>(
        &self,
        device: &Device,
        out: ViewMut<'_, T, 2>,
    ) -> Result<(), Error> {
        shapes("dequantise", self.shape, &[("out", out.shape())])?;
        let (codes, scales) = self.planes::<T>("dequantise")?;
        let Some([_, places]) = &self.order else {
            return write_weights(codes, scales, out, self.format).run(device);
        };
        let mut sorted = device.scratch(out.len())?;
        write_weights(codes, scales, sorted.view_mut(self.shape)?, self.format).run(device)?;
        pick_columns(sorted.view(self.shape)?, places, out).run(device)
    }

    /// `read` fills in a block of zeros, given its row and its number in the row.
    fn build(
        function: &str,
        device: &Device,
        format: usize,
        [n, k]: [usize; 2],
        read: impl Fn(usize, usize, &mut Block),
    ) -> Result<Self, Error> {
        let (blocks, (code_words, scale_words)) = (k.div_ceil(BLOCK), words_of(format));
        let pitch = n.next_multiple_of(4);
        let (mut codes, mut scales) =
            (vec![0; blocks * n * code_words], vec![0; blocks * scale_words * pitch]);
        let mut bound = 0.0_f32;
        for (number, words) in codes.chunks_mut(code_words).enumerate() {
            let (at, row, mut block) = (number / n, number % n, Block::ZEROS);
            read(row, at, &mut block);
            require!(
                function,
                block.bound.is_finite(),
                "has a scale that is not finite in row {row}; check the weights' type and offset"
            );
            bound = bound.max(block.bound);
            block.write_codes(format, words);
            for (word, &scale) in block.scales[..scale_words].iter().enumerate() {
                scales[(at * scale_words + word) * pitch + row] = scale;
            }
        }
        let (codes, scales) = (device.upload(&codes)?, device.upload(&scales)?);
        Ok(Self { format, shape: [n, k], codes, scales, order: None, bound })
    }

    /// The codes and the scales, if the weights fit `T`.
    fn planes<T: ModelFloat>(
        &self,
        function: &str,
    ) -> Result<(View<'_, u32, 3>, View<'_, u32, 3>), Error> {
        // A little room, since the scales are rounded first.
        require!(
            function,
            self.bound * 1.01 <= T::MAX.cast(),
            "rounds the weights to `{}`, but they reach {}; use a type of more range",
            std::any::type_name::<T>(),
            self.bound
        );
        let ([n, k], (code_words, scale_words)) = (self.shape, words_of(self.format));
        let scales = self.scales.view([k.div_ceil(BLOCK), scale_words, n.next_multiple_of(4)])?;
        Ok((self.codes.view([k.div_ceil(BLOCK), n, code_words])?, scales))
    }
}

/// `out = activation(x · wᵀ + bias)`, for an `x` of `[m, k]`.
///
/// The scales and the weights are rounded to `T`, and the sums are in `f32`. Weights past the range of
/// `T` are an error.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{GgufType, QuantisedMatrix, matmul_quantised};
///
/// let device = Device::auto()?;
/// let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[3; 32]].concat();
/// let w = QuantisedMatrix::from_gguf(&device, GgufType::Q8_0, &block, [1, 32])?;
/// let (x, mut out) = (device.upload(&[2.0f32; 32])?, device.zeros(1)?);
/// matmul_quantised(&device, x.view([1, 32])?, &w, out.view_mut([1, 1])?, Default::default())?;
/// assert_eq!(out.to_vec()?, [96.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn matmul_quantised<'a, T: ModelFloat>(
    device: &Device,
    x: impl Into<Input<'a, T>>,
    w: &QuantisedMatrix,
    out: ViewMut<'_, T, 2>,
    options: MatmulOptions<'_, T>,
) -> Result<(), Error> {
    const NAME: &str = "matmul_quantised";
    let (input, mut held) = (x.into(), None);
    let ([n, k], m) = (w.shape, input.x.dim(0));
    shapes(NAME, [m, k], &[("x", input.x.shape())])?;
    options.check(NAME, [[m, k], [k, n], out.shape()])?;
    let (codes, scales) = w.planes::<T>(NAME)?;

    let x = input.written(device, &mut held)?;
    let mut sorted;
    let x = if let Some([order, _]) = &w.order {
        sorted = device.scratch(m * k)?;
        pick_columns(x, order, sorted.view_mut([m, k])?).run(device)?;
        sorted.view([m, k])?
    } else {
        x
    };
    if m > MANY_ROWS {
        let mut weights = device.scratch(n * k)?;
        write_weights(codes, scales, weights.view_mut([n, k])?, w.format).run(device)?;
        return matmul(device, x, weights.view([n, k])?.t(), out, options);
    }
    let MatmulOptions { bias, activation, accumulate } = options;
    if m == 1 {
        return quantised_vector_product(
            x, codes, scales, out, bias, activation, accumulate, w.format,
        )
        .run(device);
    }
    quantised_product(x, codes, scales, out, bias, activation, accumulate, w.format).run(device)
}
