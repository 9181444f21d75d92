//! What the compiler hands back, and how to launch it.
//!
//! # Calling convention
//!
//! A lowering's source is its [`headers`](Lowering::headers) followed by its
//! [`cuda`](Lowering::cuda). It is compiled as C++17, with `TK_FLAG_n` defined as 0 or 1 for each
//! `bool` argument at position `n`, and `TK_PRESENT_n` for each optional argument.
//!
//! The kernel's first parameter is `tk::Launch`:
//!
//! | field | meaning |
//! | --- | --- |
//! | `u64* report` | a word of the host's, to which a fault writes `kernel << 32 \| n` for `faults[n - 1]` |
//! | `report[1]` | once the host has made it `number` or more, `tk::has_fault` records the fault `~0` |
//! | `u64* alarm` | a word of the host's, which a fault then sets to 1 |
//! | `u64* stop` | a word of the device's, to which a fault writes `number` |
//! | `u64 number` | this launch's own; text that calls `tk::has_fault` ends its loops once `stop` holds it |
//! | `u64* queue` | a word of the device's that is zero between launches, by which resident blocks take programs; null to deal them out evenly, as is a must from 2³¹ programs on |
//! | `u32 kernel` | any number by which the runtime knows this lowering |
//! | `u32 programs[3]` | the logical grid, each axis at most 2³¹ − 1 |
//! | `u32 first[2]` | added to `blockIdx.y` and `blockIdx.z`, so that several launches can cover one grid |
//! | `u32 ping_pongs` | 1 or 0: whether two warpgroups take turns, if the lowering [can](Lowering::can_ping_pong) |
//! | `u32 prefetches` | 1 or 0: whether loops fetch their next tiles into L2, if the lowering [can](Lowering::can_prefetch) |
//!
//! One parameter follows for each argument that is not a `bool`. A scalar is itself; a slice is
//! `{ T* data; u64 dim[1]; }`; a tensor is `{ T* data; u64 dim[RANK]; u64 stride[RANK]; }`, in
//! elements. `None` is all zeros. No length is above [`MAX_DIM`]. A writable argument overlaps
//! neither itself nor another argument.
//!
//! If there are [`tensor_maps`](Lowering::tensor_maps), a `CUtensorMap` follows for each, and then a
//! `u32` in which bit `n` says that map `n` was made.

use crate::ir::{Fault, Location};
pub use crate::ir::{MAX_DIM, Purpose, TensorMap};
pub use crate::target::{MAX_SHARED_BYTES, PORTABLE_SHARED_BYTES, shared_bytes_on};

/// The most tensor maps that a lowering has.
pub const MAX_TENSOR_MAPS: usize = 8;

/// CUDA C that kernels share.
#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    /// The file's name. Those that start with `ptx` hold all that a host compiler cannot read.
    pub name: &'static str,
    /// The file's text.
    pub text: &'static str,
}

/// What a lowering assumes of one memory argument. A `None` or empty argument meets any need of its
/// address and strides, as does the stride of an axis of length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// The argument's position.
    pub argument: usize,
    /// The axis whose stride is 1.
    pub unit_axis: usize,
    /// Whether the address and every other stride are multiples of 16 bytes.
    pub aligned: bool,
    /// What the length of that axis is a multiple of.
    pub multiple: u32,
}

/// What the macro keeps of one variant, beside its IR.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The number of axes of each argument; 0 for a scalar.
    pub ranks: Vec<usize>,
    /// The tensors that are loaded straight into dots.
    pub operands: Vec<usize>,
    /// The usual ones, the fastest first.
    pub lowerings: Vec<Lowering>,
}

/// The kinds of lowering, the fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// `sm_90` and contiguous, aligned memory.
    Hopper,
    /// Contiguous, aligned memory.
    Fast,
    /// Contiguous rows at any address.
    Unaligned,
    /// `sm_90` and any view.
    HopperGeneral,
    /// Any view.
    General,
}

impl Tier {
    pub(crate) const ALL: [Self; 5] =
        [Self::Hopper, Self::Fast, Self::Unaligned, Self::HopperGeneral, Self::General];

    /// As the manual calls it.
    pub fn name(self) -> &'static str {
        ["hopper", "fast", "unaligned", "hopper general", "general"][self as usize]
    }
}

/// One way to run a variant. Its texts have [marks](crate::source) for the lines of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lowering {
    /// What kind it is.
    pub tier: Tier,
    /// The name of the `extern "C" __global__` function.
    pub entry: String,
    /// The kernel's text.
    pub cuda: String,
    /// The positions in [`HEADERS`](crate::HEADERS) of the files that go before it, in order.
    pub headers: Vec<usize>,
    /// What it assumes of the arguments.
    pub needs: Vec<Need>,
    /// The oldest architecture that runs it, as 80 for `sm_80`.
    pub min_arch: u32,
    /// Whether it runs on `min_arch` alone, compiled with the `a` suffix.
    pub arch_specific: bool,
    /// Its maps, at most [`MAX_TENSOR_MAPS`].
    pub tensor_maps: Vec<TensorMap>,
    /// Whether each block runs many programs. It is then launched once, with a 1-D grid of as many
    /// blocks as the launcher likes, which take the programs from a queue.
    pub is_persistent: bool,
    /// Whether it may be launched in clusters of two blocks, which then share loads.
    pub can_pair: bool,
    /// Whether it has a loop in which two warpgroups may take turns.
    pub can_ping_pong: bool,
    /// Whether it has a loop that may fetch its next tile into L2, from `sm_90`.
    pub can_prefetch: bool,
    /// Whether the accumulators of its `mma.sync`s take most of the registers.
    pub is_register_bound: bool,
    /// Whether it has a loop that a fault of its launch, or the host, can end.
    pub can_stop: bool,
    /// What it could not use, and why, for the launch report.
    pub remarks: Vec<String>,
    /// Why it has no counterpart for Hopper.
    pub hopper_remarks: Vec<String>,
    /// The block's size.
    pub threads: u32,
    /// Its dynamic shared memory.
    pub shared_bytes: u32,
    /// What takes that memory, for messages: ``"`a` (3 × 16 KiB), `b` (3 × 32 KiB)"``.
    pub shared_users: String,
    /// The faults that it can report.
    pub faults: Vec<(Fault, Location)>,
}

/// Why a variant cannot be compiled.
#[derive(Clone, Debug)]
pub struct Error {
    /// The operation responsible.
    pub at: Location,
    /// The cause and the remedy.
    pub message: String,
    /// Whether the variant is valid but too large for any GPU, so that a tuner may drop it.
    pub does_not_fit: bool,
}
