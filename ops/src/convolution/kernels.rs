//! Convolutions as matrix products: pixels by filters, summed over the taps and the channels.

use tile_kernel::prelude::*;

#[tile_type]
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub(crate) down: usize,
    pub(crate) across: usize,
    pub(crate) above: usize,
    pub(crate) before: usize,
}

/// A tile is `TH` by `TW` pixels of each of `IMAGES` images. A pixel's images are a box, so TMA loads
/// them, and gives zeros for the padding. A row of `x` is cut into runs of `phases` pixels; if that is
/// the stride, neighbouring results take neighbouring runs.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (T = [f16, bf16], IMAGES = 128, TH = 1, TW = 1, BN = 128, warps = 4, stages = 3),
        (T = [f16, bf16], IMAGES = 64, TH = 1, TW = 1, BN = 128, warps = 4, stages = 4),
        (T = [f16, bf16], IMAGES = 64, TH = 1, TW = 2, BN = 256, warps = 8, stages = 4),
        (T = [f16, bf16], IMAGES = 64, TH = 2, TW = 2, BN = 128, warps = 8, stages = 4),
        (T = [f16, bf16], IMAGES = 64, TH = 2, TW = 2, BN = 64, warps = 8, stages = 4),
        (T = [f16, bf16], IMAGES = 32, TH = 2, TW = 2, BN = 64, warps = 4, stages = 4),
        (T = f32, IMAGES = 32, TH = 1, TW = 1, BN = 64, warps = 4, stages = 2),
    ],
    fast_math,
    requires = (TH == 1 || steps.down == 1) && (TW == 1 || steps.across == phases),
    grid = (filters.div_ceil(BN) * cols.div_ceil(TW) * rows.div_ceil(TH) * images.div_ceil(IMAGES),),
)]
pub(crate) fn convolve_images<
    T: Float,
    const IMAGES: usize,
    const TH: usize,
    const TW: usize,
    const BN: usize,
>(
    #[shape(images, _, _, phases, channels)] x: &Tensor<T, 5>,
    #[shape(filters, taps_down, taps_across, channels)] w: &Tensor<T, 4>,
    #[shape(images, rows, cols, filters)] out: &mut Tensor<T, 4>,
    scale: Option<&[f32]>,
    bias: Option<&[f32]>,
    relu: bool,
    steps: Steps,
) {
    const BK: usize = 64;
    let (banks, across, down) = (filters.div_ceil(BN), cols.div_ceil(TW), rows.div_ceil(TH));
    let (filter, tile) = (program_id(0) % banks * BN, program_id(0) / banks);
    let (col, row, image) =
        (tile % across * TW, tile / across % down * TH, tile / across / down * IMAGES);
    let (top, left) = (row * steps.down, col * steps.across);
    let mut sums = zeros::<f32>([TH * TW * IMAGES, BN]);
    for r in 0..taps_down {
        for s in 0..taps_across {
            for c in (0..channels).step_by(BK) {
                // Whole runs are added, so that the padding has a phase too.
                let shifted = left + s + steps.before * (phases - 1);
                let origin = [top + r - steps.above, shifted / phases - steps.before, image, c];
                let phase = x.index_axis(3, shifted % phases).permute([1, 2, 0, 3]);
                let pixels = phase.tile(origin, [TH, TW, IMAGES, BK]).load();
                let weights =
                    w.index_axis(1, r).index_axis(1, s).tile([filter, c], [BN, BK]).load();
                sums += dot(pixels.reshape([TH * TW * IMAGES, BK]), weights.t());
            }
        }
    }
    let result = finish(sums, filter, scale, bias, relu).cast::<T>().reshape([TH, TW, IMAGES, BN]);
    out.permute([1, 2, 0, 3]).tile([row, col, image, filter], [TH, TW, IMAGES, BN]).store(result);
}

/// A tile is a run of pixels, whose neighbours are gathered. It serves any number of images.
#[tile_kernel(
    T = [f32, f16, bf16],
    BK = at_least(channels.min(64), [16, 64]),
    configs = [
        (T = [f16, bf16], BM = 64, BN = 64, warps = 4, stages = 4),
        (T = [f16, bf16], BK = [64], BM = 128, BN = 128, warps = 4, stages = 3),
        (T = [f16, bf16], BK = [64], BM = 256, BN = 128, warps = 8, stages = 4),
        (T = f32, BM = 64, BN = 64, warps = 4, stages = 2),
    ],
    fast_math,
    grid = (filters.div_ceil(BN) * (images * rows * cols).div_ceil(BM),),
)]
pub(crate) fn convolve_pixels<T: Float, const BK: usize, const BM: usize, const BN: usize>(
    #[shape(images, _, _, channels)] x: &Tensor<T, 4>,
    #[shape(filters, taps_down, taps_across, channels)] w: &Tensor<T, 4>,
    #[shape(images, rows, cols, filters)] out: &mut Tensor<T, 4>,
    scale: Option<&[f32]>,
    bias: Option<&[f32]>,
    relu: bool,
    steps: Steps,
) {
    let banks = filters.div_ceil(BN);
    let filter = program_id(0) % banks * BN;
    let pixels = (program_id(0) / banks * BM + arange(BM)).insert_axis(1);
    let (image, row, col) = (pixels / (rows * cols), pixels / cols % rows, pixels % cols);
    let (top, left) = (row * steps.down - steps.above, col * steps.across - steps.before);
    let mut sums = zeros::<f32>([BM, BN]);
    for r in 0..taps_down {
        for s in 0..taps_across {
            for c in (0..channels).step_by(BK) {
                let inputs = x.at((image, top + r, left + s, c + arange(BK))).clip().load();
                let weights =
                    w.index_axis(1, r).index_axis(1, s).tile([filter, c], [BN, BK]).load();
                sums += dot(inputs, weights.t());
            }
        }
    }
    let result = finish(sums, filter, scale, bias, relu).cast::<T>();
    out.at((image, row, col, filter + arange(BN))).clip().store(result);
}

#[tile_fn]
fn finish(
    sums: Tile<f32>,
    filter: usize,
    scale: Option<&[f32]>,
    bias: Option<&[f32]>,
    relu: bool,
) -> Tile<f32> {
    let mut result = sums;
    if let Some(scale) = scale {
        result *= scale.tile([filter], [sums.dim(1)]).load();
    }
    if let Some(bias) = bias {
        result += bias.tile([filter], [sums.dim(1)]).load();
    }
    if relu { result.maximum(0.0) } else { result }
}
