//! A linear layer, of floats or quantised.

use tile_kernel::{Buffer, Device, Error, ModelFloat, ViewMut};
use tile_kernel_ops::{self as ops, Input, MatmulOptions, QuantisedMatrix};

/// Weights `w` of `[outputs, inputs]`.
pub(crate) enum Linear<T> {
    Floats(Buffer<T>, [usize; 2]),
    Quantised(QuantisedMatrix),
}

impl<T: ModelFloat> Linear<T> {
    /// `out = x · wᵀ`.
    pub fn apply(&self, device: &Device, x: Input<T>, out: ViewMut<T, 2>) -> Result<(), Error> {
        self.multiply(device, x, out, MatmulOptions::default())
    }

    /// `out += x · wᵀ`.
    pub fn add_to(&self, device: &Device, x: Input<T>, out: ViewMut<T, 2>) -> Result<(), Error> {
        self.multiply(device, x, out, MatmulOptions { accumulate: true, ..Default::default() })
    }

    /// `out = silu(x · gateᵀ) ∘ (x · upᵀ)`, where `w` is `gate` above `up`.
    pub fn swiglu(&self, device: &Device, x: Input<T>, out: ViewMut<T, 2>) -> Result<(), Error> {
        let [rows, half] = out.shape();
        if let Self::Floats(w, shape) = self {
            let (gate, up) = w.view(*shape)?.split_at(0, half)?;
            return ops::matmul_swiglu(device, x, gate.t(), up.t(), out);
        }
        let mut both = device.scratch(rows * 2 * half)?;
        self.apply(device, x, both.view_mut([rows, 2 * half])?)?;
        let (gate, up) = both.view([rows, 2 * half])?.split_at(1, half)?;
        ops::swiglu(device, gate, up, out)
    }

    fn multiply(
        &self,
        device: &Device,
        x: Input<T>,
        out: ViewMut<T, 2>,
        options: MatmulOptions<T>,
    ) -> Result<(), Error> {
        match self {
            Self::Floats(w, shape) => ops::matmul(device, x, w.view(*shape)?.t(), out, options),
            Self::Quantised(w) => ops::matmul_quantised(device, x, w, out, options),
        }
    }
}
