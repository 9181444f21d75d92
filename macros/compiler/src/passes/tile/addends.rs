//! Adds a loaded tile to a loop's sum of dots after the loop, where the source starts the sum from
//! it. The first dot then need not wait for the load, and the load's box can be prefetched.
//!
//! 1. The loop runs to its end, and does nothing with the sum but add dots on tensor cores.
//! 2. The start is a load that cannot fault, or element-wise maths of one with scalars, and has no
//!    other use.
//! 3. From the load to the loop's end, nothing writes its argument, and nothing is atomic.

use crate::analysis::Definitions;
use crate::ir::*;

pub(super) fn sink_addends(kernel: &mut Kernel) {
    if !kernel.body.any(&mut |op| op.is_dot()) {
        return;
    }
    let uses = kernel.body.count_uses(&kernel.values);
    let sums = sums_of_dots(kernel, &uses);
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let mut after = Vec::new();
            for carried in 0..op.results.len() {
                let total = op.results[carried];
                let Some(&start) = sums.get(total) else { continue };
                let Some(chain) = chain(&block.ops, &op, start, values, &uses) else { continue };
                let moved: Vec<Op> = chain.into_iter().map(|at| block.ops.remove(at)).collect();
                after.extend(moved.into_iter().rev());

                // −0.0 changes no float that it is added to, should the loop not run.
                let ty = values.ty(total);
                let zero = OpKind::Constant(if ty.element.is_float() { 1 << 31 } else { 0 });
                let zero =
                    values.append(&mut block.ops, zero, &[], Type::scalar(ty.element), op.at);
                let zeros = values.append(&mut block.ops, OpKind::Broadcast, &[zero], ty, op.at);
                op.set_start(carried, zeros);
                op.results[carried] = values.twin(total);
                let terms = vec![start, op.results[carried]];
                after.push(Op::new(OpKind::Map(ElementOp::Add), terms, vec![total], op.at));
            }
            block.ops.push(op);
            block.ops.append(&mut after);
        }
    });
}

/// The start of each result that meets rule 1.
fn sums_of_dots(kernel: &Kernel, uses: &[u32]) -> ValueMap<Value> {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let mut sums = ValueMap::default();
    let addend = |&sum: &Value| {
        let dot = definitions.op(sum).filter(|op| op.is_dot() && uses[sum.index()] == 1)?;
        let uses_tensor_cores = kernel.values.ty(dot.dot().a).element.bytes() < 4;
        (uses_tensor_cores || dot.is_tf32_dot()).then(|| dot.dot().accumulator)
    };
    kernel.body.walk(&mut |op| {
        if !matches!(op.kind, OpKind::For(_)) || !op.body().is_straight() {
            return;
        }
        let (starts, params) = op.carried();
        for (carried, &param) in params.iter().enumerate() {
            let first = std::iter::successors(addend(&op.body().outputs[carried]), addend).last();
            if first == Some(param) && uses[param.index()] == 1 {
                sums.insert(op.results[carried], starts[carried]);
            }
        }
    });
    sums
}

/// The positions among `before` of the operations that make `start`, the last first, if they can
/// move past the loop.
fn chain(
    before: &[Op],
    the_loop: &Op,
    start: Value,
    values: &Values,
    uses: &[u32],
) -> Option<Vec<usize>> {
    let (mut positions, mut tile) = (Vec::new(), start);
    loop {
        let position = before.iter().rposition(|op| op.results == [tile])?;
        let op = Some(&before[position]).filter(|_| uses.get(tile.index()) == Some(&1))?;
        positions.push(position);
        if let Some(access) = op.access() {
            let interferes = |other: &Op| {
                other.any(&mut |op| {
                    op.effects().any_of(Effects::ATOMIC)
                        || op.effects().any_of(Effects::WRITES_GLOBAL)
                            && op.argument() == Some(access.argument)
                })
            };
            let is_free = !before[position..].iter().chain([the_loop]).any(interferes);
            return (is_free && !access.is_checked).then_some(positions);
        }
        let mut tiles = op.operands.iter().filter(|&&operand| values.is_tile(operand));
        let is_element_wise = matches!(op.kind, OpKind::Map(_) | OpKind::Cast);
        tile = *tiles.next().filter(|_| is_element_wise && tiles.next().is_none())?;
    }
}
