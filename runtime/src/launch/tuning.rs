//! Tuning results, and where they are kept.

use std::fmt;
use std::time::Duration;

use super::choice::Chooser;
use super::request::{Choice, GridOf, Request};
use super::{grid, tuner};
use crate::error::{Result, fail};
use crate::kernel::shape_buckets;
use crate::nvrtc::{self, Job};
use crate::queue::{Candidate, Outcome, Tuning};
use crate::store;
use crate::sync::lock;
use crate::table::{Lowering, Variant};

impl Tuning {
    /// The best variant, if it can take these arguments as it could those that it was tuned on.
    #[inline]
    pub(super) fn choice(&self, chooser: Chooser<'_>) -> Option<Choice> {
        Some((self.best, chooser.choose(self.best)?))
    }

    fn to_text(&self) -> String {
        let line = |Candidate { variant, outcome }: &Candidate| {
            let mark = if *variant == self.best { '*' } else { '-' };
            match outcome {
                Outcome::Timed(time) => format!("{mark} timed {}\n", time.as_nanos()),
                Outcome::Abandoned(time) => format!("{mark} abandoned {}\n", time.as_nanos()),
                Outcome::Dropped(why) => format!("{mark} dropped {}\n", why.replace('\n', " ")),
                Outcome::NotTimed => format!("{mark} untimed \n"),
            }
        };
        self.candidates.iter().map(line).collect()
    }

    fn from_text(variants: &'static [Variant], text: &str) -> Option<Self> {
        let (mut best, mut candidates) = (None, Vec::new());
        for (variant, line) in variants.iter().zip(text.lines()) {
            let mut words = line.splitn(3, ' ');
            let (mark, kind, value) = (words.next()?, words.next()?, words.next()?);
            let time = || value.parse().ok().map(Duration::from_nanos);
            let outcome = match kind {
                "timed" => Outcome::Timed(time()?),
                "abandoned" => Outcome::Abandoned(time()?),
                "dropped" => Outcome::Dropped(value.to_owned()),
                _ => Outcome::NotTimed,
            };
            best = best.or((mark == "*").then_some(variant));
            candidates.push(Candidate { variant, outcome });
        }
        (candidates.len() == variants.len()).then_some(Self { best: best?, candidates })
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.candidates.iter().map(|each| each.variant.to_string().len()).max();
        write!(f, "{}", self.best.kernel())?;
        for Candidate { variant, outcome } in &self.candidates {
            let mark = if *variant == self.best { '*' } else { ' ' };
            write!(f, "\n{mark} {variant:0$}  ", width.unwrap_or(0))?;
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
        Ok(Tuning { best, candidates: self.candidates.iter().map(untimed).collect() })
    }

    /// The result for these arguments, searched for if it is new. An empty grid gives none.
    #[inline]
    pub(super) fn tuning(
        &self,
        chooser: Chooser<'a>,
        first: Choice,
        grid_of: GridOf<'_>,
    ) -> Result<Option<&'a Tuning>> {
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
                     warm it up with a launch or `tune` before the capture, or pin a config"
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
        tunings.results.get_or_make(self.key(chooser, first), search).map(Some)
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
    fn size_key(&self) -> u64 {
        self.declared_key.unwrap_or_else(|| shape_buckets(self.arguments))
    }

    /// The lowering of the first candidate that fits stands for the layout of the arguments.
    #[inline]
    fn key(&self, chooser: Chooser<'_>, (_, lowering): Choice) -> [u64; 6] {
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
            &(candidates, first, chooser.allowed, declared, card),
            nvrtc::identity(),
        )))
    }
}
