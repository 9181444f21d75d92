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
use crate::output::{Error, Lowering};
use crate::plan::{Plan, plans};

/// Is shown each stage's name and result.
pub(crate) type Observer<'a> = Option<&'a mut dyn FnMut(&str, &str)>;

pub(crate) fn compile(kernel: &Kernel, observer: Observer) -> Result<Vec<Lowering>, Error> {
    let mut stages = Stages { observer, prefix: "" };
    let kernel = &mut kernel.clone();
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
    let mut for_hopper = hopper::Sources::new(kernel);
    stages.run("lower places", kernel, |kernel| {
        places::lower_places(kernel, Vec::new());
        tidy(kernel);
        hoist::hoist_assertions(kernel);
    })?;

    // Hopper's lowerings go before the portable ones that need the same of the arguments.
    let (plans, mut lowerings) = (plans(kernel), Vec::new());
    for alike in plans.chunk_by(|a, b| a.has_vectors == b.has_vectors) {
        let mut portable = Vec::new();
        for plan in alike {
            let mut plain = kernel.clone();
            match for_hopper.lower(kernel, plan, &mut stages)? {
                Ok(lowering) => lowerings.push(lowering),
                Err(remarks) => plain.hopper.remarks = remarks,
            }
            portable.push(lower(plain, plan, &mut stages)?);
        }
        lowerings.append(&mut portable);
    }
    // Drop one for even rows if the next, which needs less, is as good. In a product only the
    // copies differ by much.
    let multiplies = kernel.body.any(&mut |op| op.is_dot());
    lowerings.reverse();
    lowerings.dedup_by(|even, next| {
        let is_as_good = even.cuda == next.cuda || multiplies && !next.cuda.contains("copy_async(");
        is_as_good && even.name == next.name && even.needs.iter().any(|need| need.multiple > 1)
    });
    lowerings.reverse();
    Ok(lowerings)
}

fn lower(mut kernel: Kernel, plan: &Plan, stages: &mut Stages) -> Result<Lowering, Error> {
    let kernel = &mut kernel;
    stages.prefix = plan.name;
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
    stages.prefix = plan.name;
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
