//! What warm launches do to memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::{fs, thread};

use tile_kernel::Error;
use tile_kernel::cudarc::driver::sys;
use tile_kernel::prelude::*;

use crate::kernels::{add, adjust, double, double_grid};
use crate::mock;
use crate::process::on_each_driver;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// This process's own, so that other tests on the GPU do not count.
fn device_bytes() -> u64 {
    if let Some(counters) = mock::try_counters() {
        return counters.bytes.get() + counters.objects.get();
    }
    let (mut pool, mut bytes) = (std::ptr::null_mut(), 0_u64);
    let used = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
    // SAFETY: the driver has started, and the pointers are to locals of the right types.
    unsafe {
        sys::cuDeviceGetDefaultMemPool(&mut pool, 0).result().unwrap();
        sys::cuMemPoolGetAttribute(pool, used, (&raw mut bytes).cast()).result().unwrap();
    }
    bytes
}

/// A launch of 1,024 elements leaves out a candidate.
#[tile_kernel(BLOCK = tune([2048, 512, 256]), requires = n % BLOCK == 0, grid = (n / BLOCK,))]
fn copy_blocks<const BLOCK: usize>(#[shape(n)] x: &[f32], #[shape(n)] out: &mut [f32]) {
    let start = program_id(0) * BLOCK;
    out.tile([start], [BLOCK]).store(x.tile([start], [BLOCK]).load());
}

#[tile_type]
enum Filling {
    Zero,
    Constant(f32),
}

#[tile_kernel]
fn fill_first(out: &mut [f32], filling: Filling) {
    out[0] = if let Filling::Constant(value) = filling { value } else { 0.0 };
}

on_each_driver! {
    fn a_warm_launch_allocates_nothing(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.zeros(1024)?, device.zeros(1024)?);
        let weights = device.new_stream()?.zeros(1024)?;
        let graph = device.capture(|device| add(&x, &x, &mut out).launch(device, (4,)))?;
        let mut launch_each_kind = || {
            let before = ALLOCATIONS.get();
            add(&x, &weights, &mut out).launch(device, (4,))?;
            double(&mut out).launch_with(device, double_grid)?;
            adjust(x.view([512, 2])?.t(), out.view_mut([2, 512])?, Some(x.as_view()), true).launch(device, (2,))?;
            copy_blocks(&x, &mut out).run(device)?;
            for filling in [Filling::Zero, Filling::Constant(1.0)] {
                fill_first(&mut out, filling).launch(device, (1,))?;
            }
            graph.launch()?;
            Ok::<_, Error>(ALLOCATIONS.get() - before)
        };
        assert!(launch_each_kind()? > 0);
        assert_eq!(launch_each_kind()?, 0);
        Ok(())
    }

    /// Half of the threads share a stream, and all read one buffer.
    fn a_million_launches_leave_memory_flat(device: &Device) -> Result<(), Error> {
        let x = device.zeros(256)?;
        let mut workers = Vec::new();
        for worker in 0..8 {
            let device = if worker < 4 { device.clone() } else { device.new_stream()? };
            workers.push((device.zeros(256)?, device));
        }
        let mut launch_pairs = |pairs: usize| {
            let work = |(out, device): &mut (Buffer<f32>, Device)| {
                for _ in 0..pairs {
                    add(&x, &x, &mut *out).launch(device, (1,)).unwrap();
                    double(&mut *out).launch_with(device, double_grid).unwrap();
                }
                device.synchronize().unwrap();
            };
            thread::scope(|scope| workers.iter_mut().for_each(|each| drop(scope.spawn(|| work(each)))));
            (resident_kib(), device_bytes())
        };
        let (warm, end) = (launch_pairs(2_500), launch_pairs(62_500));
        println!("host KiB and device bytes: {warm:?} when warm, {end:?} after a million launches");
        assert!(end.0 < warm.0 + 512 && end.1 == warm.1);
        Ok(())
    }
}
