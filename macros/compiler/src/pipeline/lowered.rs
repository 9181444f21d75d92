//! A kernel that has been through every pass, and the [`Lowering`] that it makes if it is kept.

use crate::codegen_plan::Frame;
use crate::emit::{Text, emit};
use crate::ir::{Kernel, Op, OpKind};
use crate::output::Lowering;
use crate::passes::memory::SharedUse;
use crate::passes::slow_spots;
use crate::plan::Plan;

pub(super) struct Lowered {
    pub(super) kernel: Kernel,
    pub(super) plan: Plan,
    pub(super) shared: SharedUse,
    pub(super) hopper_remarks: Vec<String>,
}

impl Lowered {
    pub(super) fn print(self) -> Lowering {
        let Self { kernel, plan, shared, hopper_remarks } = self;
        let (frame, target) = (Frame::of(&kernel, &plan), plan.target);
        let Text { entry, cuda, headers, faults } = emit(&kernel, &plan, &frame);

        let mut remarks = [slow_spots(&kernel, &plan), kernel.remarks.clone()].concat();
        remarks.sort_unstable();
        remarks.dedup();
        let is_fp8 = |op: &Op| op.is_dot() && kernel.values.ty(op.dot().a).element.is_fp8();
        let arch =
            if kernel.body.any(&mut |op| is_fp8(op)) { target.fp8_arch } else { target.arch };
        let can_stop = (kernel.roles())
            .any(|(_, program)| program.any(&mut |op| matches!(op.kind, OpKind::Loop(_))));
        Lowering {
            tier: plan.tier,
            entry,
            cuda,
            headers,
            needs: plan.needs,
            min_arch: kernel.options.min_arch.map_or(arch, |asked| asked.max(arch)),
            arch_specific: target.is_arch_specific,
            is_persistent: kernel.has_producer(),
            can_pair: kernel.mailboxes.is_some(),
            can_ping_pong: frame.duties.ping_pong,
            can_prefetch: kernel.body.any(&mut |op| matches!(op.kind, OpKind::PrefetchRow { .. })),
            is_register_bound: kernel.is_register_bound,
            can_stop,
            tensor_maps: kernel.tensor_maps,
            remarks,
            hopper_remarks,
            threads: frame.threads,
            shared_bytes: shared.bytes,
            shared_users: shared.users,
            faults,
        }
    }
}
