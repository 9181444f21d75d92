//! The passes for sm_90a: `wgmma`, the copy engine, a producer warp, and blocks that stay resident.

mod boxes;
mod maps;
mod overlap;
mod producer;
mod schedule;
mod sizes;
mod stores;
mod wgmma;

pub(super) use producer::split_producer;
pub(super) use schedule::schedule;
pub(super) use sizes::share_resources;
pub(super) use stores::stage_stores;
pub(super) use wgmma::choose_wgmma;

use super::{Stages, lower_for_hopper, places, tidy};
use crate::ir::{Kernel, OpKind};
use crate::output::{Error, Lowering, Tier};
use crate::plan::Plan;

/// The forms of a kernel that Hopper's lowerings start from.
pub(super) struct Sources {
    /// Before its places were lowered, if Hopper has anything to offer it.
    unlowered: Option<Kernel>,
    /// With boxes for loads and stores, and for loads alone; each made when first needed.
    boxed: [Option<Kernel>; 2],
}

impl Sources {
    pub(super) fn new(kernel: &Kernel) -> Self {
        let is_wanted = kernel.options.min_arch.unwrap_or(0) <= 90
            && kernel.options.warps.unwrap_or(0) < 32
            && kernel.body.any(&mut |op| op.is_dot());
        Self { unlowered: is_wanted.then(|| kernel.clone()), boxed: [None, None] }
    }

    /// Hopper's counterpart of a portable plan for `plain`, with as much as it can use; or
    /// else why it can use nothing.
    pub(super) fn lower(
        &mut self,
        plain: &Kernel,
        portable: &Plan,
        stages: &mut Stages,
    ) -> Result<Result<Lowering, Vec<String>>, Error> {
        let Some(unlowered) = &self.unlowered else { return Ok(Err(Vec::new())) };
        let tier = if portable.has_vectors { Tier::Hopper } else { Tier::HopperGeneral };
        let plan = Plan { tier, is_for_hopper: true, ..portable.clone() };
        let mut remarks = Vec::new();
        for (form, with_stores) in
            self.boxed.iter_mut().zip([true, false]).filter(|_| plan.has_vectors)
        {
            let mut kernel =
                form.get_or_insert_with(|| with_boxes(unlowered.clone(), with_stores)).clone();
            if kernel.body.any(&mut |op| matches!(op.kind, OpKind::Box { .. })) {
                kernel.hopper.remarks.extend(remarks);
                if let Some(lowering) = lower_for_hopper(&mut kernel, &plan, stages)? {
                    return Ok(Ok(lowering));
                }
            }
            remarks = kernel.hopper.remarks;
        }
        let mut kernel = plain.clone();
        kernel.hopper.remarks = remarks;
        let lowering = lower_for_hopper(&mut kernel, &plan, stages)?;
        let uses_wgmma = kernel.body.any(&mut |op| op.is_async_dot());
        Ok(lowering.filter(|_| uses_wgmma).ok_or(kernel.hopper.remarks))
    }
}

fn with_boxes(mut kernel: Kernel, with_stores: bool) -> Kernel {
    let (boxes, remarks) = boxes::find(&kernel, with_stores);
    kernel.hopper.remarks = remarks;
    places::lower_places(&mut kernel, boxes);
    tidy(&mut kernel);
    kernel
}

/// Says why an access does not use the copy engine.
fn remark(kernel: &Kernel, access: &crate::ir::Op, reason: &str) -> String {
    let name = access.argument().map_or("", |argument| &kernel.arguments[argument].name);
    format!(
        "the access to `{name}` on line {} does not use TMA: {reason}",
        crate::source::line_number(access.at)
    )
}
