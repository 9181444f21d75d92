//! What a handle to a device may choose for itself.

use std::ops::RangeInclusive;

use super::Device;
use crate::environment::{is_on, parsed, switch};
use crate::error::Result;

/// Which of a variant's [`Lowering`](crate::Lowering)s a launch may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Lowerings {
    /// The best that the card and the arguments allow.
    #[default]
    All,
    /// None that runs on one architecture alone.
    Portable,
    /// Only the one that assumes nothing of the arguments.
    General,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) lowerings: Lowerings,
    pub(crate) tuning: bool,
    /// Whether a size with no result is tuned, or else takes the nearest result.
    pub(crate) searches: bool,
    /// The candidates before this one are passed over. It is 0 while `tuning` is on.
    pub(crate) first_candidate: usize,
    pub(crate) race_checks: bool,
    /// How many resident blocks may share a launch's programs.
    pub(crate) most_blocks: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lowerings: Lowerings::All,
            tuning: true,
            searches: true,
            first_candidate: 0,
            race_checks: true,
            most_blocks: u32::MAX,
        }
    }
}

impl Settings {
    pub(super) fn from_environment() -> Result<Self> {
        let expected = "`all`, `portable` or `general`";
        let lowerings = parsed("TILE_KERNEL_LOWERINGS", expected, |name| match name {
            "all" => Some(Lowerings::All),
            "portable" => Some(Lowerings::Portable),
            "general" => Some(Lowerings::General),
            _ => None,
        })?;
        let default = Self::default();
        let tuning = parsed("TILE_KERNEL_TUNING", "`on`, `off` or `nearest`", |name| match name {
            "nearest" => Some((true, false)),
            _ => is_on(name).map(|tuning| (tuning, true)),
        })?;
        let (tuning, searches) = tuning.unwrap_or((default.tuning, default.searches));
        Ok(Self {
            lowerings: lowerings.unwrap_or(default.lowerings),
            tuning,
            searches,
            race_checks: switch("TILE_KERNEL_RACE_CHECKS")?.unwrap_or(default.race_checks),
            ..default
        })
    }
}

impl Device {
    /// A handle to the same stream whose launches take only some lowerings. The default comes from
    /// `TILE_KERNEL_LOWERINGS`.
    #[must_use]
    pub fn with_lowerings(&self, lowerings: Lowerings) -> Self {
        Self { settings: Settings { lowerings, ..self.settings }, ..self.clone() }
    }

    /// A handle to the same stream that tunes, or else takes the first candidate that fits. The
    /// default comes from `TILE_KERNEL_TUNING`.
    #[must_use]
    pub fn with_tuning(&self, tuning: bool) -> Self {
        let settings = Settings { tuning, searches: true, first_candidate: 0, ..self.settings };
        Self { settings, ..self.clone() }
    }

    /// A handle to the same stream that never tunes, and so never waits for the tuner. A launch
    /// takes the stored result for its size, or else that of the nearest tuned size, or else the
    /// first candidate that fits. It works inside a capture too.
    ///
    /// `TILE_KERNEL_TUNING=nearest` makes this the default.
    #[must_use]
    pub fn with_nearest_tuning(&self) -> Self {
        let mut device = self.with_tuning(true);
        device.settings.searches = false;
        device
    }

    /// Calls `run` with each power of two in `sizes` and with the last size, which are the sizes
    /// that the default tuning key tells apart. `run` should launch what is to be tuned at that
    /// size, on the handle that it is passed; its launches do run.
    ///
    /// That handle tunes even if this one [takes the nearest](Self::with_nearest_tuning) result, but
    /// not if tuning is off.
    pub fn tune_ahead(
        &self,
        sizes: RangeInclusive<usize>,
        mut run: impl FnMut(&Device, usize) -> Result<()>,
    ) -> Result<()> {
        self.refuse_in_capture("tuning")?;
        let mut device = self.clone();
        device.settings.searches = true;
        let last = *sizes.end();
        let powers = (0..usize::BITS).map(|bit| 1 << bit).filter(|&size| size < last);
        let mut chosen = powers.chain([last]).filter(|size| sizes.contains(size));
        chosen.try_for_each(|size| run(&device, size))
    }

    /// A handle to the same stream that does not tune, and takes each kernel's candidate number `n`,
    /// or the next that fits, so that a whole program can be tested in every config. Kernels with
    /// fewer candidates take their first.
    #[must_use]
    pub fn with_candidate(&self, n: usize) -> Self {
        let settings = Settings { tuning: false, first_candidate: n, ..self.settings };
        Self { settings, ..self.clone() }
    }

    /// A handle that, on the CPU, does or does not look for races between programs. The default
    /// comes from `TILE_KERNEL_RACE_CHECKS`.
    #[must_use]
    pub fn with_race_checks(&self, race_checks: bool) -> Self {
        Self { settings: Settings { race_checks, ..self.settings }, ..self.clone() }
    }

    /// For tests: a handle on which a few programs are enough to outnumber the resident blocks.
    #[doc(hidden)]
    #[must_use]
    pub fn with_two_resident_blocks(&self) -> Self {
        Self { settings: Settings { most_blocks: 2, ..self.settings }, ..self.clone() }
    }
}
