//! `CUlaunchConfig`, for a launch in clusters, or one that overlaps the one before it.

use cudarc::driver::sys::CUstream;

/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION`.
const CLUSTER_DIMENSION: u32 = 4;
/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`.
const PROGRAMMATIC_SERIALIZATION: u32 = 6;

static ATTRIBUTES: [Attribute; 2] = [
    Attribute { id: CLUSTER_DIMENSION, padding: 0, value: [2, 1, 1], rest: [0; 13] },
    Attribute { id: PROGRAMMATIC_SERIALIZATION, padding: 0, value: [1, 0, 0], rest: [0; 13] },
];

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 3],
    rest: [u32; 13],
}

#[repr(C)]
pub(super) struct LaunchConfig {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: CUstream,
    attributes: *const Attribute,
    attribute_count: u32,
}

impl LaunchConfig {
    /// `in_pairs` makes a cluster of each two neighbours on the first axis.
    #[inline]
    pub(super) fn new(
        blocks: [u32; 3],
        threads: u32,
        shared_bytes: u32,
        stream: CUstream,
        in_pairs: bool,
        overlaps: bool,
    ) -> Self {
        let attributes = &ATTRIBUTES[usize::from(!in_pairs)..1 + usize::from(overlaps)];
        let (attributes, attribute_count) = (attributes.as_ptr(), attributes.len() as u32);
        Self { blocks, threads: [threads, 1, 1], shared_bytes, stream, attributes, attribute_count }
    }
}
