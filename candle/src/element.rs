//! The element types that both libraries have, and candle's storage as flat views of them.

use candle_core::{CpuStorage, DType, Result, backend::BackendStorage, bail};
#[cfg(feature = "cuda")]
use candle_core::{CudaStorage, cuda::CudaStorageSlice};
#[cfg(feature = "cuda")]
use tile_kernel::{IntoView, IntoViewMut};
use tile_kernel::{View, ViewMut, bf16, f8e4m3, f16};

/// `u8`, `u32`, `i16`, `i32`, `i64`, `f16`, `bf16`, `f32`, `f64` or `f8e4m3`.
pub trait Element: tile_kernel::Element {
    /// candle's name for it.
    const CANDLE_DTYPE: DType;

    #[doc(hidden)]
    fn select(memory: Memory<'_>) -> Option<Flat<'_, Self>>;
}

/// All of one storage.
pub enum Flat<'a, T> {
    Shared(View<'a, T>),
    Exclusive(ViewMut<'a, T>),
}

/// A storage that is locked, or owned.
pub(crate) enum Borrowed<'a> {
    Cpu(&'a CpuStorage),
    CpuMut(&'a mut CpuStorage),
    #[cfg(feature = "cuda")]
    Cuda(&'a CudaStorage),
    #[cfg(feature = "cuda")]
    CudaMut(&'a mut CudaStorage),
}

macro_rules! elements {
    ($($dtype:ident $type:ty),*) => {
        /// A [`Flat`] of any element type.
        pub enum Memory<'a> {
            $($dtype(Flat<'a, $type>),)*
        }

        $(impl Element for $type {
            const CANDLE_DTYPE: DType = DType::$dtype;

            fn select(memory: Memory<'_>) -> Option<Flat<'_, Self>> {
                if let Memory::$dtype(flat) = memory { Some(flat) } else { None }
            }
        })*

        impl Borrowed<'_> {
            /// Calls `then` with a view of the whole storage.
            pub(crate) fn lend(self, then: impl FnOnce(Memory<'_>) -> Result<()>) -> Result<()> {
                // Each cast changes nothing, but for fp8, where the libraries have a type each.
                match self {
                    $(Self::Cpu(CpuStorage::$dtype(values)) => {
                        // SAFETY: both types are the same plain bits, and the borrow is the vector's.
                        let values = unsafe { &*(values.as_slice() as *const [_] as *const [$type]) };
                        View::with_slice(values, |view| then(Memory::$dtype(Flat::Shared(view))))
                    }
                    Self::CpuMut(CpuStorage::$dtype(values)) => {
                        // SAFETY: as above.
                        let values = unsafe { &mut *(values.as_mut_slice() as *mut [_] as *mut [$type]) };
                        ViewMut::with_slice(values, |view| then(Memory::$dtype(Flat::Exclusive(view))))
                    }
                    #[cfg(feature = "cuda")]
                    Self::Cuda(CudaStorage { slice: CudaStorageSlice::$dtype(slice), .. }) => {
                        // SAFETY: both types are the same plain bits.
                        let slice = unsafe { slice.transmute::<$type>(slice.len()) };
                        then(Memory::$dtype(Flat::Shared(slice.as_ref().expect(SAME_SIZE).into_view())))
                    }
                    #[cfg(feature = "cuda")]
                    Self::CudaMut(CudaStorage { slice: CudaStorageSlice::$dtype(slice), .. }) => {
                        // SAFETY: as above.
                        let mut slice = unsafe { slice.transmute_mut::<$type>(slice.len()) };
                        let view = slice.as_mut().expect(SAME_SIZE).into_view_mut();
                        then(Memory::$dtype(Flat::Exclusive(view)))
                    })*
                    other => bail!("tile kernels have no type for {:?}; use `to_dtype`", other.dtype()),
                }
            }
        }
    };
}
elements!(U8 u8, U32 u32, I16 i16, I32 i32, I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64, F8E4M3 f8e4m3);

#[cfg(feature = "cuda")]
const SAME_SIZE: &str = "the two types have one size";

impl Borrowed<'_> {
    fn dtype(&self) -> DType {
        match self {
            Self::Cpu(storage) => storage.dtype(),
            Self::CpuMut(storage) => storage.dtype(),
            #[cfg(feature = "cuda")]
            Self::Cuda(storage) => storage.dtype(),
            #[cfg(feature = "cuda")]
            Self::CudaMut(storage) => storage.dtype(),
        }
    }
}

/// Calls a function that is generic over the floats of `tile-kernel-ops`, for a tensor's dtype.
#[cfg(feature = "ops")]
macro_rules! for_float {
    ($name:expr, $tensor:expr, $function:ident $arguments:tt) => {
        match $tensor.dtype() {
            candle_core::DType::F32 => $function::<f32> $arguments,
            candle_core::DType::F16 => $function::<tile_kernel::f16> $arguments,
            candle_core::DType::BF16 => $function::<tile_kernel::bf16> $arguments,
            other => candle_core::bail!("`{}` takes F32, F16 or BF16, not {other:?}; use `to_dtype`", $name),
        }
    };
}
#[cfg(feature = "ops")]
pub(crate) use for_float;
