//! The passes, in the order in which they run.

mod barriers;
mod classes;
mod dead_code;
mod fast_math;
mod fold;
mod hoist;
mod hopper;
mod indices;
mod induction;
mod layouts;
mod partial_sums;
mod pipeline;
mod places;
mod resources;
mod rewriter;
mod shared_memory;
mod simplify;
mod slice;
mod stage;

pub(crate) use resources::Footprint;

use crate::ir::{Kernel, verify};
use crate::output::{Compiled, Error, Lowering};
use crate::plan::{Plan, Plans, operand_arguments, plans, row_major};

/// Is shown each stage's name and result.
pub(crate) type Observer<'a> = Option<&'a mut dyn FnMut(&str, &str)>;

pub(crate) fn compile(input: &Kernel, observer: Observer) -> Result<Compiled, Error> {
    let mut lowerer = Lowerer::new(input, observer)?;
    let Plans { even, fast, general, .. } = plans(&lowerer.kernel, &row_major(input));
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
        if even.is_some() && !lowerer.gains_by_even_rows(&portable) {
            portable = lowerer.portable(fast)?;
        }
        lowerings.extend(hopper.into_iter().chain([portable]));
    }
    lowerings.push(lowerer.portable(&general)?);

    let ranks: Vec<usize> = input.arguments.iter().map(|argument| argument.kind.rank()).collect();
    let mut operands = operand_arguments(&lowerer.kernel);
    operands.retain(|&argument| ranks[argument] >= 2);
    Ok(Compiled { ir: input.to_string(), ranks, operands, lowerings })
}

pub(crate) fn compile_for(
    input: &Kernel,
    unit_axes: &[Option<usize>],
) -> Result<Vec<Lowering>, Error> {
    let mut lowerer = Lowerer::new(input, None)?;
    let Plans { even, fast, unaligned, general } = plans(&lowerer.kernel, unit_axes);
    let mut lowerings: Vec<Lowering> = Vec::new();
    for plan in [fast, even, unaligned].iter().flatten() {
        let hopper = lowerer.for_hopper(plan)?;
        let portable = match lowerer.portable(plan) {
            Err(error) if error.does_not_fit => None,
            outcome => Some(outcome?),
        };
        for lowering in hopper.into_iter().chain(portable) {
            // One for even rows goes before its twin, which needs less, unless that is as good.
            match lowerings.iter().position(|twin| twin.tier == lowering.tier) {
                Some(twin) if lowerer.gains_by_even_rows(&lowerings[twin]) => {
                    lowerings.insert(twin, lowering)
                }
                Some(_) => {}
                None => lowerings.push(lowering),
            }
        }
    }
    lowerings.extend(lowerer.for_hopper(&general)?);
    lowerings.sort_by_key(|lowering| lowering.tier);
    Ok(lowerings)
}

/// A variant after the passes that all its lowerings share.
struct Lowerer<'a> {
    kernel: Kernel,
    hopper: hopper::Sources,
    stages: Stages<'a>,
    /// Why the last plan could use none of Hopper's instructions.
    remarks: Vec<String>,
}

impl<'a> Lowerer<'a> {
    fn new(input: &Kernel, observer: Observer<'a>) -> Result<Self, Error> {
        let (mut stages, mut lowered) = (Stages { observer, prefix: "" }, input.clone());
        let kernel = &mut lowered;
        verify(kernel, "the front end")?;
        stages.run("input", kernel, |_| {})?;
        stages.run("simplify", kernel, |kernel| {
            simplify::simplify(kernel);
            tidy(kernel);
            if induction::expose_inductions(kernel) {
                simplify::simplify(kernel);
                tidy(kernel);
            }
        })?;
        if kernel.options.fast_math {
            stages.run("fast math", kernel, |kernel| {
                fast_math::relax(kernel);
                tidy(kernel);
            })?;
        }
        let hopper = hopper::Sources::new(kernel);
        stages.run("lower places", kernel, |kernel| {
            places::lower_places(kernel, Vec::new());
            tidy(kernel);
            hoist::hoist_assertions(kernel);
        })?;
        Ok(Self { kernel: lowered, hopper, stages, remarks: Vec::new() })
    }

    fn for_hopper(&mut self, plan: &Plan) -> Result<Option<Lowering>, Error> {
        let outcome = self.hopper.lower(&self.kernel, plan, &mut self.stages)?;
        self.remarks = outcome.as_ref().err().cloned().unwrap_or_default();
        Ok(outcome.ok())
    }

    fn portable(&mut self, plan: &Plan) -> Result<Lowering, Error> {
        let mut kernel = self.kernel.clone();
        kernel.hopper.remarks.clone_from(&self.remarks);
        lower(kernel, plan, &mut self.stages)
    }

    /// In a product, only the copies of `cp.async` differ by much.
    fn gains_by_even_rows(&self, lowering: &Lowering) -> bool {
        !self.kernel.body.any(&mut |op| op.is_dot()) || lowering.cuda.contains("copy_async(")
    }
}

fn lower(mut kernel: Kernel, plan: &Plan, stages: &mut Stages) -> Result<Lowering, Error> {
    let kernel = &mut kernel;
    stages.prefix = plan.tier.name();
    stages.run("stage operands", kernel, |kernel| stage::stage_operands(kernel, plan))?;
    stages.run("pipeline loops", kernel, |kernel| pipeline::pipeline_loops(kernel, plan))?;
    stages.run("assign layouts", kernel, |kernel| assign_layouts(kernel, plan))?;
    stages.run("place shared memory", kernel, |kernel| shared_memory::place(kernel, plan))?;
    stages.run("place barriers", kernel, barriers::place_barriers)?;
    finish(kernel, plan)
}

/// As [`lower`], with Hopper's passes between. `None` if one of them meets what it cannot do.
fn lower_for_hopper(
    kernel: &mut Kernel,
    plan: &Plan,
    stages: &mut Stages,
) -> Result<Option<Lowering>, Error> {
    stages.prefix = plan.tier.name();
    stages.run("choose wgmma", kernel, |kernel| hopper::choose_wgmma(kernel, plan))?;
    stages.run("stage operands", kernel, |kernel| stage::stage_operands(kernel, plan))?;
    if !stages
        .run("split off the producer", kernel, |kernel| hopper::split_producer(kernel, plan))?
    {
        return Ok(None);
    }
    stages.run("pipeline loops", kernel, |kernel| pipeline::pipeline_loops(kernel, plan))?;
    stages.run("assign layouts", kernel, |kernel| assign_layouts(kernel, plan))?;
    if !stages.run("stage stores", kernel, |kernel| hopper::stage_stores(kernel, plan))? {
        return Ok(None);
    }
    stages.run("share out resources", kernel, |kernel| hopper::share_resources(kernel, plan))?;
    stages.run("place shared memory", kernel, |kernel| shared_memory::place(kernel, plan))?;
    stages.run("place barriers", kernel, barriers::place_barriers)?;
    stages.run("schedule", kernel, |kernel| hopper::schedule(kernel, plan))?;
    match finish(kernel, plan) {
        Err(error) if error.does_not_fit => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn assign_layouts(kernel: &mut Kernel, plan: &Plan) {
    layouts::assign_layouts(kernel, plan);
    partial_sums::defer_sums(kernel);
    tidy(kernel);
}

fn finish(kernel: &Kernel, plan: &Plan) -> Result<Lowering, Error> {
    verify(kernel, "the passes")?;
    let footprint = resources::check(kernel, plan)?;
    Ok(crate::emit::emit(kernel, plan, footprint))
}

fn tidy(kernel: &mut Kernel) {
    hoist::hoist_invariants(kernel);
    dead_code::remove_dead_code(kernel);
}

struct Stages<'a> {
    observer: Observer<'a>,
    prefix: &'static str,
}

impl Stages<'_> {
    /// Runs a pass. Someone who watches also learns which pass first broke a rule.
    fn run<T>(
        &mut self,
        name: &str,
        kernel: &mut Kernel,
        pass: impl FnOnce(&mut Kernel) -> T,
    ) -> Result<T, Error> {
        let outcome = pass(kernel);
        if let Some(observe) = &mut self.observer {
            observe(format!("{} {name}", self.prefix).trim_start(), &kernel.to_string());
            verify(kernel, name)?;
        }
        Ok(outcome)
    }
}
