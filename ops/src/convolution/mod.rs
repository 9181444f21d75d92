//! Convolution in two dimensions, and the choice of its kernel.

mod kernels;

use kernels::{Steps, convolve_images, convolve_pixels};
use tile_kernel::{Device, Error, ModelFloat, Variant, View, ViewMut};

use crate::check::{require, shapes};

pub(crate) const KERNELS: &[&[Variant]] = &[convolve_images::VARIANTS, convolve_pixels::VARIANTS];

const NAME: &str = "conv2d";
const MAX_STEP: usize = 1 << 20;

/// Everything about a convolution but its tensors. Each pair is for the height and the width.
#[derive(Clone, Copy, Debug)]
pub struct ConvOptions<'a> {
    /// How far the filters move from one result to the next; 1 by default.
    pub stride: [usize; 2],
    /// The zeros on each side of the image.
    pub padding: [usize; 2],
    /// A factor for each filter. For a batch norm it is `gamma / √(variance + epsilon)`.
    pub scale: Option<View<'a, f32>>,
    /// Added after that. For a batch norm it is `beta − mean · scale`.
    pub bias: Option<View<'a, f32>>,
    /// Ends with `max(x, 0)`, which keeps NaN.
    pub relu: bool,
}

impl Default for ConvOptions<'_> {
    fn default() -> Self {
        Self { stride: [1, 1], padding: [0, 0], scale: None, bias: None, relu: false }
    }
}

impl ConvOptions<'_> {
    /// The shape of the result of [`conv2d`], from those of `x` and `w`.
    pub fn output_shape(&self, x: [usize; 4], w: [usize; 4]) -> Result<[usize; 4], Error> {
        let Self { stride, padding, .. } = *self;
        require!(
            NAME,
            x[3] == w[3],
            "needs the same channels, on the last axis, in `x` {x:?} and in `w` {w:?}; \
             `permute([0, 2, 3, 1])` turns NCHW"
        );
        require!(
            NAME,
            !stride.contains(&0) && stride.iter().chain(&padding).all(|&step| step <= MAX_STEP),
            "takes a stride from 1 and a padding from 0, both to {MAX_STEP}, not {stride:?} and {padding:?}"
        );
        let padded = [0, 1].map(|axis| x[axis + 1].saturating_add(2 * padding[axis]));
        require!(
            NAME,
            (1..=padded[0]).contains(&w[1]) && (1..=padded[1]).contains(&w[2]),
            "has filters of {:?}, which must be from [1, 1] to the padded image's {padded:?}",
            [w[1], w[2]]
        );
        let [rows, cols] = [0, 1].map(|axis| (padded[axis] - w[axis + 1]) / stride[axis] + 1);
        Ok([x[0], rows, cols, w[0]])
    }
}

/// Convolves `x`, of `[image, height, width, channel]`, with `w`, of `[filter, height, width, channel]`:
///
/// `out[n][i][j][f] = relu(scale[f] · Σ x[n][i · stride + r − padding][j · stride + s − padding][c] ·
/// w[f][r][s][c] + bias[f])`
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{ConvOptions, conv2d};
///
/// let device = Device::auto()?;
/// let (x, w) = (device.upload(&[1.0f32, 2.0, 4.0])?, device.upload(&[1.0, 0.0, -1.0])?);
/// let (x, w) = (x.view([1, 1, 3, 1])?, w.view([1, 1, 3, 1])?);
/// let options = ConvOptions { padding: [0, 1], relu: true, ..Default::default() };
/// let (shape, mut out) = (options.output_shape(x.shape(), w.shape())?, device.zeros(3)?);
/// conv2d(&device, x, w, out.view_mut(shape)?, options)?;
/// assert_eq!(out.to_vec()?, [0.0, 0.0, 2.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn conv2d<T: ModelFloat>(
    device: &Device,
    mut x: View<'_, T, 4>,
    w: View<'_, T, 4>,
    mut out: ViewMut<'_, T, 4>,
    options: ConvOptions<'_>,
) -> Result<(), Error> {
    let ConvOptions { stride: [down, across], padding: [above, before], scale, bias, relu } =
        options;
    shapes(NAME, options.output_shape(x.shape(), w.shape())?, &[("out", out.shape())])?;
    let [filters, taps_down, taps_across, channels] = w.shape();
    let length = |values: Option<View<'_, f32>>| values.map_or([filters], |values| values.shape());
    shapes(NAME, [filters], &[("scale", length(scale)), ("bias", length(bias))])?;

    let is_pointwise = [taps_down, taps_across, down, across, above, before] == [1, 1, 1, 1, 0, 0];
    if is_pointwise && x.is_contiguous() && out.is_contiguous() {
        let pixels = x.dim(0) * x.dim(1) * x.dim(2);
        (x, out) = (x.reshape([pixels, 1, 1, channels])?, out.reshape([pixels, 1, 1, filters])?);
    }
    let (images, steps) = (x.dim(0), Steps { down, across, above, before });
    let box_images = if [down, across] == [1, 1] { 32 } else { 64 };
    let fills_boxes = images.next_multiple_of(box_images) <= images + images / 8;
    if fills_boxes && channels >= 32 {
        let [_, height, width, _] = x.shape();
        let x = match x.is_contiguous() && width.is_multiple_of(across) {
            true => x.reshape([images, height, width / across, across, channels])?,
            false => x.insert_axis(3)?,
        };
        convolve_images(x, w, out, scale, bias, relu, steps).run(device)
    } else {
        convolve_pixels(x, w, out, scale, bias, relu, steps).run(device)
    }
}
