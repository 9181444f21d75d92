use tile_kernel::prelude::*;

#[tile_type]
fn not_a_type() {}

#[tile_impl]
struct NotAnImpl;

#[tile_type]
#[allow(non_camel_case_types)]
type real = f32;

#[tile_type]
struct Buffer(f32);

#[tile_type]
enum Never {}

#[tile_type]
struct Several<const N: usize>([f32; N]);

#[tile_type]
struct Unbounded<T>(T);

#[tile_type]
struct Node {
    next: Option<Node>,
}

#[tile_type]
struct Named {
    name: String,
}

#[tile_type]
struct Conditional {
    #[cfg(unix)]
    value: f32,
}

#[tile_type]
type Row<'a> = &'a [f32];

#[tile_type]
struct Rows<'a>(Row<'a>);

#[tile_type]
struct A(f32);

#[tile_impl]
impl Default for A {
    fn default() -> Self {
        A(0.0)
    }
}

#[tile_type]
struct B(f32);

#[tile_impl]
impl B {
    const ONE: f32 = 1.0;
}

#[tile_type]
struct C(f32);

#[tile_impl]
impl C {
    fn even(&self) -> bool {
        !self.odd()
    }

    fn odd(&self) -> bool {
        !self.even()
    }
}

#[tile_type]
struct D(f32);

#[tile_impl]
impl D {
    fn reset(&self) {
        self.0 = 0.0;
    }
}

#[tile_type]
enum E {
    Value(f32),
}

#[tile_impl]
impl E {
    fn reset(&mut self) {
        match self {
            Self::Value(value) => *value = 0.0,
        }
    }
}

#[tile_type]
struct Holder(Tile<f32>);

#[tile_kernel]
fn tile_as_an_argument(holder: Holder) {}

#[tile_kernel]
fn borrowed_argument(a: &A) {}

#[tile_kernel]
fn argument_with_a_shape(#[shape(n)] a: A) {}

#[tile_kernel]
fn name_of_a_field_taken(a: A, a_0: f32) {}

#[tile_kernel(grid = (a,))]
fn whole_struct_in_a_grid(a: A) {}

#[tile_type]
type Alias = A;

#[tile_impl]
impl Alias {}

#[tile_kernel(T = [Holder])]
fn struct_as_an_element<T: Float>(x: &[T]) {}

fn main() {
    let x = Device::cpu().zeros::<f32>(1).unwrap();
    let _ = (borrowed_argument(&A(1.0)), struct_as_an_element(&x));
}
