//! What a launch takes, and the view that each argument becomes.

use std::marker::PhantomData;
use std::vec::IntoIter;

use candle_core::{DType, Device, Error, Layout, Result, Storage, Tensor, bail};
use tile_kernel::{View, ViewMut};

use crate::element::{Element, Flat, Memory};

/// A tensor that a kernel reads; see [`input`].
pub struct Input<'t, T, const RANK: usize>(&'t Tensor, PhantomData<T>);

/// A tensor that a kernel may write; see [`in_place`].
pub struct InPlace<'t, T, const RANK: usize>(&'t Tensor, PhantomData<T>);

/// Passes a tensor with any strides and offset as a [`View`]. A scalar has the shape `[1]`.
pub fn input<T: Element, const RANK: usize>(tensor: &Tensor) -> Input<'_, T, RANK> {
    Input(tensor, PhantomData)
}

/// Passes a tensor as a [`ViewMut`]. Its elements must be distinct, so it cannot be broadcast, and no
/// other argument may share its storage.
///
/// As with candle's own in-place ops, every tensor with that storage sees the change, and autograd
/// does not.
///
/// ```
/// use candle_core as candle;
/// use tile_kernel::prelude::*;
/// use tile_kernel_candle::{in_place, launch};
///
/// #[tile_kernel(grid = (n,))]
/// fn scale(#[shape(n)] x: &mut Tensor<f32, 1>, factor: f32) {
///     x[[program_id(0)]] *= factor;
/// }
///
/// let x = candle::Tensor::new(&[[1f32, 2.0], [3.0, 4.0]], &candle::Device::cuda_if_available(0)?)?;
/// let (column, factor) = (x.get_on_dim(1, 1)?, 10.0);
/// launch(in_place(&column), move |device, column| scale(column, factor).run(device))?;
/// assert_eq!(x.to_vec2::<f32>()?, [[1.0, 20.0], [3.0, 40.0]]);
/// # Ok::<(), candle::Error>(())
/// ```
pub fn in_place<T: Element, const RANK: usize>(tensor: &Tensor) -> InPlace<'_, T, RANK> {
    InPlace(tensor, PhantomData)
}

/// An [`input`], an [`in_place`] tensor or a `&mut` [`Output`](crate::Output); or an `Option`, an array
/// or a tuple of those, nested to any depth.
pub trait Arguments<'t> {
    /// The same, with a view in place of each tensor.
    type Views<'a>;

    /// Lists the tensors in order.
    #[doc(hidden)]
    fn list(self, listing: &mut Listing<'t>);

    /// Takes the memory of what `list` listed.
    #[doc(hidden)]
    fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>>;
}

/// A launch's tensors, and whether each `Option` is `Some`.
#[derive(Default)]
pub struct Listing<'t> {
    pub(crate) sources: Vec<Source<'t>>,
    pub(crate) options: Vec<bool>,
}

/// Where an argument's memory comes from.
pub(crate) enum Source<'t> {
    Read(&'t Tensor),
    Write(&'t Tensor),
    New(&'t mut Storage, &'t Layout),
}

impl<'t> Source<'t> {
    pub(crate) fn tensor(&self) -> Option<&'t Tensor> {
        if let Self::Read(tensor) | Self::Write(tensor) = self { Some(tensor) } else { None }
    }

    pub(crate) fn describe(&self) -> (Device, DType, &'t Layout) {
        match self {
            Self::Read(tensor) | Self::Write(tensor) => {
                (tensor.device().clone(), tensor.dtype(), tensor.layout())
            }
            Self::New(storage, layout) => (storage.device(), storage.dtype(), layout),
        }
    }
}

/// The memory of one argument.
pub(crate) struct Lent<'a> {
    /// Its place among the launch's tensors, from 1.
    pub(crate) number: usize,
    pub(crate) dtype: DType,
    pub(crate) layout: &'a Layout,
    pub(crate) memory: Memory<'a>,
}

/// What is left of a [`Listing`], once its memory is at hand.
pub struct Loans<'a> {
    pub(crate) tensors: IntoIter<Lent<'a>>,
    pub(crate) options: IntoIter<bool>,
}

/// Checks the next argument's dtype and rank, and has `shape` give it its offset, shape and strides.
fn take<'a, T: Element, const RANK: usize, V>(
    lent: &mut Loans<'a>,
    shape: impl FnOnce(Flat<'a, T>, usize, [usize; RANK], [usize; RANK]) -> ShapeResult<V>,
) -> Result<V> {
    let Lent { number, dtype, layout, memory } = lent.tensors.next().expect("it was listed");
    let Some(flat) = T::select(memory) else {
        bail!(
            "tensor {number} of the launch is {dtype:?}, but the kernel takes {:?}; use `to_dtype`",
            T::CANDLE_DTYPE
        )
    };
    let (dims, strides) = match layout.dims() {
        [] => (&[1][..], &[1][..]),
        dims => (dims, layout.stride()),
    };
    let (Ok(dims), Ok(strides)) = (dims.try_into(), strides.try_into()) else {
        bail!(
            "tensor {number} of the launch has the shape {:?}, but the kernel takes rank {RANK}; use `reshape`",
            layout.dims()
        )
    };
    // An empty tensor's offset may lie past its storage.
    let offset = if layout.dims().contains(&0) { 0 } else { layout.start_offset() };
    shape(flat, offset, dims, strides)
        .map_err(|error| Error::msg(format!("tensor {number} of the launch: {error}")))
}

type ShapeResult<V> = std::result::Result<V, tile_kernel::Error>;

pub(crate) fn take_mut<'a, T: Element, const RANK: usize>(
    lent: &mut Loans<'a>,
) -> Result<ViewMut<'a, T, RANK>> {
    take(lent, |flat, offset, dims, strides| match flat {
        Flat::Exclusive(all) => all.slice(offset..)?.strided(dims, strides),
        Flat::Shared(_) => unreachable!("it was listed for writing"),
    })
}

impl<'t, T: Element, const RANK: usize> Arguments<'t> for Input<'t, T, RANK> {
    type Views<'a> = View<'a, T, RANK>;

    fn list(self, listing: &mut Listing<'t>) {
        listing.sources.push(Source::Read(self.0));
    }

    fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>> {
        take(lent, |flat, offset, dims, strides| match flat {
            Flat::Shared(all) => all.slice(offset..)?.strided(dims, strides),
            Flat::Exclusive(_) => unreachable!("it was listed for reading"),
        })
    }
}

impl<'t, T: Element, const RANK: usize> Arguments<'t> for InPlace<'t, T, RANK> {
    type Views<'a> = ViewMut<'a, T, RANK>;

    fn list(self, listing: &mut Listing<'t>) {
        listing.sources.push(Source::Write(self.0));
    }

    fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>> {
        take_mut(lent)
    }
}

impl<'t, A: Arguments<'t>> Arguments<'t> for Option<A> {
    type Views<'a> = Option<A::Views<'a>>;

    fn list(self, listing: &mut Listing<'t>) {
        listing.options.push(self.is_some());
        self.into_iter().for_each(|each| each.list(listing));
    }

    fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>> {
        (lent.options.next() == Some(true)).then(|| A::views(lent)).transpose()
    }
}

impl<'t, A: Arguments<'t>, const N: usize> Arguments<'t> for [A; N] {
    type Views<'a> = [A::Views<'a>; N];

    fn list(self, listing: &mut Listing<'t>) {
        self.into_iter().for_each(|each| each.list(listing));
    }

    fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>> {
        let views = (0..N).map(|_| A::views(lent)).collect::<Result<Vec<_>>>()?;
        Ok(views.try_into().ok().expect("there are N"))
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        tuples!($($rest)*);

        #[allow(non_snake_case)]
        impl<'t, $first: Arguments<'t>, $($rest: Arguments<'t>),*> Arguments<'t> for ($first, $($rest),*) {
            type Views<'a> = ($first::Views<'a>, $($rest::Views<'a>),*);

            fn list(self, listing: &mut Listing<'t>) {
                let ($first, $($rest),*) = self;
                $first.list(listing);
                $($rest.list(listing);)*
            }

            fn views<'a>(lent: &mut Loans<'a>) -> Result<Self::Views<'a>> {
                Ok(($first::views(lent)?, $($rest::views(lent)?),*))
            }
        }
    };
}
tuples!(A B C D E F G H I J K L);
