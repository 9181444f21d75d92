//! Starts a loop's small loads one iteration early, into registers that the loop carries. They are
//! what is left when the producer and `cp.async` have had theirs: scalars, strided rows, indices.

use super::lookahead::Lookahead;
use crate::ir::*;
use crate::passes::dead_code::remove_dead_code;
use crate::plan::Plan;

/// A tile of more for each thread would cost more in occupancy than it saves in latency.
const MAX_BYTES_EACH: u32 = 8;

pub(crate) fn prefetch_registers(kernel: &mut Kernel, plan: &Plan) {
    if kernel.options.stages == Some(1) {
        return;
    }
    let (mut body, mut has_changed) = (std::mem::take(&mut kernel.body), false);
    body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let loads = small_loads(&op, kernel, plan);
            if !loads.is_empty() {
                prefetch(&mut op, &loads, kernel, &mut block.ops);
                has_changed = true;
            }
            block.ops.push(op);
        }
    });
    kernel.body = body;
    if has_changed {
        remove_dead_code(kernel);
    }
}

/// Their positions in a loop's body.
fn small_loads(op: &Op, kernel: &Kernel, plan: &Plan) -> Vec<usize> {
    let Some(lookahead) = Lookahead::of_loop(op, kernel) else { return Vec::new() };
    let body = op.body();
    // A loop that only starts copies, as a prologue does, waits for nothing that this could hide.
    let does_work = !op.results.is_empty() || op.may_have(Effects::WRITES_GLOBAL);
    if !does_work || !body.is_straight() {
        return Vec::new();
    }
    let is_small = |&position: &usize| {
        let load = &body.ops[position];
        load.access().is_some()
            && lookahead.can_run(position)
            && kernel.values.ty(load.result()).bytes() <= MAX_BYTES_EACH * plan.threads()
    };
    (0..body.ops.len()).filter(is_small).collect()
}

fn prefetch(op: &mut Op, loads: &[usize], kernel: &mut Kernel, out: &mut Vec<Op>) {
    let lookahead = Lookahead::of_loop(op, kernel).expect("its loads can run ahead");
    let (range, counter, at, values) = (op.range(), op.counter(), op.at, &mut kernel.values);
    let mut load = |from: Value, lead: u64| {
        let mut ops = Vec::new();
        let lead = values.append(&mut ops, OpKind::Constant(lead), &[], Type::INDEX, at);
        let mut iteration = lookahead.iteration(ops, from, lead, values);
        let tiles: Vec<Value> = (loads.iter())
            .map(|&position| {
                lookahead.value(op.body().ops[position].result(), &mut iteration, values)
            })
            .collect();
        (iteration, tiles)
    };
    let ((first, starts), (next, outputs)) = (load(range.start, 0), load(counter, 1));
    out.extend(first.ops);
    op.operands.extend(&starts);
    op.results.extend(starts.iter().map(|&start| values.twin(start)));

    let body = &mut op.blocks[0];
    next.drop_checks(body);
    for &position in loads.iter().rev() {
        let tile = body.ops.remove(position).result();
        body.params.insert(1 + body.outputs.len(), tile);
    }
    body.ops.splice(0..0, next.ops);
    body.outputs.extend(outputs);
}
