//! Remarks on what is still slow in a finished kernel, whichever pass left it so.

use crate::analysis::{AxisAnalysis, Contiguity};
use crate::ir::*;
use crate::plan::{Plan, Vectors};
use crate::source::line_number;

/// A tile of no more for each thread costs too little to remark on.
const FEW_BYTES: u32 = 8;

pub(crate) fn slow_spots(kernel: &Kernel, plan: &Plan) -> Vec<String> {
    let (axis_info, mut remarks) = (AxisAnalysis::new(kernel, &plan.guess), Vec::new());
    let is_large = |bytes: u32| bytes > FEW_BYTES * plan.threads();
    let mut blocks = vec![(&kernel.body, None)];
    while let Some((block, innermost)) = blocks.pop() {
        for op in &block.ops {
            let repeater = Some(op).filter(|op| op.is_loop()).or(innermost);
            blocks.extend(op.blocks.iter().map(|inner| (inner, repeater)));
            let mut remark = |subject: &str, text: &str| {
                remarks.push(format!("{subject} on line {} {text}", line_number(op.at)))
            };
            match op.kind {
                OpKind::Memory(access) => {
                    let argument = &kernel.arguments[access.argument];
                    let subject = format!("the access to `{}`", argument.name);
                    let is_large = is_large(argument.element.bytes() << access.shape.bits());
                    let contiguity = Contiguity::planned(op, &access, kernel, &axis_info, plan);
                    if is_large && contiguity.run.is_empty() {
                        remark(&subject, SCATTERED);
                    }
                    if let (true, Action::Load, Some(repeater)) =
                        (is_large, access.action, innermost)
                        && plan.vectors == Vectors::Aligned
                        && !contiguity.run.is_empty()
                        && let Some(why) = why_not_early(op, repeater, kernel)
                    {
                        remark(&subject, &format!("is not started an iteration early: {why}"));
                    }
                    if swaps(&access, argument.element) && contiguity.vector(op.layout()).is_empty()
                    {
                        remark(&subject, SWAPS);
                    }
                }
                OpKind::Convert { from_owners: false }
                    if innermost.is_some()
                        && !op.scratch.is_empty()
                        && is_large(kernel.values.ty(op.result()).bytes()) =>
                {
                    remark("a tile", CONVERTED)
                }
                OpKind::FmaDot => remark("the `dot`", NO_TENSOR_CORES),
                _ => {}
            }
        }
    }
    remarks
}

const SCATTERED: &str = "moves one element at a time, as no index is known to step by 1 along the \
    contiguous axis; add an `arange` to that index last";
const SWAPS: &str =
    "is a loop of compare-and-swaps; integers have an instruction, as does `atomic_add` on `f32`";
const CONVERTED: &str = "changes layout through shared memory in each iteration; transpose or reshape it outside the loop";
const NO_TENSOR_CORES: &str =
    "does not use tensor cores; use `dot_tf32` or a narrower type, with sides of 16 or more";

/// `None` if the attribute asks for no stages.
fn why_not_early(load: &Op, repeater: &Op, kernel: &Kernel) -> Option<&'static str> {
    let is_written =
        |op: &Op| op.effects().any_of(Effects::WRITES_GLOBAL) && op.argument() == load.argument();
    Some(match kernel.options.stages {
        Some(1) => return None,
        _ if repeater.any(&mut |op| is_written(op)) => {
            "the loop also writes that argument; read from another"
        }
        _ if !matches!(repeater.kind, OpKind::For(_)) || repeater.can_be_left() => {
            "its loop is not simply counted; use a `for`, with no `return`"
        }
        None if kernel.buffers.is_empty() => {
            "the kernel has no `stages`; if it has few programs, give it 2 or 3"
        }
        _ => {
            "that takes rows of 16 bytes, outside any `if` and inner loop, whose place depends on nothing \
             that the loop carries"
        }
    })
}

fn swaps(access: &Access, element: Element) -> bool {
    match access.action {
        Action::Atomic { op: Atomic::Add, .. } => element.is_half(),
        Action::Atomic { op: Atomic::Min | Atomic::Max, .. } => !element.is_int(),
        _ => false,
    }
}
