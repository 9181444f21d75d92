//! One way to run a variant, and its source.

use std::fmt;

use tile_kernel_compiler::{self as compiler, HEADERS, Header, ir::Fault};

use super::KernelTable;
use crate::error::{Error, ErrorKind};

/// One way to run a [`Variant`](crate::Variant), for some cards and some layouts of the arguments.
///
/// | name | for |
/// | --- | --- |
/// | `hopper` | `sm_90` and contiguous, aligned memory: `wgmma` and TMA |
/// | `fast` | contiguous, aligned memory: vector accesses and pipelined loads |
/// | `unaligned` | contiguous rows at any address: shifted vector accesses |
/// | `hopper general` | `sm_90` and any view: `wgmma` |
/// | `general` | any view |
#[derive(Clone, Copy)]
pub struct Lowering {
    pub(crate) table: &'static KernelTable,
    pub(crate) code: &'static compiler::Lowering,
}

impl Lowering {
    /// `fast`, `general` and so on. Several lowerings of a variant may have one name.
    pub fn name(&self) -> &'static str {
        self.code.tier.name()
    }

    /// The name of its `__global__` function.
    pub fn entry(&self) -> &'static str {
        &self.code.entry
    }

    /// Its CUDA C, without the shared headers.
    pub fn cuda(&self) -> &'static str {
        &self.code.cuda
    }

    /// Its CUDA C after the shared headers: what NVRTC is given.
    pub fn source(&self) -> String {
        self.header_files().map(|header| header.text).chain([self.cuda()]).collect()
    }

    /// The threads of one program.
    pub fn threads(&self) -> u32 {
        self.code.threads
    }

    /// The shared memory of one program.
    pub fn shared_bytes(&self) -> u32 {
        self.code.shared_bytes
    }

    /// The optimisations that it misses, as a [`Report`](crate::Report) has them.
    pub fn remarks(&self) -> &'static [String] {
        &self.code.remarks
    }

    /// Whether an architecture, given as 90 for `sm_90`, has the instructions that it uses.
    pub fn runs_on(&self, arch: u32) -> bool {
        if self.code.arch_specific {
            arch == self.code.min_arch
        } else {
            arch >= self.code.min_arch
        }
    }

    /// The arguments that NVRTC sees as constants: each `bool`, and whether each `Option` is
    /// `Some`. An `Option<bool>` named `x` gives both `x` and `*x`.
    pub fn flags(&self) -> Vec<&'static str> {
        self.table.flags.iter().map(|flag| flag.name).collect()
    }

    pub(crate) fn header_files(&self) -> impl Iterator<Item = &'static Header> {
        self.code.headers.iter().map(|&position| &HEADERS[position])
    }

    pub(crate) fn architectures(&self) -> String {
        format!(
            "sm_{}{}",
            self.code.min_arch,
            if self.code.arch_specific { "" } else { " or later" }
        )
    }

    /// The error for the fault that it reports by this number.
    pub(crate) fn fault(&self, number: u32) -> Option<Error> {
        let (fault, at) = self.code.faults.get(number.checked_sub(1)? as usize)?;
        let (kind, message) = match fault {
            Fault::OutOfBounds(argument) => {
                let name = self.table.arguments.get(*argument)?;
                let remedy = "mask the access, or check the grid and the shapes";
                (ErrorKind::OutOfBounds, format!("out of bounds of `{name}`; {remedy}"))
            }
            Fault::GatherOutOfBounds => (
                ErrorKind::OutOfBounds,
                "a gather, an index or a range is outside its tile".to_owned(),
            ),
            Fault::DivisionByZero => (ErrorKind::DivisionByZero, "division by zero".to_owned()),
            Fault::Assertion(text) => (ErrorKind::Assertion, text.clone()),
        };
        let source = self.table.code.line(*at);
        Some(Error::fault(kind, self.table.name, (source.file, source.line), &message))
    }

    /// What tells it from every other lowering in this process.
    pub(crate) fn identity(&self) -> u64 {
        std::ptr::from_ref(self.code).addr() as u64
    }
}

impl PartialEq for Lowering {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Lowering {}

impl fmt::Debug for Lowering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` lowering of `{}`", self.name(), self.table.name)
    }
}
