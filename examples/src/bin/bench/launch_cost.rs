//! An add of 1024 elements: what the timer reads for next to no work, and what the host pays.

use std::ffi::CString;
use std::ptr::{from_mut, null_mut};
use std::time::Instant;

use tile_kernel::cudarc::driver::{result, sys};
use tile_kernel::prelude::*;
use tile_kernel_examples::workloads::{Expected, Input, Outcome};
use tile_kernel_ops::kernels::{add, add_relu};

use crate::child::{Message, send};
use crate::report::Row;
use crate::timer::{FULL, Timer};

const LEN: usize = 1024;
const LAUNCHES: u32 = 10_000;
const ROUNDS: usize = 15;

fn inputs(device: &Device) -> Outcome<(Input<f32>, Input<f32>)> {
    Ok((Input::normal(device, LEN, 1)?, Input::normal(device, LEN, 2)?))
}

pub fn timer_floor(device: &Device, id: &str) -> Outcome {
    let ((x, y), mut out) = (inputs(device)?, device.upload(&[f32::NAN; LEN])?);
    let mut launch = || Ok(add(&*x, &*y, &mut out).launch(device, (1,))?);
    launch()?;
    let runs = [Timer::new(device)?.measure(FULL, launch)?];
    let error = Expected::each(|i| x.at(i) + y.at(i)).compare(&out.to_vec()?)?;
    send(&Message::Row(Row::timed(id, "", "", &runs, error)));
    Ok(())
}

/// An untuned launch, a tuned one, and `cuLaunchKernel` on the first one's cubin, in turns.
pub fn launch(device: &Device, id: &str) -> Outcome {
    let (x, y) = inputs(device)?;
    let poisoned = || device.upload(&[f32::NAN; LEN]);
    let (mut out, mut tuned_out, mut bare_out) = (poisoned()?, poisoned()?, poisoned()?);
    let mut bare = Bare::new(device, &x, &y, &mut bare_out)?;
    let mut runs = [const { Vec::new() }; 3];
    for _ in 0..=ROUNDS {
        runs[0].push(per_launch(device, || add(&*x, &*y, &mut out).launch(device, (1,)))?);
        runs[1].push(per_launch(device, || {
            add_relu(&*x, &*y, &mut tuned_out).launch_with(device, add_relu::grid)
        })?);
        // SAFETY: the three buffers outlive the launches, which `per_launch` waits for.
        runs[2].push(per_launch(device, || Ok(unsafe { bare.launch() }?))?);
    }

    let row = |solution, runs: &[Vec<f64>], out: &Buffer<f32>, least: f64| -> Outcome<Row> {
        let error = Expected::each(|i| (x.at(i) + y.at(i)).max(least)).compare(&out.to_vec()?)?;
        Ok(Row::timed(id, solution, "", &runs[1..], error))
    };
    send(&Message::Row(row("", &runs[0], &out, f64::MIN)?));
    send(&Message::Row(row("tuned", &runs[1], &tuned_out, 0.0)?));
    let bare = row("", &runs[2], &bare_out, f64::MIN)?;
    send(&Message::Row(Row { peer: "cuLaunchKernel".to_owned(), ..bare }));
    Ok(())
}

/// Wall-clock microseconds, over many launches and one synchronisation.
fn per_launch(
    device: &Device,
    mut launch: impl FnMut() -> Result<(), tile_kernel::Error>,
) -> Outcome<Vec<f64>> {
    device.synchronize()?;
    let began = Instant::now();
    (0..LAUNCHES).try_for_each(|_| launch())?;
    device.synchronize()?;
    Ok(vec![began.elapsed().as_secs_f64() * 1e6 / f64::from(LAUNCHES)])
}

/// `tk::Launch` of the compiler's calling convention.
#[repr(C)]
struct Header {
    /// `add` has no faults, so it never looks at where to report them.
    ticket: [u64; 4],
    kernel: u32,
    programs: [u32; 3],
    first: [u32; 2],
}

/// A launch of `add` with everything worked out in advance.
struct Bare {
    function: sys::CUfunction,
    stream: sys::CUstream,
    threads: u32,
    shared_bytes: u32,
    header: Header,
    /// The address and length of each.
    slices: [[u64; 2]; 3],
}

impl Bare {
    fn new(
        device: &Device,
        x: &Buffer<f32>,
        y: &Buffer<f32>,
        out: &mut Buffer<f32>,
    ) -> Outcome<Self> {
        let lowering = add(x, y, &mut *out).report(device)?.lowering;
        let (Some(lowering), Some(arch), Some(stream)) = (lowering, device.arch(), device.stream())
        else {
            return Err("only a GPU has a cuLaunchKernel".into());
        };
        let compiled = lowering.compile(arch, &[])?;
        stream.context().bind_to_thread()?;
        // SAFETY: the bytes are a cubin. Its module stays loaded for as long as the context.
        let function = unsafe {
            let module = result::module::load_data(compiled.cubin.as_ptr().cast())?;
            result::module::get_function(module, CString::new(lowering.entry())?)?
        };
        let addresses = [x.as_view().as_ptr(), y.as_view().as_ptr(), out.as_view().as_ptr()];
        Ok(Self {
            function,
            stream: stream.cu_stream(),
            threads: lowering.threads(),
            shared_bytes: lowering.shared_bytes(),
            header: Header { ticket: [0; 4], kernel: 0, programs: [1; 3], first: [0; 2] },
            slices: addresses.map(|address| [address as u64, LEN as u64]),
        })
    }

    /// # Safety
    /// The buffers given to `new` must live until the launch has run.
    unsafe fn launch(&mut self) -> Result<(), result::DriverError> {
        let [x, y, out] = self.slices.each_mut().map(|slice| from_mut(slice).cast());
        let mut parameters = [from_mut(&mut self.header).cast(), x, y, out];
        let Self { function, threads, shared_bytes, stream, .. } = *self;
        let parameters = parameters.as_mut_ptr();
        // SAFETY: these are the parameters that `add` takes.
        unsafe {
            sys::cuLaunchKernel(
                function,
                1,
                1,
                1,
                threads,
                1,
                1,
                shared_bytes,
                stream,
                parameters,
                null_mut(),
            )
        }
        .result()
    }
}
