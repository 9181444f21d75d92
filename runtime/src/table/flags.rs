//! The values of a launch's `bool`s and `Option`s, for which NVRTC compiles it.

use super::{Flag, KernelTable};

/// One bit for each of a kernel's [`Flag`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Flags(pub(crate) u128);

impl Flags {
    pub(crate) fn words(self) -> [u64; 2] {
        [self.0 as u64, (self.0 >> 64) as u64]
    }

    /// The names of those that are on.
    pub(crate) fn names(self, table: &KernelTable) -> Vec<&'static str> {
        self.values(table).filter(|&(_, on)| on).map(|(flag, _)| flag.name).collect()
    }

    /// Preprocessor definitions, as `TK_FLAG_3=1`.
    pub(crate) fn defines(self, table: &KernelTable) -> impl Iterator<Item = String> {
        self.values(table).map(|(flag, on)| {
            let kind = if flag.presence { "PRESENT" } else { "FLAG" };
            format!("TK_{kind}_{}={}", flag.argument, u8::from(on))
        })
    }

    fn values(self, table: &KernelTable) -> impl Iterator<Item = (&'static Flag, bool)> + use<> {
        table.flags.iter().enumerate().map(move |(bit, flag)| (flag, self.0 >> bit & 1 == 1))
    }
}
