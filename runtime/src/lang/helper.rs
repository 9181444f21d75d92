//! A plain function may hide a helper from the CPU, but not from the GPU, which reads the helper's
//! macro. So a kernel wraps its first argument in a type that only a helper takes.

use std::marker::PhantomData;

/// The wrapper.
pub struct FromKernel<T>(T);

/// A helper's first parameter, written as `T`: that itself from the host, or else the wrapper.
pub trait Takes<T>: Sized {
    /// The argument for a function whose parameter is `Self`.
    fn wrap(parameter: PhantomData<Self>, value: T) -> Self;

    /// The argument as it was written.
    fn value(self) -> T;
}

impl<T> Takes<T> for T {
    fn wrap(_: PhantomData<Self>, value: T) -> Self {
        value
    }

    fn value(self) -> T {
        self
    }
}

impl<T> Takes<T> for FromKernel<T> {
    fn wrap(_: PhantomData<Self>, value: T) -> Self {
        Self(value)
    }

    fn value(self) -> T {
        self.0
    }
}

/// Holds for the first parameter of a helper.
#[diagnostic::on_unimplemented(
    message = "a plain function is hiding the `#[tile_fn]` of this name",
    label = "the CPU would call one, and the GPU the other",
    note = "mark the plain function `#[tile_fn]` too, rename it, or call the helper by its path"
)]
pub trait IsHelper {}

#[diagnostic::do_not_recommend]
impl<T> IsHelper for PhantomData<FromKernel<T>> {}

/// Comes after the call. By then a plain function has fixed the parameter's type, and a helper has
/// left it for this to infer.
pub fn called_a_helper(_parameter: impl IsHelper) {}
