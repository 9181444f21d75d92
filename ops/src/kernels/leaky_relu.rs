use tile_kernel::prelude::*;

/// Multiplies the negative elements of `x` by `slope`.
///
/// The programs stride over `x` together, so any grid of at least one will do.
#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, grid = (len.div_ceil(BLOCK),))]
pub fn leaky_relu<T: Float, const BLOCK: usize>(#[shape(len)] x: &mut [T], slope: f32) {
    for start in (program_id(0) * BLOCK..len).step_by(num_programs(0) * BLOCK) {
        let place = x.tile([start], [BLOCK]);
        let v = place.load().cast::<f32>();
        place.store((v > 0.0).select(v, v * slope).cast::<T>());
    }
}
