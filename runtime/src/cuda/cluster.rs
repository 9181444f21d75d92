//! `CUlaunchConfig`, for a launch in clusters.

use cudarc::driver::sys::CUstream;

/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION`.
const CLUSTER_DIMENSION: u32 = 4;
static PAIRS: Attribute =
    Attribute { id: CLUSTER_DIMENSION, padding: 0, blocks: [2, 1, 1], rest: [0; 13] };

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    blocks: [u32; 3],
    rest: [u32; 13],
}

#[repr(C)]
pub(super) struct LaunchConfig {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: CUstream,
    attributes: &'static Attribute,
    attribute_count: u32,
}

impl LaunchConfig {
    /// Makes a cluster of each two neighbours on the first axis.
    pub(super) fn in_pairs(
        blocks: [u32; 3],
        threads: u32,
        shared_bytes: u32,
        stream: CUstream,
    ) -> Self {
        Self {
            blocks,
            threads: [threads, 1, 1],
            shared_bytes,
            stream,
            attributes: &PAIRS,
            attribute_count: 1,
        }
    }
}
