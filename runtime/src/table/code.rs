//! What the macro embeds of a kernel's code, and the lowerings that come of it.
//!
//! The usual lowerings of each variant are in an archive. Any other is made from the variant's IR
//! when a launch first wants it, or found in the disk cache.

use std::convert::Infallible;
use std::sync::{Mutex, OnceLock};
use std::thread;

use tile_kernel_compiler::archive::{Archive, Writer};
use tile_kernel_compiler::source::{SourceLine, resolve};
use tile_kernel_compiler::{self as compiler, Compiled, IDENTITY, ir};

use super::{KernelTable, Lowering, Variant};
use crate::hash::mix;
use crate::store;
use crate::sync::{OnceMap, lock};

/// [`Variant::lowerings`] lists each way to transpose up to this many operands.
const MAX_LISTED_OPERANDS: usize = 2;

/// What rustc gives the macro, since the passes recurse as deeply here.
const COMPILER_STACK_BYTES: usize = 16 << 20;

/// The code of all of a kernel's variants.
pub struct Code {
    archive: &'static [u8],
    files: &'static [&'static str],
    /// For each location in the source, a line and a position in `files`, as little-endian `u32`s.
    lines: &'static [u8],
    opened: OnceLock<Option<Archive<'static>>>,
}

impl Code {
    #[allow(missing_docs)]
    pub const fn new(
        archive: &'static [u8],
        files: &'static [&'static str],
        lines: &'static [u8],
    ) -> Self {
        Self { archive, files, lines, opened: OnceLock::new() }
    }

    pub(crate) fn line(&self, at: ir::Location) -> SourceLine<'static> {
        let words = self.lines.as_chunks().0.get(2 * at.0 as usize..).unwrap_or_default();
        let &[line, file, ..] = words else { return SourceLine::default() };
        let file = self.files.get(u32::from_le_bytes(file) as usize).unwrap_or(&"");
        SourceLine { file, line: u32::from_le_bytes(line) }
    }

    /// Fills in the lines of the source, and keeps the result as long as the process.
    fn adopt(table: &'static KernelTable, mut code: compiler::Lowering) -> Lowering {
        let texts = [&mut code.cuda, &mut code.shared_users]
            .into_iter()
            .chain(&mut code.remarks)
            .chain(&mut code.hopper_remarks);
        texts.for_each(|text| *text = resolve(text, |at| table.code.line(at)));
        Lowering { table, code: Box::leak(Box::new(code)) }
    }
}

/// Where a variant keeps its lowerings once they are wanted.
#[derive(Default)]
pub struct Lowered {
    usual: OnceLock<Usual>,
    listed: OnceLock<Vec<Lowering>>,
    /// Those made on demand. Two layouts may come to one lowering, which is then loaded once.
    made: Mutex<Vec<Lowering>>,
}

impl Lowered {
    #[allow(missing_docs)]
    pub const fn new() -> Self {
        Self { usual: OnceLock::new(), listed: OnceLock::new(), made: Mutex::new(Vec::new()) }
    }
}

#[derive(Default)]
struct Usual {
    lowerings: Vec<Lowering>,
    ir: String,
    ranks: Vec<usize>,
    operands: Vec<usize>,
}

impl Variant {
    /// Those that the macro made. The last takes any arguments.
    #[inline]
    pub(crate) fn usual_lowerings(&self) -> &'static [Lowering] {
        &self.usual().lowerings
    }

    /// The others that are for one layout, the fastest first. `unit_axis` gives an argument's axis
    /// of stride 1, from its position and rank.
    pub(crate) fn lowerings_for(
        &self,
        unit_axis: impl Fn(usize, usize) -> Option<usize>,
    ) -> &'static [Lowering] {
        let ranks = self.usual().ranks.iter().enumerate();
        self.lowerings_with(ranks.map(|(argument, &rank)| unit_axis(argument, rank)))
    }

    /// All for row-major arguments, and for each way to transpose the operands if they are few.
    pub(super) fn listed_lowerings(&self) -> &'static [Lowering] {
        self.lowered.listed.get_or_init(|| {
            let Usual { lowerings, ranks, operands, .. } = self.usual();
            let operands = if operands.len() <= MAX_LISTED_OPERANDS { &operands[..] } else { &[] };
            let mut listed = Vec::new();
            let layouts = (0..1 << operands.len()).flat_map(|transposed: usize| {
                self.lowerings_with(ranks.iter().enumerate().map(move |(argument, rank)| {
                    let bit = operands.iter().position(|&operand| operand == argument);
                    rank.checked_sub(1 + bit.map_or(0, |bit| transposed >> bit & 1))
                }))
            });
            for lowering in layouts.chain(lowerings) {
                if !listed.contains(lowering) {
                    listed.push(*lowering);
                }
            }
            listed.sort_by_key(|lowering| lowering.code.tier);
            listed
        })
    }

    #[inline]
    fn usual(&self) -> &'static Usual {
        self.lowered.usual.get_or_init(|| {
            let code = self.table.code;
            let archive = code.opened.get_or_init(|| Archive::open(code.archive));
            let record = archive.as_ref().and_then(|archive| archive.get(self.record));
            let Some((ir, Compiled { ranks, operands, lowerings })) = record else {
                return Usual::default();
            };
            let lowerings = lowerings.into_iter().map(|each| Code::adopt(self.table, each));
            Usual { lowerings: lowerings.collect(), ir, ranks, operands }
        })
    }

    /// Two layouts with one hash would only share a list, whose needs each launch checks.
    fn lowerings_with(
        &self,
        unit_axes: impl Iterator<Item = Option<usize>> + Clone,
    ) -> &'static [Lowering] {
        static LISTS: OnceMap<2, Vec<Lowering>> = OnceMap::new();
        let layout = unit_axes.clone().map(|axis| axis.map_or(0, |axis| axis as u64 + 1));
        let key = [std::ptr::from_ref(self.lowered).addr() as u64, layout.fold(1, mix)];
        let Ok(list) = LISTS.get_or_make(key, || {
            let codes = self.lower(&unit_axes.collect::<Vec<_>>());
            Ok::<_, Infallible>(codes.into_iter().map(|code| self.intern(code)).collect())
        });
        list
    }

    fn intern(&self, code: compiler::Lowering) -> Lowering {
        let mut made = lock(&self.lowered.made);
        let is_same = |known: &&Lowering| {
            (known.code.tier, known.code.arch_specific, &known.code.needs)
                == (code.tier, code.arch_specific, &code.needs)
        };
        if let Some(known) = self.usual_lowerings().iter().chain(&*made).find(is_same) {
            return *known;
        }
        let lowering = Code::adopt(self.table, code);
        made.push(lowering);
        lowering
    }

    /// From the disk, or else the compiler. If that fails there are none, and the last usual one runs.
    #[cold]
    fn lower(&self, unit_axes: &[Option<usize>]) -> Vec<compiler::Lowering> {
        let text = &self.usual().ir;
        let key = store::Key::for_any_nvrtc("lowerings", &(IDENTITY, text, unit_axes));
        let stored = store::read(&key).ok().flatten();
        if let Some(lowerings) = stored.and_then(|bytes| Archive::open(&bytes)?.get(0)) {
            return lowerings;
        }
        let compile = || {
            let kernel = text.parse::<ir::Kernel>().map_err(|error| error.to_string())?;
            compiler::compile_for(&kernel, unit_axes).map_err(|error| error.message)
        };
        let outcome = thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let thread = builder.spawn_scoped(scope, compile).map_err(|error| error.to_string())?;
            thread.join().unwrap_or_else(|_| Err("the compiler panicked".to_owned()))
        });
        match outcome {
            Ok(lowerings) => {
                log::debug!("lowered {self:?} for the unit strides {unit_axes:?}");
                let mut writer = Writer::default();
                writer.push(&lowerings);
                store::write(&key, &writer.finish());
                lowerings
            }
            Err(why) => {
                let why = resolve(&why, |at| self.table.code.line(at));
                log::warn!("{self:?} takes its slowest lowering, as no other was made: {why}");
                Vec::new()
            }
        }
    }
}
