//! What a family of cards can do, and its limits.

/// The shared memory that a block can have on every card from sm_80.
pub const PORTABLE_SHARED_BYTES: u32 = 99 << 10;
/// The same on the largest.
pub const MAX_SHARED_BYTES: u32 = 227 << 10;

/// The shared memory that a block can have on an architecture, given as 90 for `sm_90`.
pub fn shared_bytes_on(arch: u32) -> u32 {
    match arch {
        80 | 87 => 163 << 10,
        90..120 => MAX_SHARED_BYTES,
        _ => PORTABLE_SHARED_BYTES,
    }
}

pub(crate) const WARP_THREADS: u32 = 32;
/// `wgmma` and `setmaxnreg` act on four warps at once.
pub(crate) const WARPGROUP_THREADS: u32 = 128;

/// The cards that a lowering is for. Passes ask it for a capability, never for an architecture.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Target {
    /// The oldest architecture, as 80 for `sm_80`.
    pub(crate) arch: u32,
    /// The oldest whose tensor cores take fp8.
    pub(crate) fp8_arch: u32,
    /// Whether its code runs on `arch` alone.
    pub(crate) is_arch_specific: bool,
    /// Whether it has TMA, mbarriers and clusters, and so a producer warp.
    pub(crate) has_tma: bool,
    pub(crate) has_wgmma: bool,
    /// Whether one instruction adds a vector of floats to memory.
    pub(crate) has_vector_atomics: bool,
    /// The shared memory that a block can have on the smallest of its cards.
    pub(crate) min_shared_bytes: u32,
    /// The same on the largest.
    pub(crate) max_shared_bytes: u32,
    /// The driver keeps this much shared memory for each block.
    pub(crate) reserved_shared_bytes: u32,
    /// The registers of a multiprocessor.
    pub(crate) register_file: u32,
    pub(crate) max_thread_registers: u32,
    pub(crate) max_block_threads: u32,
}

impl Target {
    /// Every card from sm_80.
    pub(crate) const PORTABLE: Self = Self {
        arch: 80,
        fp8_arch: 89,
        is_arch_specific: false,
        has_tma: false,
        has_wgmma: false,
        has_vector_atomics: false,
        min_shared_bytes: PORTABLE_SHARED_BYTES,
        max_shared_bytes: MAX_SHARED_BYTES,
        reserved_shared_bytes: 1024,
        register_file: 65_536,
        max_thread_registers: 255,
        max_block_threads: 1024,
    };

    /// sm_90a.
    pub(crate) const HOPPER: Self = Self {
        arch: 90,
        fp8_arch: 90,
        is_arch_specific: true,
        has_tma: true,
        has_wgmma: true,
        has_vector_atomics: true,
        min_shared_bytes: MAX_SHARED_BYTES,
        ..Self::PORTABLE
    };

    /// The shared memory that each of `blocks` on one multiprocessor can have.
    pub(crate) fn shared_bytes_each(&self, blocks: u32) -> u32 {
        (self.max_shared_bytes + self.reserved_shared_bytes) / blocks - self.reserved_shared_bytes
    }

    /// The registers of each thread at launch, if `blocks` share a multiprocessor. They come in
    /// eights, from the quarter of the file that the warp's scheduler has.
    pub(crate) fn launch_registers(&self, threads: u32, blocks: u32) -> u32 {
        self.register_file / (threads * blocks).next_multiple_of(WARPGROUP_THREADS) / 8 * 8
    }
}
