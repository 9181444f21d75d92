//! Checks a launch's tensors, and runs it with their memory.

use std::cell::Cell;

use candle_core::{Error, Result, bail};
use tile_kernel::Device;

use crate::argument::{Arguments, Listing, Loans, Source};
use crate::lock;

/// Calls `kernels` with the tensors' [`device`](crate::device) and a view of each.
///
/// It may launch any number of kernels, which infer the views' types and ranks. On a GPU they are queued
/// in order with candle's work, and nothing waits.
///
/// The tensors are locked meanwhile, so a candle op on one of them would never return. That is why
/// `kernels` is `Copy + 'static`: a `move` closure can hold numbers and options, but no tensor. Do not
/// reach one through a `static` either.
///
/// ```compile_fail,E0277
/// # use tile_kernel_candle::{in_place, launch};
/// let x = candle_core::Tensor::new(&[1f32], &candle_core::Device::Cpu).unwrap();
/// let alias = x.clone();
/// launch(in_place::<f32, 1>(&x), move |_, _| Ok(println!("{alias}")));
/// ```
///
/// # Errors
/// If the tensors' devices differ, if a dtype or a rank is not its view's, if an
/// [`in_place`](crate::in_place) tensor overlaps itself or shares storage with another, or if
/// `kernels` fails.
pub fn launch<'t, A, F>(arguments: A, kernels: F) -> Result<()>
where
    A: Arguments<'t>,
    F: for<'a> FnOnce(&'a Device, A::Views<'a>) -> std::result::Result<(), tile_kernel::Error>
        + Copy
        + 'static,
{
    let _running = Running::begin()?;
    let mut listing = Listing::default();
    arguments.list(&mut listing);
    let Listing { sources, options } = listing;
    let device = common_device(&sources)?;
    lock::with_memory(sources, &mut |tensors| {
        let mut loans =
            Loans { tensors: tensors.into_iter(), options: options.clone().into_iter() };
        kernels(&device, A::views(&mut loans)?).map_err(Error::wrap)
    })
}

fn common_device(sources: &[Source<'_>]) -> Result<Device> {
    let mut devices = sources.iter().map(|source| source.describe().0).zip(1..);
    let Some((first, _)) = devices.next() else {
        bail!("a launch runs on the device of its tensors; pass at least one")
    };
    if let Some((other, number)) = devices.find(|(other, _)| !other.same_device(&first)) {
        bail!(
            "tensor {number} of the launch is on {other:?}, but tensor 1 is on {first:?}; use `to_device`"
        )
    }
    crate::device(&first)
}

thread_local!(static IS_RUNNING: Cell<bool> = const { Cell::new(false) });

/// Refuses a launch inside another, whose locks it might wait for.
struct Running;

impl Running {
    fn begin() -> Result<Self> {
        if IS_RUNNING.replace(true) {
            bail!("`launch` was called inside another; pass all the tensors to the outer one")
        }
        Ok(Self)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        IS_RUNNING.set(false);
    }
}
