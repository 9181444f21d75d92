//! The CUDA C that kernels share, and which of it each feature needs.

use crate::output::Header;

/// Something that a kernel's text may use, and that only some headers provide.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Feature {
    Fp8,
    /// The approximations that are one instruction.
    FlushedMaths,
    FastMaths,
    /// Vectors that start off 16 bytes.
    Shifts,
    /// Rows that are rotated, so that their vectors do not.
    Rotation,
    Atomics,
    CpAsync,
    /// `mma.sync`, `ldmatrix`, and rounding to tf32.
    Mma,
    Hopper,
    Multicast,
    /// A `wgmma` whose N is no power of two.
    OddWidths,
}

macro_rules! headers {
    ($($name:literal for [$($feature:ident),*],)+) => {
        /// The CUDA C that kernels share, each file after those it builds on.
        pub const HEADERS: &[Header] =
            &[$(Header { name: $name, text: include_str!(concat!("../cuda/", $name)) }),+];

        /// For each header, the features that need it; none if every kernel does.
        const USERS: &[&[Feature]] = &[$(&[$(Feature::$feature),*]),+];
    };
}

headers! {
    "types.cuh" for [],
    "ptx.cuh" for [],
    "ptx_fp8.cuh" for [Fp8],
    "fp8.cuh" for [Fp8],
    "elements.cuh" for [],
    "ptx_fast.cuh" for [FastMaths, FlushedMaths],
    "fast.cuh" for [FastMaths],
    "tiles.cuh" for [],
    "shifts.cuh" for [Shifts],
    "rotation.cuh" for [Rotation],
    "ptx_atomic.cuh" for [Atomics],
    "atomics.cuh" for [Atomics],
    "ptx_async.cuh" for [CpAsync, Mma, Hopper],
    "ptx_mma.cuh" for [Mma],
    "ptx_hopper.cuh" for [Hopper],
    "hopper.cuh" for [Hopper],
    "ptx_cluster.cuh" for [Multicast],
    "pair.cuh" for [Multicast],
    "odd_widths.cuh" for [OddWidths],
}

/// The headers that `features` need. Leaving the rest out saves NVRTC's time.
pub(crate) fn needed_by(features: &[Feature]) -> Vec<usize> {
    let is_needed =
        |users: &[Feature]| users.is_empty() || users.iter().any(|user| features.contains(user));
    (0..HEADERS.len()).filter(|&header| is_needed(USERS[header])).collect()
}
