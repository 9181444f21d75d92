//! The launch path, which is the same code for every kernel.

use super::choice::Chooser;
use super::grid;
use crate::device::{Device, Dispatch, Work};
use crate::error::{Result, fail};
use crate::kernel::{Argument, CpuLaunch, Entry, Selection};
use crate::queue::Card;
use crate::table::{Flags, KernelTable, Lowering, Variant};

/// The grid that a variant would have.
pub(super) type GridOf<'a> = &'a dyn Fn(&Variant) -> Result<[usize; 3]>;

/// A variant, with the lowering that it would run in.
pub(super) type Choice = (&'static Variant, &'static Lowering);

/// A kernel's arguments, checked against a device.
pub(super) struct Request<'a> {
    pub(super) device: &'a Device,
    pub(super) table: &'static KernelTable,
    pub(super) entry: &'static Entry,
    /// Never empty.
    pub(super) candidates: &'static [Variant],
    /// As [`Selection::group`].
    pub(super) group: &'static [Variant],
    /// As [`Selection::key`].
    pub(super) declared_key: Option<u64>,
    pub(super) arguments: &'a [Argument<'a>],
    pub(super) flags: Flags,
}

impl<'a> Request<'a> {
    pub(super) fn new(
        device: &'a Device,
        table: &'static KernelTable,
        entry: &'static Entry,
        Selection { candidates, group, key: declared_key }: Selection,
        arguments: &'a [Argument<'a>],
    ) -> Result<Self> {
        for (argument, name) in arguments.iter().zip(table.arguments) {
            device.reach(argument, || format!("argument `{name}` of `{}`", table.name))?;
            if argument.is_strided_slice() {
                fail!(
                    InvalidView,
                    "argument `{name}` of `{}` is a slice, but its view has stride {}; \
                     pass a contiguous view, or make the argument a `Tensor<_, 1>`",
                    table.name,
                    argument.strides()[0]
                );
            }
        }
        let first = device.settings.first_candidate;
        let candidates = if first < candidates.len() { &candidates[first..] } else { candidates };
        let flags = Flags::of(table, arguments);
        Ok(Self { device, table, entry, candidates, group, declared_key, arguments, flags })
    }

    pub(super) fn launch(&self, grid_of: GridOf<'_>) -> Result<()> {
        let Some(chooser) = self.chooser() else { return self.launch_on_cpu(grid_of) };
        let (mut choice, mut alternative) = (self.first_choice(chooser)?, None);
        if self.is_tuned()
            && let Some(tuning) = self.tuning(chooser, choice, grid_of)?
            && let Some(tuned) = tuning.choice(chooser)
        {
            (choice, alternative) = (tuned, tuning.alternative);
        }
        let (variant, lowering) = choice;
        let Some(programs) = grid::check(self.table.name, grid_of(variant))? else { return Ok(()) };
        log::trace!("launching {variant:?}, `{}`, on a grid of {programs:?}", lowering.name());
        let mut program = *chooser.card.program(lowering, self.flags)?;
        program.most_blocks = program.most_blocks.map(|n| n.min(self.device.settings.most_blocks));
        let work = Work::Program(Dispatch { program, programs, alternative });
        // SAFETY: the arguments are the kernel's, within the device's reach, and suit the lowering.
        unsafe { self.device.submit(&work, self.arguments) }
    }

    fn launch_on_cpu(&self, grid_of: GridOf<'_>) -> Result<()> {
        let (entry, variant) = (self.entry, &self.candidates[0]);
        let Some(programs) = grid::check(self.table.name, grid_of(variant))? else { return Ok(()) };
        let race_checks = self.device.settings.race_checks;
        let work = Work::Cpu(CpuLaunch { entry, variant, programs, race_checks });
        // SAFETY: the arguments are the entry's, and within the device's reach.
        unsafe { self.device.submit(&work, self.arguments) }
    }

    pub(super) fn is_tuned(&self) -> bool {
        self.candidates.len() > 1 && self.device.settings.tuning
    }

    /// `None` on the CPU.
    pub(super) fn chooser(&self) -> Option<Chooser<'a>> {
        self.device.queue.card().map(|card| self.chooser_on(card))
    }

    #[inline]
    pub(super) fn chooser_on<'c>(&self, card: &'c Card) -> Chooser<'c>
    where
        'a: 'c,
    {
        let allowed = self.device.settings.lowerings;
        Chooser { card, allowed, arguments: self.arguments, flags: self.flags }
    }

    /// The first candidate that the card can run.
    #[inline]
    pub(super) fn first_choice(&self, chooser: Chooser<'_>) -> Result<Choice> {
        let choice = |variant| Some((variant, chooser.choose(variant)?));
        if let Some(choice) = self.candidates.iter().find_map(choice) {
            return Ok(choice);
        }
        let reason = |variant| format!("\n  {variant:?}: {}", chooser.why_none(variant));
        let reasons: String = self.candidates.iter().map(reason).collect();
        fail!(
            Unsupported,
            "`{}` cannot run on {}; give it a config that this card can run:{reasons}",
            self.table.name,
            self.device
        )
    }
}
