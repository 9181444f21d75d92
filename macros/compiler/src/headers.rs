//! The CUDA C that kernels share, and which of it a kernel's text needs.

use crate::output::Header;

macro_rules! headers {
    ($($name:literal for [$($mention:literal),*],)+) => {
        /// The CUDA C that kernels share, each file after those it builds on.
        pub const HEADERS: &[Header] =
            &[$(Header { name: $name, text: include_str!(concat!("../cuda/", $name)) }),+];

        /// For each header, words of which a kernel that needs it has one; none if all need it.
        const MENTIONS: &[&[&str]] = &[$(&[$($mention),*]),+];
    };
}

headers! {
    "types.cuh" for [],
    "ptx.cuh" for [],
    "ptx_fp8.cuh" for ["f8e"],
    "fp8.cuh" for ["f8e"],
    "elements.cuh" for [],
    "ptx_fast.cuh" for ["tk::fast_", "tk::flushed_"],
    "fast.cuh" for ["tk::fast_"],
    "tiles.cuh" for [],
    "ptx_atomic.cuh" for ["tk::atomic_"],
    "atomics.cuh" for ["tk::atomic_"],
    "ptx_async.cuh" for ["tk::copy_", "tk::mma", "tk::load_matrices", "tk::warp_id"],
    "ptx_mma.cuh" for ["tk::mma", "tk::load_matrices", "tk::round_tf32"],
    "ptx_hopper.cuh" for ["tk::warp_id"],
    "hopper.cuh" for ["tk::warp_id"],
    "ptx_cluster.cuh" for ["tk::Pair"],
    "pair.cuh" for ["tk::Pair"],
}

/// The headers that `cuda` needs. Leaving the rest out saves NVRTC's time.
pub(crate) fn needed_by(cuda: &str) -> Vec<usize> {
    let is_needed =
        |words: &[&str]| words.is_empty() || words.iter().any(|word| cuda.contains(word));
    (0..HEADERS.len()).filter(|&header| is_needed(MENTIONS[header])).collect()
}
