//! Scratch buffers, whose memory a stream keeps.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*};

use crate::process::{Sandbox, on_each_driver};
use crate::{mock, refused};

const MIB: usize = 1 << 20;

#[test]
fn on_the_cpu_what_was_never_written_is_nan() -> Result<(), Error> {
    assert!(Device::cpu().scratch::<f32>(3)?.to_vec()?.iter().all(|value| value.is_nan()));
    Ok(())
}

on_each_driver! {
    fn a_stream_reuses_its_scratch_after_all_uses(device: &Device) -> Result<(), Error> {
        let other = device.new_stream()?;
        let (mut first, mut seen) = (device.scratch::<u32>(1000)?, other.zeros(1000)?);
        first.copy_from_slice(&[7; 1000])?;
        other.copy(&first, &mut seen)?;
        let address = first.as_view().as_ptr();
        assert_ne!(device.scratch::<u32>(1000)?.as_view().as_ptr(), address);
        drop(first);

        let mut second = device.scratch::<u32>(900)?;
        device.clear(&mut second)?;
        assert_eq!((second.as_view().as_ptr(), second.len()), (address, 900));
        assert_eq!(seen.to_vec()?, [7; 1000]);
        refused(device.scratch::<u64>(usize::MAX), OutOfMemory, &["no room"]);
        refused(device.scratch::<u8>(isize::MAX as usize - 256), OutOfMemory, &["no room"]);
        assert!(device.scratch::<f16>(0)?.is_empty());
        Ok(())
    }
}

#[test]
fn kept_memory_is_bounded_and_given_back() {
    let sandbox = Sandbox::mocked(|_| {
        let (device, counters) = (Device::cuda(0)?, mock::counters());
        let own = counters.bytes.get();
        let kept = || (counters.bytes.get() - own) as usize;
        drop((0..20).map(|_| device.scratch::<u8>(4096)).collect::<Result<Vec<_>, _>>()?);
        assert_eq!(kept(), 16 * 4096);

        counters.memory_limit.set(counters.bytes.get());
        drop(device.zeros::<u8>(8 * 4096)?);
        assert_eq!(kept(), 0, "an allocation that does not fit takes the kept memory");

        counters.memory_limit.set(1 << 30);
        drop([device.scratch::<u8>(512 * MIB)?, device.scratch(MIB)?]);
        assert_eq!(kept(), MIB, "the oldest block goes first");
        drop(device);
        assert_eq!(counters.bytes.get(), 0);
        Ok(())
    });
    sandbox.step("").run();
}
