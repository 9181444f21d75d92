//! Checks a launch's arguments against the kernel's declaration, and finds the variants for them.

use std::convert::Infallible;

use super::{Argument, Entry, HostFunction, Inputs, KernelTable, Selector, Variant};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::sync::OnceMap;

/// One bit for each of the 1,024 variants that a kernel may have.
const MASK_WORDS: usize = 16;

/// What the arguments decide.
#[derive(Clone, Copy)]
pub(crate) struct Selection {
    /// Never empty.
    pub(crate) candidates: &'static [Variant],
    /// A hash of the attribute's `key`, if it has one.
    pub(crate) key: Option<u64>,
}

impl Selection {
    #[inline]
    pub(crate) fn new(
        table: &'static KernelTable,
        entry: &Entry,
        arguments: &[Argument<'_>],
    ) -> Result<Self> {
        let inputs = Inputs { table, constants: &[], arguments, explains: true };
        let refused = |why| inputs.error(ErrorKind::InvalidArgument, why);
        (entry.check_arguments)(&inputs).map_err(refused)?;
        let mut group = entry.types;
        for (selector, size) in table.selectors.iter().zip(entry.sizes) {
            let size = size(&inputs).map_err(refused)?;
            group = group * selector.values.len() + selector.choose(table.name, size)?;
        }
        let mut candidates = &table.variants[table.groups[group]..table.groups[group + 1]];
        if entry.checks_tuned_constants {
            candidates = passing(candidates, entry.check_constants, inputs)?;
        } else {
            let inputs = Inputs { constants: candidates[0].constants, ..inputs };
            (entry.check_constants)(&inputs).map_err(refused)?;
        }
        let key = entry.key.map(|key| key(&inputs)).transpose().map_err(refused)?;
        Ok(Self { candidates, key })
    }
}

impl Selector {
    fn choose(&self, kernel: &str, size: usize) -> Result<usize> {
        let Self { name, text, exact, values, .. } = self;
        match values.binary_search(&size) {
            Ok(position) => Ok(position),
            Err(position) if !exact && position < values.len() => Ok(position),
            Err(_) => fail!(
                NoVariant,
                "kernel `{kernel}` needs {name} {} {text} = {size}, but has only {values:?}; \
                 add a value to the list in its attribute, or with `specialize!`",
                if *exact { "=" } else { "of at least" },
            ),
        }
    }
}

/// The candidates that pass `check`.
#[inline]
fn passing(
    all: &'static [Variant],
    check: HostFunction<()>,
    inputs: Inputs<'_>,
) -> Result<&'static [Variant]> {
    let (mut mask, mut count) = ([0; MASK_WORDS], 0);
    for (position, Variant { constants, .. }) in all.iter().enumerate() {
        if check(&Inputs { constants, explains: false, ..inputs }).is_ok() {
            mask[position / 64] |= 1 << (position % 64);
            count += 1;
        }
    }
    match count {
        0 => Err(none_passes(all, check, inputs)),
        _ if count == all.len() => Ok(all),
        _ => Ok(subset(all, mask)),
    }
}

/// A copy of some variants, made once and kept. Its address tells its tuning results from those of
/// the whole, whose best may not be in it.
fn subset(all: &'static [Variant], mask: [u64; MASK_WORDS]) -> &'static [Variant] {
    static SUBSETS: OnceMap<{ MASK_WORDS + 1 }, Vec<Variant>> = OnceMap::new();
    let mut key = [all.as_ptr().addr() as u64; MASK_WORDS + 1];
    key[1..].copy_from_slice(&mask);
    let Ok(subset) = SUBSETS.get_or_make(key, || {
        let kept =
            (0..all.len()).filter(|position| mask[position / 64] >> (position % 64) & 1 == 1);
        Ok::<_, Infallible>(kept.map(|position| Variant { ..all[position] }).collect())
    });
    subset
}

#[cold]
fn none_passes(all: &[Variant], check: HostFunction<()>, inputs: Inputs<'_>) -> Error {
    let mut reasons = Vec::new();
    for Variant { constants, .. } in all {
        let reason = check(&Inputs { constants, ..inputs }).err();
        reasons.extend(reason.filter(|reason| !reasons.contains(reason)));
    }
    let why = match &reasons[..] {
        [only] => only.clone(),
        _ => format!("has no config for these arguments:\n  it {}", reasons.join("\n  it ")),
    };
    inputs.error(ErrorKind::InvalidArgument, why)
}
