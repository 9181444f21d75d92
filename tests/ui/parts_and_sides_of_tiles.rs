use tile_kernel::prelude::*;

#[tile_kernel]
fn side_of_zero(out: &mut [f32]) {
    out[0] = zeros::<f32>([4, 0]).reduce_sum();
}

#[tile_kernel]
fn too_large_when_padded(out: &mut [f32]) {
    out[0] = zeros::<f32>([1025, 1000]).reduce_sum();
}

#[tile_kernel]
fn position_past_the_end(out: &mut [f32]) {
    out[0] = arange(96)[96] as f32;
}

#[tile_kernel]
fn negative_position(out: &mut [f32]) {
    out[0] = arange(96)[-1] as f32;
}

#[tile_kernel]
fn row_by_brackets(out: &mut [f32]) {
    out[0] = zeros::<f32>([3, 48])[1];
}

#[tile_kernel]
fn axis_of_a_vector(out: &mut [f32]) {
    out[0] = zeros::<f32>([48]).index_axis(0, 1).reduce_sum();
}

#[tile_kernel]
fn tile_of_positions(out: &mut [f32]) {
    out[0] = zeros::<f32>([48])[arange(4)];
}

#[tile_kernel]
fn range_past_the_end(out: &mut [f32]) {
    out[0] = zeros::<f32>([48])[40..50].reduce_sum();
}

#[tile_kernel]
fn empty_range(out: &mut [f32]) {
    out[0] = zeros::<f32>([48])[8..8].reduce_sum();
}

#[tile_kernel]
fn length_at_run_time(out: &mut [f32]) {
    out[0] = zeros::<f32>([48])[..out.len()].reduce_sum();
}

#[tile_kernel]
fn unequal_sides(out: &mut [f32]) {
    out[0] = zeros::<f32>([3, 48]).concat(0, zeros([3, 40])).reduce_sum();
}

#[tile_kernel]
fn assigned_element(out: &mut [f32]) {
    let mut v = zeros::<f32>([48]);
    v[3] = out[0];
}

fn main() {}
