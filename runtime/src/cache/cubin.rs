//! Machine code as the cache keeps it.

use crate::cuda::driver::Version;
use crate::error::Result;
use crate::nvrtc::{self, Job};
use crate::store::{Key, read, write};
use crate::sync::OnceMap;
use crate::table::{Flags, Lowering};

/// Part of each key, so that bytes in another format are never read.
const FORMAT: u32 = 2;

/// Machine code for one lowering, with its flags, on one architecture.
pub(crate) struct Cubin {
    pub(crate) image: Vec<u8>,
    pub(crate) nvrtc: Version,
    pub(crate) spill_bytes: u32,
    /// Those of ptxas, one to a line.
    pub(crate) warnings: String,
}

impl Cubin {
    /// From this process's memory, or else the disk, or else NVRTC.
    pub(crate) fn get(
        lowering: &'static Lowering,
        flags: Flags,
        arch: u32,
    ) -> Result<&'static Self> {
        static CUBINS: OnceMap<4, Cubin> = OnceMap::new();
        let [low, high] = flags.words();
        CUBINS.get_or_make([lowering.identity(), low, high, arch.into()], || {
            let job = Job::new(lowering, flags, arch)?;
            let key = Self::key(&job);
            if let Some(cubin) = read(&key)?.and_then(|bytes| Self::from_bytes(&bytes)) {
                log::debug!("found {lowering:?} in the cache");
                return Ok(cubin);
            }
            let cubin = Self::compile(&job)?;
            write(&key, &cubin.to_bytes());
            Ok(cubin)
        })
    }

    /// Whether [`get`](Self::get) could succeed: there is an NVRTC, or else the disk has its work.
    pub(crate) fn is_available(lowering: &Lowering, flags: Flags, arch: u32) -> bool {
        static STORED: OnceMap<4, bool> = OnceMap::new();
        let [low, high] = flags.words();
        let look = || {
            Job::new(lowering, flags, arch).and_then(|job| Ok(read(&Self::key(&job))?.is_some()))
        };
        let key = [lowering.identity(), low, high, arch.into()];
        nvrtc::identity().is_some() || STORED.get_or_make(key, look).is_ok_and(|&stored| stored)
    }

    pub(super) fn key(job: &Job) -> Key {
        Key::new("cubin", &(FORMAT, job), nvrtc::identity())
    }

    pub(super) fn compile(job: &Job) -> Result<Self> {
        let compiled = nvrtc::compile(job, false)?;
        let (spill_bytes, warnings) = (compiled.spill_bytes(), compiled.warnings().join("\n"));
        Ok(Self { image: compiled.cubin, nvrtc: nvrtc::version()?, spill_bytes, warnings })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let header = [self.nvrtc.0, self.nvrtc.1, self.spill_bytes, self.warnings.len() as u32];
        [header.map(u32::to_le_bytes).as_flattened(), self.warnings.as_bytes(), &self.image]
            .concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let word = |index: usize| Some(u32::from_le_bytes(*bytes.get(4 * index..)?.first_chunk()?));
        let (warnings, image) = bytes.get(16..)?.split_at_checked(word(3)? as usize)?;
        let (warnings, image) = (str::from_utf8(warnings).ok()?.to_owned(), image.to_vec());
        Some(Self { image, nvrtc: (word(0)?, word(1)?), spill_bytes: word(2)?, warnings })
    }
}
