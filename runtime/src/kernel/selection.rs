//! Checks a launch's arguments against the kernel's declaration, and finds the variants for them.

use std::convert::Infallible;

use super::{Argument, Entry, Filter, HostFunction, Inputs};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::sync::OnceMap;
use crate::table::{KernelTable, Selector, Variant};

/// What the arguments decide.
#[derive(Clone, Copy)]
pub(crate) struct Selection {
    /// Never empty.
    pub(crate) candidates: &'static [Variant],
    /// The same before any was pinned, or left out by a requirement.
    pub(crate) group: &'static [Variant],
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
        let group = &table.variants[table.groups[group]..table.groups[group + 1]];
        let mut candidates = group;
        if let Some(filter) = entry.filter {
            candidates = passing(candidates, filter, &inputs)
                .ok_or_else(|| none_passes(candidates, entry.check_constants, inputs))?;
        } else {
            let inputs = Inputs { constants: candidates[0].constants, ..inputs };
            (entry.check_constants)(&inputs).map_err(refused)?;
        }
        let key = entry.key.map(|key| key(&inputs)).transpose().map_err(refused)?;
        Ok(Self { candidates, group, key })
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

/// The candidates that pass, if any does.
fn passing(
    all: &'static [Variant],
    filter: Filter,
    inputs: &Inputs<'_>,
) -> Option<&'static [Variant]> {
    let mut kept = &all[..0];
    for (start, chunk) in (0..).step_by(64).zip(all.chunks(64)) {
        let mask = filter(inputs, chunk);
        let is_whole = kept.len() == start && mask == u64::MAX >> (64 - chunk.len());
        kept = if is_whole { &all[..start + chunk.len()] } else { extended(kept, chunk, mask) };
    }
    (!kept.is_empty()).then_some(kept)
}

/// `kept`, and the variants of `chunk` whose bits are in `mask`. The list is made once and stays:
/// its address tells its tuning results from those of the whole, whose best may not be in it.
fn extended(kept: &'static [Variant], chunk: &'static [Variant], mask: u64) -> &'static [Variant] {
    static LISTS: OnceMap<3, Vec<Variant>> = OnceMap::new();
    let address = |variants: &[Variant]| variants.as_ptr().addr() as u64;
    let Ok(list) = LISTS.get_or_make([address(kept), address(chunk), mask], || {
        let chosen = chunk.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
        let variants = kept.iter().chain(chosen.map(|(_, variant)| variant));
        Ok::<_, Infallible>(variants.map(|variant| Variant { ..*variant }).collect())
    });
    list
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
