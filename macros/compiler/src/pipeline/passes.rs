//! The passes, in the order in which they run, and what runs them.

use std::sync::LazyLock;

use crate::ir::{Kernel, Stage};
use crate::output::Error;
use crate::passes::{Refused, fast_math, gpu, memory, schedule, sides, tidy, tile};
use crate::plan::Plan;
use crate::ptxas;
use crate::target::Target;
use crate::verify::{Violation, verify, verify_structure};

pub(super) struct Pass<Run> {
    pub(super) name: &'static str,
    /// The stage in which it leaves a kernel.
    leaves: Stage,
    run: Run,
}

/// A pass that needs no plan, so that many lowerings share its work.
pub(super) type VariantPass = Pass<fn(&mut Kernel)>;

pub(super) const SIMPLIFY: VariantPass =
    Pass { name: "simplify", leaves: Stage::Tile, run: tile::simplify };
pub(super) const FAST_MATH: VariantPass = Pass {
    name: "fast math",
    leaves: Stage::Tile,
    run: |kernel| {
        fast_math::relax(kernel);
        tidy(kernel);
    },
};
pub(super) const SPLIT_SIDES: VariantPass =
    Pass { name: "split sides", leaves: Stage::Tile, run: sides::split_sides };
pub(super) const MERGE_BRANCHES: VariantPass =
    Pass { name: "merge branches", leaves: Stage::Tile, run: tile::merge_branches };
pub(super) const LOWER_PLACES: VariantPass =
    Pass { name: "lower places", leaves: Stage::Memory, run: tile::lower_places };
pub(super) const HOIST_ASSERTIONS: VariantPass =
    Pass { name: "hoist assertions", leaves: Stage::Memory, run: ptxas::hoist_assertions };
/// In place of the last two, where the target has TMA; the first that leads to a lowering.
pub(super) const LOWER_PLACES_WITH_TMA: [VariantPass; 3] = [
    Pass {
        name: "widen columns and lower places with TMA",
        leaves: Stage::Memory,
        run: |kernel| {
            tile::widen_columns(kernel);
            tile::simplify(kernel);
            tile::lower_places_with_tma(kernel, tile::TmaUse::LoadsAndStores);
        },
    },
    Pass {
        name: "lower places with TMA",
        leaves: Stage::Memory,
        run: |kernel| tile::lower_places_with_tma(kernel, tile::TmaUse::LoadsAndStores),
    },
    Pass {
        name: "lower places with TMA loads",
        leaves: Stage::Memory,
        run: |kernel| tile::lower_places_with_tma(kernel, tile::TmaUse::Loads),
    },
];

/// A pass of one lowering, with the targets that run it.
pub(super) type LoweringPass = Pass<(fn(&Target) -> bool, Step)>;

pub(super) enum Step {
    Plain(fn(&mut Kernel)),
    Planned(fn(&mut Kernel, &Plan)),
    Refusable(fn(&mut Kernel, &Plan) -> Result<(), Refused>),
}

pub(super) const LOWERING: &[LoweringPass] = {
    use Stage::*;
    use Step::*;
    const fn pass(
        name: &'static str,
        runs_on: fn(&Target) -> bool,
        step: Step,
        leaves: Stage,
    ) -> LoweringPass {
        Pass { name, leaves, run: (runs_on, step) }
    }
    const ALL: fn(&Target) -> bool = |_| true;
    const TMA: fn(&Target) -> bool = |target| target.has_tma;
    const WGMMA: fn(&Target) -> bool = |target| target.has_wgmma;
    const NO_WGMMA: fn(&Target) -> bool = |target| !target.has_wgmma;
    &[
        pass("select wgmma", WGMMA, Planned(gpu::select_wgmma), Memory),
        pass("stage operands", ALL, Planned(gpu::stage_operands), Staged),
        pass("specialise warps", TMA, Refusable(gpu::specialise_warps), Pipelined),
        pass("pipeline loops", ALL, Planned(schedule::pipeline_loops), Pipelined),
        pass("prefetch registers", ALL, Planned(schedule::prefetch_registers), Pipelined),
        pass("prefetch rows", ALL, Planned(schedule::prefetch_rows), Pipelined),
        pass("sink indices", TMA, Plain(gpu::sink_indices), Pipelined),
        pass("assign producer layouts", TMA, Refusable(gpu::assign_producer_layouts), Pipelined),
        pass("assign layouts", ALL, Planned(gpu::assign_layouts), Distributed),
        pass("join reductions", ALL, Planned(gpu::join_reductions), Distributed),
        pass("defer sums", ALL, Plain(gpu::defer_sums), Distributed),
        pass("tidy", ALL, Plain(tidy), Distributed),
        pass("stage TMA stores", TMA, Refusable(gpu::stage_tma_stores), Distributed),
        pass("share rings", TMA, Plain(gpu::share_rings), Distributed),
        pass("plan occupancy", WGMMA, Planned(gpu::plan_occupancy), Distributed),
        pass("mine strips", ALL, Planned(gpu::mine_strips), Distributed),
        pass("rotate rows", ALL, Planned(gpu::rotate_rows), Distributed),
        pass("schedule wgmma", WGMMA, Planned(schedule::schedule_wgmma), Scheduled),
        pass("allocate shared memory", ALL, Planned(memory::allocate_shared), Allocated),
        pass("place barriers", ALL, Plain(memory::place_barriers), Allocated),
        pass("check ping-pong", WGMMA, Plain(schedule::drop_blocked_ping_pong), Allocated),
        pass("place proxy fences", TMA, Plain(memory::place_proxy_fences), Allocated),
        pass("schedule mma.sync", ALL, Plain(schedule::schedule_mma_sync), Final),
        pass("mark register bound", NO_WGMMA, Planned(ptxas::mark_register_bound), Final),
    ]
};

/// Is shown each pass's name and result.
pub(crate) type Observer<'a> = Option<&'a mut dyn FnMut(&str, &str)>;

/// Whether the environment asks for the verifier after every pass, as this repository's does.
static VERIFIES: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("TILE_KERNEL_VERIFY").is_some_and(|value| value == "on"));

/// Runs passes. Unless it verifies after each, it checks only the structure of what comes from the
/// front end and of what goes to `emit`.
pub(super) struct Runner<'a> {
    observer: Observer<'a>,
    verifies: bool,
}

impl<'a> Runner<'a> {
    /// Someone who watches also learns which pass first broke a rule.
    pub(super) fn new(observer: Observer<'a>) -> Self {
        Self { verifies: observer.is_some() || *VERIFIES || cfg!(test), observer }
    }

    pub(super) fn accept(&mut self, input: &Kernel) -> Result<(), Error> {
        if input.stage != Stage::Tile {
            let problem = format!("the kernel is in stage {:?}", input.stage);
            return Err(internal_error("input", Violation { at: Default::default(), problem }));
        }
        self.show("input", input, None);
        verify_structure(input, None).map_err(|violation| internal_error("input", violation))
    }

    pub(super) fn run(&mut self, pass: &VariantPass, kernel: &mut Kernel) -> Result<(), Error> {
        (pass.run)(kernel);
        self.finish(pass, kernel, None)
    }

    /// Runs those of `passes` that are for the plan's target, until one refuses.
    pub(super) fn run_all(
        &mut self,
        passes: &[LoweringPass],
        kernel: &mut Kernel,
        plan: &Plan,
    ) -> Result<Result<(), Refused>, Error> {
        for pass in passes {
            match pass.run {
                (runs_on, _) if !runs_on(plan.target) => continue,
                (_, Step::Plain(run)) => run(kernel),
                (_, Step::Planned(run)) => run(kernel, plan),
                (_, Step::Refusable(run)) => {
                    if let Err(refused) = run(kernel, plan) {
                        return Ok(Err(refused));
                    }
                }
            }
            self.finish(pass, kernel, Some(plan))?;
        }
        if !self.verifies {
            verify_structure(kernel, Some(plan))
                .map_err(|violation| internal_error("the passes", violation))?;
        }
        Ok(Ok(()))
    }

    fn finish<Run>(
        &mut self,
        pass: &Pass<Run>,
        kernel: &mut Kernel,
        plan: Option<&Plan>,
    ) -> Result<(), Error> {
        kernel.stage = pass.leaves;
        self.show(pass.name, kernel, plan);
        if self.verifies {
            verify(kernel, plan).map_err(|violation| internal_error(pass.name, violation))?;
        }
        Ok(())
    }

    fn show(&mut self, name: &str, kernel: &Kernel, plan: Option<&Plan>) {
        if let Some(observe) = &mut self.observer {
            let tier = plan.map_or("", |plan| plan.tier.name());
            observe(format!("{tier} {name}").trim_start(), &format!("{kernel:#}"));
        }
    }
}

fn internal_error(pass: &str, Violation { at, problem }: Violation) -> Error {
    let message = format!("internal error after `{pass}`: {problem}; please report this kernel");
    Error { at, message, does_not_fit: false }
}
