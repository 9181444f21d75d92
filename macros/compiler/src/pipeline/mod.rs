//! Which lowerings a variant gets, and what each falls back to where a pass refuses.

#[cfg(test)]
mod filetests;
mod lowered;
mod passes;
mod plans;

use lowered::Lowered;
use passes::*;
use plans::{Plans, operand_arguments, plans, row_major};

use crate::codegen_plan::{has_sized_copies, has_vector_atomics};
use crate::ir::{Access, Kernel, OpKind};
use crate::output::{Compiled, Error, Lowering, Need};
use crate::passes::memory::{SharedUse, check_limits};
use crate::passes::sides::needs_splitting;
use crate::passes::tile::column_arguments;
use crate::plan::{Plan, Vectors};
use crate::target::{Target, WARP_THREADS};

pub(crate) fn compile(input: &Kernel, observer: Observer) -> Result<Compiled, Error> {
    let unit_axes = row_major(input);
    let mut lowerer = Lowerer::new(input, &unit_axes, observer)?;
    let Plans { even, fast, general, .. } = plans(&lowerer.kernel, &unit_axes);
    let mut lowerings = Vec::new();
    if let Some(fast) = &fast {
        // Each starts with the plan that it is likelier to keep.
        let mut hopper = lowerer.for_hopper(fast)?;
        if let (Some(even), Some(uneven)) = (&even, &hopper)
            && lowerer.gains_by_even_rows(uneven)
        {
            hopper = lowerer.for_hopper(even)?;
        }
        let mut portable = lowerer.portable(even.as_ref().unwrap_or(fast))?;
        if even.is_some()
            && lowerer.has_dots()
            && !portable.kernel.body.any(&mut |op| op.is_cp_async())
        {
            portable = lowerer.portable(fast)?;
        }
        lowerings.extend(hopper.into_iter().chain([portable]));
    }
    lowerings.push(lowerer.portable(&general)?);

    let ranks: Vec<usize> = input.arguments.iter().map(|argument| argument.kind.rank()).collect();
    let mut operands = operand_arguments(&lowerer.kernel);
    operands.retain(|&argument| ranks[argument] >= 2);
    let lowerings = lowerings.into_iter().map(Lowered::print).collect();
    Ok(Compiled { ranks, operands, lowerings })
}

pub(crate) fn compile_for(
    input: &Kernel,
    unit_axes: &[Option<usize>],
) -> Result<Vec<Lowering>, Error> {
    let mut lowerer = Lowerer::new(input, unit_axes, None)?;
    let Plans { even, fast, unaligned, general } = plans(&lowerer.kernel, unit_axes);
    let mut lowerings: Vec<Lowered> = Vec::new();
    for plan in [fast, even, unaligned].iter().flatten() {
        let hopper = lowerer.for_hopper(plan)?;
        let portable = match lowerer.portable(plan) {
            Err(error) if error.does_not_fit => None,
            outcome => Some(outcome?),
        };
        for lowered in hopper.into_iter().chain(portable) {
            // One for even rows goes before its twin, which needs less, unless that is as good.
            let kind = |each: &Lowered| (each.plan.tier, each.plan.target.is_arch_specific);
            match lowerings.iter().position(|twin| kind(twin) == kind(&lowered)) {
                Some(twin) if lowerer.gains_by_even_rows(&lowerings[twin]) => {
                    lowerings.insert(twin, lowered)
                }
                Some(_) => {}
                None => lowerings.push(lowered),
            }
        }
    }
    lowerings.extend(lowerer.for_hopper(&general)?);
    lowerings.sort_by_key(|lowered| lowered.plan.tier);
    Ok(lowerings.into_iter().map(Lowered::print).collect())
}

/// A variant after the passes that all its lowerings share.
struct Lowerer<'a> {
    runner: Runner<'a>,
    /// With its places lowered.
    kernel: Kernel,
    /// Whether Hopper may have anything to offer it.
    suits_hopper: bool,
    /// Before its places were lowered, if TMA may serve it.
    unlowered: Option<Kernel>,
    /// After each of [`LOWER_PLACES_WITH_TMA`], once that is needed.
    with_tma: [Option<Kernel>; 3],
    /// What the first of those needs of the arguments whose columns it widens. With none, it is
    /// skipped.
    column_needs: Vec<Need>,
    /// Why the last plan could use none of Hopper's instructions.
    remarks: Vec<String>,
}

impl<'a> Lowerer<'a> {
    fn new(
        input: &Kernel,
        unit_axes: &[Option<usize>],
        observer: Observer<'a>,
    ) -> Result<Self, Error> {
        let (mut runner, mut kernel) = (Runner::new(observer), input.clone());
        runner.accept(&kernel)?;
        runner.run(&SIMPLIFY, &mut kernel)?;
        if kernel.options.fast_math {
            runner.run(&FAST_MATH, &mut kernel)?;
        }
        if needs_splitting(&kernel) {
            runner.run(&SPLIT_SIDES, &mut kernel)?;
        }
        runner.run(&MERGE_BRANCHES, &mut kernel)?;
        let (options, hopper) = (kernel.options, &Target::HOPPER);
        let allows_hopper = options.min_arch.is_none_or(|arch| arch <= hopper.arch);
        let has_room =
            options.warps.is_none_or(|warps| warps * WARP_THREADS < hopper.max_block_threads);
        let has_dots = kernel.body.any(&mut |op| op.is_dot());
        let unlowered = (has_room && has_dots).then(|| kernel.clone());
        let need = |argument: usize| {
            let is_last = |&axis: &usize| axis + 1 == input.arguments[argument].kind.rank();
            let unit_axis = unit_axes[argument].filter(is_last)?;
            Some(Need { argument, unit_axis, aligned: false, multiple: 1 })
        };
        let column_needs: Option<_> =
            unlowered.iter().flat_map(column_arguments).map(need).collect();
        runner.run(&LOWER_PLACES, &mut kernel)?;
        runner.run(&HOIST_ASSERTIONS, &mut kernel)?;
        let adds_tile = |access: &Access| access.only_adds && !access.shape.is_scalar();
        let suits_hopper = allows_hopper
            && if has_dots {
                has_room
            } else {
                kernel.body.any(&mut |op| op.access().is_some_and(adds_tile))
            };
        Ok(Self {
            runner,
            kernel,
            suits_hopper,
            unlowered,
            with_tma: [None, None, None],
            column_needs: column_needs.unwrap_or_default(),
            remarks: Vec::new(),
        })
    }

    /// Hopper's counterpart of a portable plan. If the producer's copies lead to none, it does
    /// without them.
    fn for_hopper(&mut self, portable: &Plan) -> Result<Option<Lowered>, Error> {
        self.remarks.clear();
        if !self.suits_hopper {
            return Ok(None);
        }
        let mut plan =
            Plan { producer_copies: portable.vectors == Vectors::Aligned, ..portable.for_hopper() };
        loop {
            let (lowered, has_copied) = self.with_most_tma(&plan)?;
            if lowered.is_some() || !has_copied {
                return Ok(lowered);
            }
            plan.producer_copies = false;
        }
    }

    /// With TMA loads and stores, else with TMA loads, else with neither. Also says whether any
    /// attempt had the producer copy.
    fn with_most_tma(&mut self, plan: &Plan) -> Result<(Option<Lowered>, bool), Error> {
        let (mut remarks, mut has_copied) = (Vec::new(), false);
        let lowered = |kernel, plan: &Plan, shared| Lowered {
            kernel,
            plan: plan.clone(),
            shared,
            hopper_remarks: Vec::new(),
        };
        let widens = !self.column_needs.is_empty() && plan.producer_copies;
        let widened = widens.then(|| plan.with_needs(&self.column_needs));
        let plans = [widened.as_ref(), Some(plan), Some(plan)];
        let forms = LOWER_PLACES_WITH_TMA.iter().zip(&mut self.with_tma).zip(plans);
        let forms = forms.filter(|_| plan.vectors == Vectors::Aligned);
        for (position, ((pass, form), plan)) in forms.enumerate() {
            let (Some(plan), Some(unlowered)) = (plan, &self.unlowered) else { continue };
            let mut kernel = match form {
                Some(kernel) => kernel.clone(),
                None => {
                    let mut kernel = unlowered.clone();
                    self.runner.run(pass, &mut kernel)?;
                    form.insert(kernel).clone()
                }
            };
            kernel.remarks.extend(remarks);
            if kernel
                .body
                .any(&mut |op| matches!(op.kind, OpKind::TmaLoad { .. } | OpKind::TmaStore { .. }))
                && let Some(shared) = attempt(&mut self.runner, &mut kernel, plan)?
            {
                return Ok((Some(lowered(kernel, plan, shared)), has_copied));
            }
            has_copied |= kernel.has_copier();
            // That wide columns did not fit is no loss to speak of.
            remarks = if position == 0 { Vec::new() } else { kernel.remarks };
        }
        let mut kernel = Kernel { remarks, ..self.kernel.clone() };
        let shared = attempt(&mut self.runner, &mut kernel, plan)?;
        has_copied |= kernel.has_copier();
        if let Some(shared) = shared
            && (kernel.body.any(&mut |op| op.is_wgmma()) || has_vector_atomics(&kernel, plan))
        {
            self.remarks.clear();
            return Ok((Some(lowered(kernel, plan, shared)), has_copied));
        }
        self.remarks = kernel.remarks;
        self.remarks.sort_unstable();
        self.remarks.dedup();
        Ok((None, has_copied))
    }

    fn portable(&mut self, plan: &Plan) -> Result<Lowered, Error> {
        let mut kernel = self.kernel.clone();
        let outcome = self.runner.run_all(LOWERING, &mut kernel, plan)?;
        assert!(outcome.is_ok(), "only the passes for TMA can refuse");
        let shared = check_limits(&kernel, plan)?;
        Ok(Lowered { kernel, plan: plan.clone(), shared, hopper_remarks: self.remarks.clone() })
    }

    /// In a kernel with dots, only the copies of `cp.async` differ by much.
    fn gains_by_even_rows(&self, uneven: &Lowered) -> bool {
        !self.has_dots() || has_sized_copies(&uneven.kernel, &uneven.plan)
    }

    fn has_dots(&self) -> bool {
        self.kernel.body.any(&mut |op| op.is_dot())
    }
}

const NO_ROOM: &str = "with all of Hopper's instructions the kernel would not fit the card; use smaller \
    tiles or fewer `stages`";

/// Lowers `kernel`, and gives its shared memory. `None` if a pass refuses, or it does not fit.
fn attempt(
    runner: &mut Runner,
    kernel: &mut Kernel,
    plan: &Plan,
) -> Result<Option<SharedUse>, Error> {
    if runner.run_all(LOWERING, kernel, plan)?.is_err() {
        return Ok(None);
    }
    match check_limits(kernel, plan) {
        Err(error) if error.does_not_fit => {
            kernel.remarks.push(NO_ROOM.to_owned());
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
