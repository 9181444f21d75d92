//! The example programs with products, in every config. Each checks its own results.

use std::cell::RefCell;

use tile_kernel::Error;
use tile_kernel_tests::devices::each_lowering;

thread_local!(static CHOSEN: RefCell<Option<tile_kernel::Device>> = const { RefCell::new(None) });

/// Hides the prelude's `Device` from a program, so that the test chooses where it runs.
struct Device;

impl Device {
    fn auto() -> Result<tile_kernel::Device, Error> {
        Ok(CHOSEN.take().expect("the test has chosen a device"))
    }
}

macro_rules! in_every_config {
    ($program:ident, $kernel:path) => {
        mod $program {
            use super::{CHOSEN, Device, Error, each_lowering};

            include!(concat!(env!("OUT_DIR"), "/", stringify!($program), ".rs"));

            tile_kernel_tests::on_every_device! {
                fn passes(device: &tile_kernel::Device) -> Result<(), Error> {
                    let in_f16 = <$kernel>::VARIANTS.iter().filter(|v| v.to_string().contains("= f16"));
                    for candidate in 0..in_f16.count() {
                        for device in each_lowering(device) {
                            CHOSEN.set(Some(device.with_candidate(candidate)));
                            main()?;
                        }
                    }
                    Ok(())
                }
            }
        }
    };
}

in_every_config!(linear, linear);
in_every_config!(attention, attention_32);
