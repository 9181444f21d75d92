//! The passes, in the order in which they run.

mod barriers;
mod classes;
mod dead_code;
mod fold;
mod hoist;
mod indices;
mod induction;
mod layouts;
mod pipeline;
mod places;
mod resources;
mod rewriter;
mod shared_memory;
mod simplify;
mod slice;
mod stage;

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
    stages.run("lower places", kernel, |kernel| {
        places::lower_places(kernel);
        tidy(kernel);
    })?;
    plans(kernel).iter().map(|plan| lower(&mut kernel.clone(), plan, &mut stages)).collect()
}

fn lower(kernel: &mut Kernel, plan: &Plan, stages: &mut Stages) -> Result<Lowering, Error> {
    stages.prefix = plan.name;
    stages.run("stage operands", kernel, |kernel| stage::stage_operands(kernel, plan))?;
    stages.run("pipeline loops", kernel, |kernel| pipeline::pipeline_loops(kernel, plan))?;
    stages.run("assign layouts", kernel, |kernel| {
        layouts::assign_layouts(kernel, plan);
        tidy(kernel);
    })?;
    stages.run("place shared memory", kernel, |kernel| shared_memory::place(kernel, plan))?;
    stages.run("place barriers", kernel, barriers::place_barriers)?;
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
    fn run(
        &mut self,
        name: &str,
        kernel: &mut Kernel,
        pass: impl FnOnce(&mut Kernel),
    ) -> Result<(), Error> {
        pass(kernel);
        let Some(observe) = &mut self.observer else { return Ok(()) };
        observe(format!("{} {name}", self.prefix).trim_start(), &kernel.to_string());
        verify(kernel, name)
    }
}

pub(crate) use resources::Footprint;
