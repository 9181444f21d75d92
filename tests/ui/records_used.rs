use tile_kernel::prelude::*;

#[tile_type]
#[derive(Clone, Copy)]
struct Affine {
    scale: f32,
    shift: f32,
}

#[tile_impl]
impl Affine {
    fn identity() -> Self {
        Self { scale: 1.0, shift: 0.0 }
    }

    fn apply(self, x: f32) -> f32 {
        x * self.scale + self.shift
    }

    fn invert(&mut self) {
        self.scale = 1.0 / self.scale;
    }
}

#[tile_type]
enum Mode {
    Plain,
    Scaled(f32),
}

#[tile_type]
struct Sum<T: Float>(T);

#[tile_fn]
fn reset(affine: &mut Affine) {
    *affine = Affine::identity();
}

#[tile_kernel]
fn misspelt_field(affine: Affine, out: &mut [f32]) {
    out[0] = affine.scael;
}

#[tile_kernel]
fn field_left_out(out: &mut [f32]) {
    out[0] = Affine { scale: 2.0 }.shift;
}

#[tile_kernel]
fn field_given_twice(out: &mut [f32]) {
    out[0] = Affine { scale: 2.0, scale: 3.0, shift: 0.0 }.shift;
}

#[tile_kernel]
fn field_of_an_enum(mode: Mode, out: &mut [f32]) {
    out[0] = mode.0;
}

#[tile_kernel]
fn misspelt_variant(mode: Mode, out: &mut [bool]) {
    out[0] = matches!(mode, Mode::Scaeld(_));
}

#[tile_kernel]
fn variant_left_out(mode: Mode, out: &mut [f32]) {
    out[0] = match mode {
        Mode::Scaled(scale) => scale,
    };
}

#[tile_kernel]
fn enum_compared(mode: Mode, out: &mut [bool]) {
    out[0] = mode == Mode::Plain;
}

#[tile_kernel]
fn pattern_of_another_type(affine: Affine, out: &mut [bool]) {
    out[0] = matches!(affine, Mode::Plain);
}

#[tile_kernel]
fn misspelt_method(affine: Affine, out: &mut [f32]) {
    out[0] = affine.aply(1.0);
}

#[tile_kernel]
fn too_many_arguments(affine: Affine, out: &mut [f32]) {
    out[0] = affine.apply(1.0, 2.0);
}

#[tile_kernel]
fn function_as_a_method(affine: Affine, out: &mut [f32]) {
    out[0] = affine.identity().scale;
}

#[tile_kernel]
fn forgotten_mut(affine: Affine) {
    affine.invert();
}

#[tile_kernel]
fn forgotten_borrow(mut affine: Affine) {
    reset(affine);
}

#[tile_kernel]
fn changed_in_a_closure(mut affine: Affine) {
    let invert = || affine.invert();
    invert();
}

#[tile_kernel]
fn bound_not_met(out: &mut [u8]) {
    out[0] = Sum(1u8).0;
}

#[tile_kernel]
fn declared_inside() {
    struct Point(f32);
}

#[tile_kernel]
fn generic_alias_inside() {
    type Both<T> = (T, T);
}

fn main() {}
