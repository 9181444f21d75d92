//! The left side of a product.

use tile_kernel::{Buffer, Device, Error, ModelFloat, View};

/// What a product multiplies: a view, or its rows under [`Input::rms_norm`].
#[derive(Clone, Copy, Debug)]
pub struct Input<'a, T: ModelFloat> {
    pub(crate) x: View<'a, T, 2>,
    pub(crate) norm: Option<View<'a, T>>,
    pub(crate) epsilon: f32,
}

impl<'a, T: ModelFloat> From<View<'a, T, 2>> for Input<'a, T> {
    fn from(x: View<'a, T, 2>) -> Self {
        Self { x, norm: None, epsilon: 0.0 }
    }
}

impl<'a, T: ModelFloat> Input<'a, T> {
    /// The [`rms_norm`](crate::rms_norm) of `x`. With one row, the product's own launch computes it.
    ///
    /// ```
    /// use tile_kernel::prelude::*;
    /// use tile_kernel_ops::{Input, matmul};
    ///
    /// let device = Device::auto()?;
    /// let (x, ones) = (device.upload(&[8.0f32, 8.0])?, device.upload(&[1.0; 2])?);
    /// let (x, mut out) = (Input::rms_norm(x.view([1, 2])?, &ones, 1e-6)?, device.zeros(1)?);
    /// matmul(&device, x, ones.view([1, 2])?.t(), out.view_mut([1, 1])?, Default::default())?;
    /// assert!((out.to_vec()?[0] - 2.0).abs() < 1e-5);
    /// # Ok::<(), tile_kernel::Error>(())
    /// ```
    #[cfg(feature = "rows")]
    pub fn rms_norm(
        x: View<'a, T, 2>,
        weight: impl tile_kernel::IntoView<'a, T, 1>,
        epsilon: f32,
    ) -> Result<Self, Error> {
        let weight = weight.into_view();
        let vectors = [("weight", weight.shape())];
        crate::rows::check_norm("Input::rms_norm", x.shape(), &[], &vectors, epsilon)?;
        Ok(Self { x, norm: Some(weight), epsilon })
    }

    /// The rows as a view, for a kernel that takes no norm. If they must be written out, `held` gets them.
    pub(crate) fn written<'b>(
        self,
        device: &Device,
        held: &'b mut Option<Buffer<T>>,
    ) -> Result<View<'b, T, 2>, Error>
    where
        'a: 'b,
    {
        #[cfg(feature = "rows")]
        if let Some(weight) = self.norm {
            let (rows, shape) = (held.insert(device.scratch(self.x.len())?), self.x.shape());
            crate::rms_norm(device, self.x, weight, rows.view_mut(shape)?, self.epsilon)?;
            return rows.view(shape);
        }
        Ok(self.x)
    }
}
