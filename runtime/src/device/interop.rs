//! Other libraries' memory as ours, and ours as cudarc's.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, CudaView, CudaViewMut, DriverError};
use cudarc::driver::{DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

use super::{Device, Recording};
use crate::element::Element;
use crate::error::{Result, fail};
use crate::memory::{IntoView, IntoViewMut, View, ViewMut, check_dims};
use crate::queue::{Access, Allocation, ForeignCapture, Owner, Queue, Use, note_shared_stream};

/// The event that the guard would record now, though the use that it must follow comes later.
fn defer(mut guard: SyncOnDrop<'_>) -> Option<&CudaEvent> {
    let SyncOnDrop::Record(target) = &mut guard else { return None };
    let (event, stream) = target.take()?;
    stream.context().is_managing_stream_synchronization().then_some(event)
}

/// Only for cudarc's own types: anyone can implement `DevicePtr`, and return any address.
macro_rules! from_cudarc {
    (shared $($type:ty),*) => {$(
        impl<'a, T: Element> IntoView<'a, T, 1> for &'a $type {
            fn into_view(self) -> View<'a, T> {
                note_shared_stream();
                let stream = DeviceSlice::stream(self);
                let (address, guard) = self.device_ptr(stream);
                View::flat(address, self.len(), Owner::Cudarc { stream, event: defer(guard) })
            }
        }
    )*};
    (mutable $($type:ty),*) => {$(
        impl<'a, T: Element> IntoViewMut<'a, T, 1> for &'a mut $type {
            fn into_view_mut(self) -> ViewMut<'a, T> {
                note_shared_stream();
                let (len, stream) = (self.len(), DeviceSlice::stream(self).clone());
                let (address, guard) = self.device_ptr_mut(&stream);
                let event = defer(guard).map(std::ptr::from_ref);
                // SAFETY: the event belongs to the slice, which is borrowed for `'a` and from here
                // on only read. Only the borrow of the stream's clone made its lifetime shorter.
                let event = event.map(|event| unsafe { &*event });
                let stream = DeviceSlice::stream(self);
                ViewMut(View::flat(address, len, Owner::Cudarc { stream, event }))
            }
        }
    )*};
}
from_cudarc!(shared CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);
from_cudarc!(mutable CudaSlice<T>, CudaViewMut<'_, T>);

impl<'a, T: Element> View<'a, T> {
    /// Sees memory that another library owns; on the CPU device, that is host memory.
    ///
    /// # Safety
    /// `data` must point to `len` initialised elements that `device` can read. They must stay
    /// allocated, and nothing may write to them, until all work that is given the view has run,
    /// every replay of a graph included. Earlier writes must be ordered before `device`'s stream.
    pub unsafe fn from_raw(device: &'a Device, data: *const T, len: usize) -> Result<Self> {
        check_dims([len])?;
        if !data.is_aligned() || data.is_null() && len > 0 {
            fail!(
                InvalidView,
                "{data:p} is not the address of a `{}`: it is null or misaligned",
                T::NAME
            );
        }
        Ok(Self::flat(data.expose_provenance() as u64, len, Owner::Foreign(&device.queue)))
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Sees memory that another library owns; on the CPU device, that is host memory.
    ///
    /// # Safety
    /// As for [`View::from_raw`], and nothing else may read the memory either.
    pub unsafe fn from_raw(device: &'a Device, data: *mut T, len: usize) -> Result<Self> {
        // SAFETY: the caller promises more than this needs.
        unsafe { View::from_raw(device, data, len) }.map(Self)
    }
}

impl<T: Element> View<'_, T> {
    /// Lends a slice of the host's to the CPU device, with no copy, while `work` runs.
    ///
    /// A graph refuses to record it, since a replay could reach freed memory.
    pub fn with_slice<R>(slice: &[T], work: impl FnOnce(View<'_, T>) -> R) -> R {
        work(Loan { data: slice.as_ptr(), len: slice.len() }.view())
    }
}

impl<T: Element> ViewMut<'_, T> {
    /// As [`View::with_slice`], to write to.
    ///
    /// ```
    /// use tile_kernel::{Device, View, ViewMut};
    ///
    /// let (from, mut to) = ([1, 2], [0; 3]);
    /// View::with_slice(&from, |from| {
    ///     ViewMut::with_slice(&mut to, |to| Device::cpu().copy(from, to.slice(1..)?))
    /// })?;
    /// assert_eq!(to, [0, 1, 2]);
    /// # Ok::<(), tile_kernel::Error>(())
    /// ```
    pub fn with_slice<R>(slice: &mut [T], work: impl FnOnce(ViewMut<'_, T>) -> R) -> R {
        work(ViewMut(Loan { data: slice.as_mut_ptr(), len: slice.len() }.view()))
    }
}

/// A borrowed slice of the host's.
struct Loan<T> {
    data: *const T,
    len: usize,
}

impl<T: Element> Loan<T> {
    fn view(&self) -> View<'_, T> {
        View::flat(self.data.expose_provenance() as u64, self.len, Owner::Host)
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        // The host reuses these addresses unseen, so no fault may leave them spoiled.
        let (start, bytes) = (self.data.addr() as u64, self.len * size_of::<T>());
        let memory = Owner::Host.use_of(start, bytes, Access::Overwrite);
        Queue::Cpu.ledger().note([memory].into_iter());
    }
}

/// A contiguous [`View`] that cudarc's cuBLAS, NCCL and copies can read.
///
/// On a stream other than its device's, each use makes the host wait for that stream.
#[derive(Clone, Copy)]
pub struct CudarcView<'a, T> {
    address: u64,
    len: usize,
    owner: Owner<'a>,
    home: &'a Arc<CudaStream>,
    element: PhantomData<&'a T>,
}

/// A contiguous [`ViewMut`] that cudarc's cuBLAS, NCCL and copies can write.
pub struct CudarcViewMut<'a, T>(CudarcView<'a, T>);

impl<'a, T: Element, const RANK: usize> View<'a, T, RANK> {
    /// The same memory as a cudarc `DevicePtr`. It must be contiguous, and on a GPU.
    pub fn as_cudarc(self) -> Result<CudarcView<'a, T>> {
        self.require_contiguous("cudarc")?;
        let Self { address, owner, .. } = self;
        let Some(home) = owner.home() else {
            fail!(WrongDevice, "cudarc takes only a GPU's memory; make this buffer on a GPU");
        };
        note_shared_stream();
        Ok(CudarcView { address, len: self.len(), owner, home, element: PhantomData })
    }
}

impl<'a, T: Element, const RANK: usize> ViewMut<'a, T, RANK> {
    /// The same memory as a cudarc `DevicePtrMut`. It must be contiguous, and on a GPU.
    pub fn as_cudarc(self) -> Result<CudarcViewMut<'a, T>> {
        self.0.as_cudarc().map(CudarcViewMut)
    }
}

impl<T> CudarcView<'_, T> {
    fn lend<'s>(&'s self, stream: &'s CudaStream, writes: bool) -> (CUdeviceptr, SyncOnDrop<'s>) {
        let at_home = **self.home == *stream;
        self.owner.expose(false);
        let access = if writes { Access::Write } else { Access::Read };
        let memory = self.owner.use_of(self.address, self.len * size_of::<T>(), access);
        if Recording::answers_for(stream, self.owner, memory) {
            return (self.address, SyncOnDrop::Sync(None));
        }
        if let Owner::Buffer(allocation) = self.owner {
            log_or_keep(allocation, stream, memory);
        }
        // The trait cannot fail, so cudarc reports an error from its next call.
        stream.context().record_err(self.order(stream, writes));
        let guard = match self.owner {
            _ if !at_home => SyncOnDrop::Sync(Some(stream)),
            Owner::Cudarc { event, .. } => SyncOnDrop::Record(event.map(|event| (event, stream))),
            _ => SyncOnDrop::Sync(None),
        };
        (self.address, guard)
    }

    fn order(&self, stream: &CudaStream, writes: bool) -> Result<(), DriverError> {
        if let (Owner::Buffer(allocation), true) = (self.owner, writes) {
            allocation.wait_for_readers(self.home)?;
            allocation.outdate_visitors();
        }
        if **self.home == *stream { Ok(()) } else { stream.join(self.home) }
    }
}

/// Logs cudarc's use of a buffer, or leaves the buffer with the graph that records that use.
fn log_or_keep(allocation: &Arc<Allocation>, stream: &CudaStream, memory: Use) {
    let uses = [(Owner::Buffer(allocation), memory.writes())].into_iter();
    let kept = ForeignCapture::of(stream)
        .and_then(|capture| capture.map(|capture| capture.keep(None, uses)).transpose());
    match kept {
        Ok(None) => _ = allocation.queue.ledger().note([memory].into_iter()),
        Ok(Some(())) => {}
        Err(error) => {
            log::error!("a buffer will never be freed, since a graph may use it: {error}");
            std::mem::forget(allocation.clone());
        }
    }
}

impl<T> DeviceSlice<T> for CudarcView<'_, T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.home
    }
}

impl<T> DeviceSlice<T> for CudarcViewMut<'_, T> {
    fn len(&self) -> usize {
        self.0.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.0.home
    }
}

impl<T> DevicePtr<T> for CudarcView<'_, T> {
    fn device_ptr<'s>(&'s self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        self.lend(stream, false)
    }
}

impl<T> DevicePtr<T> for CudarcViewMut<'_, T> {
    fn device_ptr<'s>(&'s self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        self.0.lend(stream, false)
    }
}

impl<T> DevicePtrMut<T> for CudarcViewMut<'_, T> {
    fn device_ptr_mut<'s>(&'s mut self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        self.0.lend(stream, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_refuses_a_lent_slice() {
        let mut values = [1, 2];
        let record = |view: ViewMut<'_, i32>| Device::cpu().capture(|cpu| cpu.clear(view));
        let error = ViewMut::with_slice(&mut values, record).unwrap_err();
        assert!(error.to_string().contains("cannot keep a host slice alive"), "{error}");
        assert_eq!(values, [1, 2]);
    }
}
