//! What a launch would run, and why.

use std::collections::HashSet;
use std::fmt;

use super::choice::Chooser;
use super::request::Request;
use crate::cache::Cubin;
use crate::error::Result;
use crate::kernel::Mapping;
use crate::queue::{Card, Tuning};
use crate::table::{Lowering, Variant};

/// What [`Launch::report`](crate::Launch::report) says. It is displayed as a few lines.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The variant. If a launch would tune first, this is the first candidate that fits.
    pub variant: &'static Variant,
    /// Its lowering; `None` on the CPU.
    pub lowering: Option<&'static Lowering>,
    /// The lowerings that come before that one, each with why it was not taken.
    pub passed_over: Vec<(&'static Lowering, String)>,
    /// What the lowering does in a slower way than it might, and why.
    pub remarks: Vec<String>,
    /// The flags that are on, as [`Lowering::compile`] takes them.
    pub flags: Vec<&'static str>,
    /// What it takes of a GPU.
    pub resources: Option<Resources>,
    /// The tuning result that chose the variant.
    pub tuning: Option<Tuning>,
}

/// What a kernel takes of a GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resources {
    /// The threads of one program.
    pub threads: u32,
    /// The shared memory of one program.
    pub shared_bytes: u32,
    /// The registers of one thread.
    pub registers: u32,
    /// The bytes that each thread spills from registers to memory.
    pub spill_bytes: u32,
    /// How many programs a multiprocessor holds at once.
    pub programs_per_multiprocessor: u32,
    /// The part of a multiprocessor's threads that those are, from 0 to 1.
    pub occupancy: f64,
}

impl Request<'_> {
    pub(super) fn report_for(&self, arch: u32) -> Result<Report> {
        self.report(Some(self.chooser_on(&Card::described(arch)?)))
    }

    /// `None` is for the CPU.
    pub(super) fn report<'c>(&'c self, chooser: Option<Chooser<'c>>) -> Result<Report> {
        let mut report = Report {
            variant: &self.candidates[0],
            lowering: None,
            passed_over: Vec::new(),
            remarks: Vec::new(),
            flags: self.flags.names(self.table),
            resources: None,
            tuning: None,
        };
        let Some(chooser) = chooser else { return Ok(report) };
        let (card, first) = (chooser.card, self.first_choice(chooser)?);
        if self.is_tuned() {
            report.tuning = match self.device.settings.searches {
                true => self.known_tuning(chooser, first)?,
                false => self.nearest_tuning(chooser, first)?.cloned(),
            };
        }
        let tuned = report.tuning.as_ref().and_then(|tuning| tuning.choice(chooser));
        let (variant, lowering) = tuned.unwrap_or(first);
        let program = card.program(lowering, self.flags)?;
        if let (Some(function), Some(context)) = (program.function, &card.context) {
            let [registers, programs] = function.occupancy(context, lowering.code)?;
            let cubin = Cubin::get(lowering, self.flags, card.arch)?;
            report
                .remarks
                .extend(cubin.warnings.lines().map(|warning| format!("ptxas says: {warning}")));
            if cubin.spill_bytes > 0 {
                report.remarks.push(
                    "registers spill to memory; use smaller tiles or more `warps`".to_owned(),
                );
            }
            let resident = f64::from(programs * lowering.code.threads);
            report.resources = Some(Resources {
                threads: lowering.code.threads,
                shared_bytes: lowering.code.shared_bytes,
                registers,
                spill_bytes: cubin.spill_bytes,
                programs_per_multiprocessor: programs,
                occupancy: resident / f64::from(card.threads_per_multiprocessor),
            });
        }
        let unmapped = lowering.code.tensor_maps.iter().filter_map(|map| {
            Some(map.explain(self.table.arguments, map.over(self.arguments).err()?))
        });
        let about_hopper = lowering.code.hopper_remarks.iter().filter(|_| card.arch == 90);
        report
            .remarks
            .splice(..0, about_hopper.chain(&lowering.code.remarks).cloned().chain(unmapped));
        let passed_over = chooser.passed_over(variant);
        Ok(Report { variant, lowering: Some(lowering), passed_over, ..report })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.variant)?;
        if !self.flags.is_empty() {
            write!(f, " with {}", self.flags.join(", "))?;
        }
        match self.lowering {
            Some(lowering) => write!(f, "\n  lowering: {}", lowering.name())?,
            None => write!(f, "\n  runs as plain Rust on the CPU")?,
        }
        if let Some(alternative) = self.tuning.as_ref().and_then(|tuning| tuning.alternative) {
            write!(f, "\n  the tuner found it faster {}", alternative.name())?;
        }
        let mut said = HashSet::new();
        for (lowering, reason) in &self.passed_over {
            if said.insert((lowering.name(), reason)) {
                write!(f, "\n  not {}: {reason}", lowering.name())?;
            }
        }
        for remark in &self.remarks {
            write!(f, "\n  note: {remark}")?;
        }
        match self.resources {
            Some(resources) => write!(f, "\n  {resources}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { threads, shared_bytes, registers, spill_bytes, .. } = self;
        write!(
            f,
            "{threads} threads, {registers} registers, {spill_bytes} bytes spilled, \
             {shared_bytes} bytes shared; {} programs a multiprocessor ({:.0}% occupancy)",
            self.programs_per_multiprocessor,
            self.occupancy * 100.0
        )
    }
}
