use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    #[cfg(test)]
    println!("testing");
    out[0] = x[0];
}

fn main() {}
