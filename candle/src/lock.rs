//! Takes the locks of a launch's storages.
//!
//! candle lends a storage only to a callback, so each lock is one level of a recursion. They are taken
//! in order of address, as candle's in-place ops take theirs.

use std::cell::Cell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

#[cfg(feature = "cuda")]
use candle_core::CudaStorage;
use candle_core::{CpuStorage, CustomOp1, Error, InplaceOp1, Layout, Result, Shape};
use candle_core::{Storage, Tensor, bail};

use crate::argument::{Lent, Source};
use crate::element::Borrowed;

/// How long to wait for a second write lock before letting go of all.
const PATIENCE: Duration = Duration::from_millis(20);

type Then<'f> = &'f mut dyn FnMut(Vec<Lent<'_>>) -> Result<()>;

/// Calls `then` once, with the memory of each source, in their order.
pub(crate) fn with_memory(sources: Vec<Source<'_>>, then: Then<'_>) -> Result<()> {
    let address = |tensor: &Tensor| std::ptr::from_ref(&*tensor.storage_and_layout().0).addr();
    let entry = |(source, number): (_, _)| Entry {
        address: Source::tensor(&source).map(address),
        number,
        source,
    };
    let mut entries: Vec<_> = sources.into_iter().zip(1..).map(entry).collect();
    entries.sort_by_key(|entry| entry.address);
    entries.windows(2).try_for_each(|pair| check_aliasing(&pair[0], &pair[1]))?;
    loop {
        let mut attempt = Attempt { then, is_writing: false, waiter: None };
        attempt.lock(&mut entries, Vec::new())?;
        match attempt.waiter {
            // It ends once the contended lock has been free.
            Some(waiter) => drop(waiter.join()),
            None => return Ok(()),
        }
    }
}

struct Entry<'t> {
    /// That of the storage, unless it is new.
    address: Option<usize>,
    number: usize,
    source: Source<'t>,
}

fn check_aliasing(first: &Entry<'_>, second: &Entry<'_>) -> Result<()> {
    let writes = [first, second].iter().any(|entry| matches!(entry.source, Source::Write(_)));
    if writes && first.address == second.address {
        bail!(
            "tensors {} and {} of the launch share storage, and one is written in place; `copy` the \
             other, or pass the whole tensor once and divide its view with `split_at`",
            first.number,
            second.number
        )
    }
    Ok(())
}

struct Attempt<'f> {
    then: Then<'f>,
    is_writing: bool,
    /// The thread that still waits for a lock, if the attempt was given up.
    waiter: Option<JoinHandle<Result<()>>>,
}

impl Attempt<'_> {
    fn lock(&mut self, entries: &mut [Entry<'_>], mut held: Vec<Lent<'_>>) -> Result<()> {
        let Some((Entry { number, source, .. }, rest)) = entries.split_first_mut() else {
            held.sort_unstable_by_key(|lent| lent.number);
            return (self.then)(held);
        };
        let (number, (_, dtype, layout)) = (*number, source.describe());
        let mut axes = layout.dims().iter().zip(layout.stride());
        let writes = matches!(source, Source::Write(_));
        if writes && axes.any(|(&dim, &stride)| dim > 1 && stride == 0) {
            bail!(
                "tensor {number} of the launch is broadcast, so it cannot be written in place; use `contiguous`"
            )
        }
        let was_writing = self.is_writing;
        self.is_writing |= writes;
        let mut waiter = None;
        let next = |storage: Borrowed<'_>| {
            storage.lend(|memory| {
                let mut held: Vec<Lent<'_>> = held;
                held.push(Lent { number, dtype, layout, memory });
                self.lock(rest, held)
            })
        };
        match source {
            Source::Read(tensor) => read(tensor, next)?,
            Source::Write(tensor) if was_writing => waiter = try_write(tensor, next)?,
            Source::Write(tensor) => write(tensor, next)?,
            Source::New(Storage::Cpu(storage), _) => next(Borrowed::CpuMut(storage))?,
            #[cfg(feature = "cuda")]
            Source::New(Storage::Cuda(storage), _) => next(Borrowed::CudaMut(storage))?,
            Source::New(..) => unreachable!("the launch has checked its device"),
        }
        self.waiter = self.waiter.take().or(waiter);
        Ok(())
    }
}

/// Unlike that of `storage_and_layout`, an op's read lock can be taken twice while a writer waits.
fn read(tensor: &Tensor, then: impl FnOnce(Borrowed<'_>) -> Result<()>) -> Result<()> {
    let mut result = None;
    let keep = |storage: Borrowed<'_>| {
        result = Some(then(storage));
        Ok(())
    };
    let unused = tensor.apply_op1_no_bwd(&Visit(Cell::new(Some(keep))));
    result.unwrap_or(unused.map(drop))
}

fn write(tensor: &Tensor, then: impl FnOnce(Borrowed<'_>) -> Result<()>) -> Result<()> {
    tensor.inplace_op1(&Visit(Cell::new(Some(then))))
}

/// As [`write`], but if the lock is not free soon, returns the thread that waits for it.
///
/// candle's `b + a` holds `b` while it waits for `a`, so to hold `a` and wait for `b` could deadlock.
/// candle has no `try_write`, so another thread waits, and holds the lock for this one.
fn try_write(
    tensor: &Tensor,
    then: impl FnOnce(Borrowed<'_>) -> Result<()>,
) -> Result<Option<JoinHandle<Result<()>>>> {
    let (tensor, (lend, loan), (release, released)) =
        (tensor.clone(), mpsc::channel(), mpsc::channel::<()>());
    let holder = thread::Builder::new().spawn(move || {
        write(&tensor, |storage| {
            // SAFETY: this thread keeps the lock until `release` is dropped, and the receiver is done
            // with the storage by then: `then` cannot keep it, and what the channel still holds is never used.
            let storage =
                unsafe { std::mem::transmute::<Borrowed<'_>, Borrowed<'static>>(storage) };
            if lend.send(storage).is_ok() {
                _ = released.recv();
            }
            Ok(())
        })
    })?;
    let result = match loan.recv_timeout(PATIENCE) {
        Ok(storage) => then(storage),
        Err(RecvTimeoutError::Timeout) => return Ok(Some(holder)),
        Err(RecvTimeoutError::Disconnected) => Ok(()),
    };
    drop(release);
    holder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    result.map(|()| None)
}

/// An op that only calls its closure.
struct Visit<F>(Cell<Option<F>>);

impl<F: FnOnce(Borrowed<'_>) -> Result<()>> Visit<F> {
    fn call(&self, storage: Borrowed<'_>) -> Result<()> {
        self.0.take().expect("candle runs an op once")(storage)
    }

    /// An error is the one result that allocates nothing.
    fn call_without_output<S>(&self, storage: Borrowed<'_>) -> Result<(S, Shape)> {
        self.call(storage).and(Err(Error::Msg(String::new())))
    }
}

impl<F: FnOnce(Borrowed<'_>) -> Result<()>> CustomOp1 for Visit<F> {
    fn name(&self) -> &'static str {
        "tile kernel"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.call_without_output(Borrowed::Cpu(storage))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(&self, storage: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        self.call_without_output(Borrowed::Cuda(storage))
    }
}

impl<F: FnOnce(Borrowed<'_>) -> Result<()>> InplaceOp1 for Visit<F> {
    fn name(&self) -> &'static str {
        "tile kernel"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> Result<()> {
        self.call(Borrowed::CpuMut(storage))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(&self, storage: &mut CudaStorage, _: &Layout) -> Result<()> {
        self.call(Borrowed::CudaMut(storage))
    }
}
