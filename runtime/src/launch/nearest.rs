//! Launches that never tune, but take the result of the nearest size that has been.

use std::cmp::Reverse;

use super::choice::Chooser;
use super::request::{Choice, Request};
use crate::error::{Error, Result};
use crate::hash::hash_key;
use crate::kernel::Argument;
use crate::nvrtc;
use crate::queue::{Alternative, Candidate, Outcome, TunedSize, TunedSizes, Tuning};
use crate::store;
use crate::table::Variant;

/// Part of each key, so that text in another format is never read.
const FORMAT: u32 = 1;

impl TunedSize {
    fn to_line(&self) -> String {
        let Self { best, alternative, layout, key, buckets } = self;
        let alternative = alternative.map_or(0, |alternative| alternative as usize + 1);
        let buckets: String = buckets.iter().map(|bucket| format!(" {bucket}")).collect();
        format!("{best} {alternative} {layout} {key}{buckets}\n")
    }

    fn from_line(line: &str) -> Option<Self> {
        let words: Option<Vec<u64>> = line.split(' ').map(|word| word.parse().ok()).collect();
        let [best, alternative, layout, key, ref buckets @ ..] = words?[..] else { return None };
        let alternative = match alternative.checked_sub(1) {
            Some(number) => Some(*Alternative::ALL.get(number as usize)?),
            None => None,
        };
        Some(Self { best: best as usize, alternative, layout, key, buckets: buckets.to_vec() })
    }
}

impl<'a> Request<'a> {
    /// The stored result for these arguments or else the nearest one. There may be none.
    #[inline]
    pub(super) fn nearest_tuning(
        &self,
        chooser: Chooser<'a>,
        first: Choice,
    ) -> Result<Option<&'a Tuning>> {
        let (tunings, key) = (&chooser.card.tunings, self.key(chooser, first));
        if let Some(tuning) = tunings.results.get(key) {
            return Ok(Some(tuning));
        }
        let sizes = self.tuned_sizes(chooser)?;
        let key = std::array::from_fn(|at| key.get(at).copied().unwrap_or_else(|| sizes.changes()));
        let find = || {
            let stored = self.known_tuning(chooser, first)?;
            Ok::<_, Error>(stored.or_else(|| self.borrow(chooser, first, &sizes.all())))
        };
        tunings.stand_ins.get_or_make(key, find).map(Option::as_ref)
    }

    /// Lets other sizes take this result, in this process and later ones.
    pub(super) fn share_tuning(
        &self,
        chooser: Chooser<'a>,
        first: Choice,
        tuning: &Tuning,
    ) -> Result<()> {
        let Some(best) = self.group.iter().position(|each| each == tuning.best) else {
            return Ok(());
        };
        let (layout, key, buckets) = (layout(first), self.size_key(), self.buckets());
        let size = TunedSize { best, alternative: tuning.alternative, layout, key, buckets };
        let sizes = self.tuned_sizes(chooser)?;
        if sizes.add(size)
            && let Some(file) = self.sizes_key(chooser)
        {
            // Another process may have added some. One that is lost in a race comes back when a
            // device that tunes next meets its size.
            read_sizes(&file, sizes)?;
            let lines: String = sizes.all().iter().map(TunedSize::to_line).collect();
            store::write(&file, lines.as_bytes());
        }
        Ok(())
    }

    /// The nearest result whose best is a candidate here. Among equals it is one for the same
    /// lowering, then the larger.
    #[cold]
    fn borrow(&self, chooser: Chooser<'_>, first: Choice, sizes: &[TunedSize]) -> Option<Tuning> {
        let (buckets, layout) = (self.buckets(), layout(first));
        let usable = sizes.iter().filter_map(|size| {
            let best = self.candidates.iter().find(|&each| Some(each) == self.group.get(size.best));
            Some((size, best?, chooser.choose(best?)?))
        });
        let (size, best, lowering) = usable.min_by_key(|(size, ..)| {
            let doublings = size.buckets.iter().zip(&buckets).map(|(&a, &b)| a.abs_diff(b));
            let volume = size.buckets.iter().copied().fold(0, u64::saturating_add);
            (doublings.fold(0, u64::saturating_add), size.layout != layout, Reverse(volume))
        })?;
        log::debug!("{best:?} stands in for a size that has not been tuned");
        let applies = |way: &Alternative| chooser.alternatives(best, lowering).contains(way);
        let untimed = |variant| Candidate { variant, outcome: Outcome::NotTimed };
        Some(Tuning {
            best,
            candidates: self.candidates.iter().map(untimed).collect(),
            alternative: size.alternative.filter(applies),
            alternatives: Vec::new(),
        })
    }

    fn buckets(&self) -> Vec<u64> {
        let dims = self.arguments.iter().flat_map(Argument::dims);
        dims.map(|dim| dim.next_power_of_two().ilog2().into()).collect()
    }

    /// What is known of this kernel with these types, `at_least` and `exactly` choices and flags.
    #[inline]
    fn tuned_sizes(&self, chooser: Chooser<'a>) -> Result<&'a TunedSizes> {
        let [low, high] = self.flags.words();
        let key = [self.group.as_ptr().addr() as u64, chooser.allowed as u64, low, high];
        chooser.card.tunings.sizes.get_or_make(key, || {
            let sizes = TunedSizes::default();
            self.sizes_key(chooser).map_or(Ok(()), |file| read_sizes(&file, &sizes))?;
            Ok(sizes)
        })
    }

    /// The same in terms that hold for another process. An emulator has none.
    fn sizes_key(&self, Chooser { card, allowed, .. }: Chooser<'_>) -> Option<store::Key> {
        card.context.as_ref()?;
        let code = |variant: &Variant| (variant.to_string(), variant.cuda());
        let variants: Vec<_> = self.group.iter().map(code).collect();
        let card = (&card.name, card.multiprocessors, card.shared_memory);
        let content = (FORMAT, variants, self.flags.words(), allowed, card);
        Some(store::Key::new("sizes", &content, nvrtc::identity()))
    }
}

fn layout((_, lowering): Choice) -> u64 {
    hash_key(&lowering.name())
}

fn read_sizes(file: &store::Key, sizes: &TunedSizes) -> Result<()> {
    let bytes = store::read(file)?.unwrap_or_default();
    let lines = str::from_utf8(&bytes).unwrap_or_default().lines();
    sizes.add_older(lines.filter_map(TunedSize::from_line));
    Ok(())
}
