//! One way to run a variant, and its source.

use std::fmt;

use super::{Flags, KernelTable, TensorMap};
use crate::error::{Result, fail};
use crate::nvrtc::{self, Compiled};

/// CUDA C that kernels share.
#[derive(Debug)]
pub struct Header {
    /// The file's name.
    pub name: &'static str,
    /// The file's text.
    pub text: &'static str,
}

/// Every header, embedded once however many kernels there are.
pub static HEADERS: &[Header] = tile_kernel_macros::__headers!();

/// What a lowering assumes of one memory argument.
pub struct Need {
    /// The argument's position.
    pub argument: usize,
    /// The axis whose stride is 1.
    pub unit_axis: usize,
    /// Whether the address and every other stride are multiples of 16 bytes.
    pub aligned: bool,
    /// What the length of that axis is a multiple of: a power of two.
    pub multiple: u32,
}

/// One way to run a [`Variant`](crate::Variant), for some cards and some layouts of the arguments.
///
/// | name | for |
/// | --- | --- |
/// | `hopper` | `sm_90` and contiguous, aligned memory: `wgmma` and TMA |
/// | `fast` | contiguous, aligned memory: vector accesses and pipelined loads |
/// | `unaligned` | contiguous rows at any address |
/// | `hopper general` | `sm_90` and any view: `wgmma` |
/// | `general` | any view |
pub struct Lowering {
    #[doc(hidden)]
    pub table: &'static KernelTable,
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub entry: &'static str,
    #[doc(hidden)]
    pub cuda: &'static str,
    #[doc(hidden)]
    pub headers: &'static [usize],
    #[doc(hidden)]
    pub needs: &'static [Need],
    #[doc(hidden)]
    pub min_arch: u32,
    #[doc(hidden)]
    pub arch_specific: bool,
    #[doc(hidden)]
    pub tensor_maps: &'static [TensorMap],
    /// Whether each block runs many programs.
    #[doc(hidden)]
    pub is_persistent: bool,
    /// Whether it may be launched in clusters of two blocks, which then share loads.
    #[doc(hidden)]
    pub can_pair: bool,
    #[doc(hidden)]
    pub remarks: &'static [&'static str],
    #[doc(hidden)]
    pub threads: u32,
    #[doc(hidden)]
    pub shared_bytes: u32,
    #[doc(hidden)]
    pub shared_users: &'static str,
    /// Positions in the table's faults.
    #[doc(hidden)]
    pub faults: &'static [u32],
}

impl Lowering {
    /// `fast`, `general` and so on. Several lowerings of a variant may have one name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The name of its `__global__` function.
    pub fn entry(&self) -> &'static str {
        self.entry
    }

    /// Its CUDA C, without the shared headers.
    pub fn cuda(&self) -> &'static str {
        self.cuda
    }

    /// Its CUDA C after the shared headers: what NVRTC is given.
    pub fn source(&self) -> String {
        self.header_files().map(|header| header.text).chain([self.cuda]).collect()
    }

    /// The threads of one program.
    pub fn threads(&self) -> u32 {
        self.threads
    }

    /// The shared memory of one program.
    pub fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// Whether an architecture, given as 90 for `sm_90`, has the instructions that it uses.
    pub fn runs_on(&self, arch: u32) -> bool {
        if self.arch_specific { arch == self.min_arch } else { arch >= self.min_arch }
    }

    /// The arguments that NVRTC sees as constants: each `bool`, and whether each `Option` is
    /// `Some`. An `Option<bool>` named `x` gives both `x` and `*x`.
    pub fn flags(&self) -> Vec<&'static str> {
        self.table.flags.iter().map(|flag| flag.name).collect()
    }

    /// Compiles it for an architecture, with the named [`flags`](Self::flags) on and the rest off.
    /// This needs NVRTC but no GPU, and uses no cache.
    pub fn compile(&self, arch: u32, flags: &[&str]) -> Result<Compiled> {
        let (kernel, known) = (self.table.name, self.flags());
        let mut bits = 0;
        for flag in flags {
            match known.iter().position(|known| known == flag) {
                Some(position) => bits |= 1 << position,
                None => fail!(
                    InvalidSetting,
                    "`{flag}` is not among the flags of `{kernel}`: {known:?}"
                ),
            }
        }
        if !self.runs_on(arch) {
            fail!(Unsupported, "{self:?} needs {}, not sm_{arch}", self.architectures());
        }
        nvrtc::compile(&nvrtc::Job::new(self, Flags(bits), arch)?, true)
    }

    pub(crate) fn header_files(&self) -> impl Iterator<Item = &'static Header> {
        self.headers.iter().map(|&position| &HEADERS[position])
    }

    pub(crate) fn architectures(&self) -> String {
        format!("sm_{}{}", self.min_arch, if self.arch_specific { "" } else { " or later" })
    }

    /// What tells it from every other lowering in this process.
    pub(crate) fn identity(&'static self) -> u64 {
        std::ptr::from_ref(self).addr() as u64
    }
}

impl fmt::Debug for Lowering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` lowering of `{}`", self.name, self.table.name)
    }
}
