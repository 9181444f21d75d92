//! Tuning results, and where they are kept.

use std::fmt;
use std::time::Duration;

use super::choice::Chooser;
use super::request::{Choice, GridOf, Request};
use super::{grid, tuner};
use crate::error::{Result, fail};
use crate::kernel::shape_buckets;
use crate::nvrtc::{self, Job};
use crate::queue::{Alternative, Candidate, Outcome, Tuning};
use crate::store;
use crate::sync::lock;
use crate::table::{Lowering, Variant};

/// Part of each key, so that text in another format is never read.
const FORMAT: u32 = 2;

impl Tuning {
    /// The best variant, if it can take these arguments as it could those that it was tuned on.
    #[inline]
    pub(super) fn choice(&self, chooser: Chooser<'_>) -> Option<Choice> {
        Some((self.best, chooser.choose_for(self.best, self.alternative)?))
    }

    /// Each candidate and then each alternative, with whether launches take it.
    fn rows(&self) -> impl Iterator<Item = (bool, String, &Outcome)> {
        let candidates = self.candidates.iter().map(|Candidate { variant, outcome }| {
            (*variant == self.best, variant.to_string(), outcome)
        });
        candidates.chain(self.alternatives.iter().map(|(alternative, outcome)| {
            (
                Some(*alternative) == self.alternative,
                format!("the best, {}", alternative.name()),
                outcome,
            )
        }))
    }

    fn to_text(&self) -> String {
        let line = |(is_taken, _, outcome): (bool, String, &Outcome)| {
            let mark = if is_taken { '*' } else { '-' };
            match outcome {
                Outcome::Timed(time) => format!("{mark} timed {}\n", time.as_nanos()),
                Outcome::Abandoned(time) => format!("{mark} abandoned {}\n", time.as_nanos()),
                Outcome::Dropped(why) => format!("{mark} dropped {}\n", why.replace('\n', " ")),
                Outcome::NotTimed => format!("{mark} untimed \n"),
            }
        };
        let numbers: String =
            self.alternatives.iter().map(|tried| format!("{} ", tried.0 as usize)).collect();
        [numbers + "\n"].into_iter().chain(self.rows().map(line)).collect()
    }

    fn from_text(variants: &'static [Variant], text: &str) -> Option<Self> {
        let row = |line: &str| {
            let mut words = line.splitn(3, ' ');
            let (mark, kind, value) = (words.next()?, words.next()?, words.next()?);
            let time = || value.parse().ok().map(Duration::from_nanos);
            let outcome = match kind {
                "timed" => Outcome::Timed(time()?),
                "abandoned" => Outcome::Abandoned(time()?),
                "dropped" => Outcome::Dropped(value.to_owned()),
                _ => Outcome::NotTimed,
            };
            Some((mark == "*", outcome))
        };
        let (numbers, rows) = text.split_once('\n')?;
        let mut rows = rows.lines().map(row);
        let (mut best, mut candidates, mut alternative, mut alternatives) =
            (None, Vec::new(), None, Vec::new());
        for variant in variants {
            let (is_taken, outcome) = rows.next()??;
            best = best.or(is_taken.then_some(variant));
            candidates.push(Candidate { variant, outcome });
        }
        for number in numbers.split_whitespace() {
            let (tried, (is_taken, outcome)) =
                (*Alternative::ALL.get(number.parse::<usize>().ok()?)?, rows.next()??);
            alternative = alternative.or(is_taken.then_some(tried));
            alternatives.push((tried, outcome));
        }
        Some(Self { best: best?, candidates, alternative, alternatives })
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rows().map(|row| row.1.len()).max();
        write!(f, "{}", self.best.kernel())?;
        for (is_taken, name, outcome) in self.rows() {
            let mark = if is_taken { '*' } else { ' ' };
            write!(f, "\n{mark} {name:0$}  ", width.unwrap_or(0))?;
            match outcome {
                Outcome::Timed(time) => write!(f, "{time:.1?}"),
                Outcome::Abandoned(time) => write!(f, "{time:.1?}, abandoned"),
                Outcome::Dropped(reason) => write!(f, "dropped: {reason}"),
                Outcome::NotTimed => write!(f, "not timed"),
            }?;
        }
        f.write_str(&self.best.left_out_lines())
    }
}

impl<'a> Request<'a> {
    pub(super) fn tune(&self, grid_of: GridOf<'_>) -> Result<Tuning> {
        let mut best = &self.candidates[0];
        let chooser = self.chooser();
        if let Some(chooser) = chooser {
            let first = self.first_choice(chooser)?;
            if self.is_tuned()
                && let Some(tuning) = self.tuning(chooser, first, grid_of)?
            {
                return Ok(tuning.clone());
            }
            best = first.0;
        }
        let untimed = |variant| match chooser.filter(|chooser| chooser.choose(variant).is_none()) {
            Some(chooser) => {
                Candidate { variant, outcome: Outcome::Dropped(chooser.why_none(variant)) }
            }
            None => Candidate { variant, outcome: Outcome::NotTimed },
        };
        let candidates = self.candidates.iter().map(untimed).collect();
        Ok(Tuning { best, candidates, alternative: None, alternatives: Vec::new() })
    }

    /// The result for these arguments, searched for if it is new and the device may. An empty grid
    /// gives none.
    #[inline]
    pub(super) fn tuning(
        &self,
        chooser: Chooser<'a>,
        first: Choice,
        grid_of: GridOf<'_>,
    ) -> Result<Option<&'a Tuning>> {
        if !self.device.settings.searches {
            return self.nearest_tuning(chooser, first);
        }
        let key = self.key(chooser, first);
        match chooser.card.tunings.results.get(key) {
            Some(tuning) => Ok(Some(tuning)),
            None => self.find_tuning(chooser, first, grid_of),
        }
    }

    #[cold]
    fn find_tuning(
        &self,
        chooser: Chooser<'a>,
        first: Choice,
        grid_of: GridOf<'_>,
    ) -> Result<Option<&'a Tuning>> {
        let (kernel, tunings) = (self.table.name, &chooser.card.tunings);
        // The user's lambda runs under no lock.
        let grids: Vec<_> =
            self.candidates.iter().map(|each| grid::check(kernel, grid_of(each))).collect();
        if grids.iter().all(|grid| matches!(grid, Ok(None))) {
            return Ok(None);
        }
        let search = || {
            let file = self.file_key(chooser, first)?;
            if let Some(tuning) = self.read_tuning(file.as_ref())? {
                return Ok(tuning);
            }
            if self.device.is_capturing()? {
                fail!(
                    Capture,
                    "`{kernel}` has not been tuned for these arguments, and a capture cannot tune; \
                     warm it up with a launch or `tune` before the capture, pin a config, \
                     or capture on `device.with_nearest_tuning()`"
                );
            }
            let _alone = lock(&tunings.searching);
            let tuning = tuner::search(self, chooser, grids)?;
            log::info!("tuned {tuning}");
            if let Some(file) = &file {
                store::write(file, tuning.to_text().as_bytes());
            }
            Ok(tuning)
        };
        let tuning = tunings.results.get_or_make(self.key(chooser, first), search)?;
        self.share_tuning(chooser, first, tuning)?;
        Ok(Some(tuning))
    }

    /// The result for these arguments, if this process or the disk has one.
    pub(super) fn known_tuning(
        &self,
        chooser: Chooser<'a>,
        first: Choice,
    ) -> Result<Option<Tuning>> {
        match chooser.card.tunings.results.get(self.key(chooser, first)) {
            Some(tuning) => Ok(Some(tuning.clone())),
            None => self.read_tuning(self.file_key(chooser, first)?.as_ref()),
        }
    }

    fn read_tuning(&self, file: Option<&store::Key>) -> Result<Option<Tuning>> {
        let bytes = file.map_or(Ok(None), store::read)?;
        Ok(bytes.and_then(|bytes| Tuning::from_text(self.candidates, str::from_utf8(&bytes).ok()?)))
    }

    #[inline]
    pub(super) fn size_key(&self) -> u64 {
        self.declared_key.unwrap_or_else(|| shape_buckets(self.arguments))
    }

    /// The lowering of the first candidate that fits stands for the layout of the arguments.
    #[inline]
    pub(super) fn key(&self, chooser: Chooser<'_>, (_, lowering): Choice) -> [u64; 6] {
        let ([low, high], declared) = (self.flags.words(), self.size_key());
        let candidates = self.candidates.as_ptr().addr() as u64;
        [candidates, lowering.identity(), chooser.allowed as u64, low, high, declared]
    }

    /// As [`key`](Self::key), in terms that hold for another process. An emulator's times mean
    /// nothing, so it has none.
    fn file_key(&self, chooser: Chooser<'_>, (_, first): Choice) -> Result<Option<store::Key>> {
        let (card, arch) = (chooser.card, chooser.card.arch);
        if card.context.is_none() {
            return Ok(None);
        }
        let code = |variant: &'static Variant| {
            (variant.to_string(), chooser.choose(variant).map(Lowering::cuda))
        };
        let candidates: Vec<_> = self.candidates.iter().map(code).collect();
        let (first, declared) = (Job::new(first, self.flags, arch)?, self.size_key());
        let card = (&card.name, card.multiprocessors, card.shared_memory);
        Ok(Some(store::Key::new(
            "tuning",
            &(FORMAT, candidates, first, chooser.allowed, declared, card),
            nvrtc::identity(),
        )))
    }
}
