//! New tensors.

use std::marker::PhantomData;

use candle_core::backend::BackendDevice;
use candle_core::cpu_backend::CpuDevice;
use candle_core::op::BackpropOp;
use candle_core::{Device, Layout, Result, Shape, Storage, Tensor, bail};
use tile_kernel::ViewMut;

use crate::argument::{Arguments, Listing, Loans, Source, take_mut};
use crate::element::Element;

/// A contiguous tensor that kernels fill before candle has it. Pass `&mut output` to any number of
/// [`launch`](crate::launch)es, where it is a [`ViewMut`].
pub struct Output<T, const RANK: usize> {
    pub(crate) storage: Storage,
    pub(crate) layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element, const RANK: usize> Output<T, RANK> {
    /// Allocates it, in order with candle's work.
    pub fn zeros(shape: impl Into<Shape>, device: &Device) -> Result<Self> {
        let shape = shape.into();
        let bytes = |bytes: isize, &dim: &usize| bytes.checked_mul(dim.max(1).try_into().ok()?);
        if shape.dims().iter().try_fold(size_of::<T>() as isize, bytes).is_none() {
            bail!("the shape {shape:?} has more bytes than an address can count; correct it")
        }
        let storage = match device {
            Device::Cpu => Storage::Cpu(CpuDevice.zeros_impl(&shape, T::CANDLE_DTYPE)?),
            Device::Cuda(gpu) => Storage::Cuda(gpu.zeros_impl(&shape, T::CANDLE_DTYPE)?),
            Device::Metal(gpu) => Storage::Metal(gpu.zeros_impl(&shape, T::CANDLE_DTYPE)?),
        };
        Ok(Self { storage, layout: Layout::contiguous(shape), element: PhantomData })
    }

    /// The tensor, which autograd takes as a constant.
    pub fn into_tensor(self) -> Tensor {
        Tensor::from_storage(self.storage, self.layout.shape(), BackpropOp::none(), false)
    }
}

impl<'t, T: Element, const RANK: usize> Arguments<'t> for &'t mut Output<T, RANK> {
    type Views<'a> = ViewMut<'a, T, RANK>;

    fn list(self, listing: &mut Listing<'t>) {
        listing.sources.push(Source::New(&mut self.storage, &self.layout));
    }

    fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>> {
        take_mut(lent)
    }
}
