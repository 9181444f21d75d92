//! What the macros themselves must get right: names across modules and crates, inference, and
//! what stays a constant.

mod attribute;
mod closures;
mod constants;
mod deferred;
mod linking;
mod offsets;
mod options;
mod shapes;
mod signatures;
mod transposes;

/// What a kernel's one program leaves in `len` zeros.
macro_rules! outputs {
    ($device:expr, $len:expr, |$out:ident| $launch:expr) => {{
        let mut buffer = $device.zeros($len)?;
        let $out = &mut buffer;
        $launch.launch($device, (1,))?;
        buffer.to_vec()?
    }};
}
use outputs;
