//! The values that pass from one block to another unchanged, and what follows from which.

use crate::ir::{Block, Construct, Kernel, Op, OpKind, Value, ValueMap};

/// Each value that is handed on by control flow or by a fold's combiner, with a value that receives
/// it. A combiner of [one operation](crate::ir::Op::combiner) is left to the caller.
pub(super) fn flows(kernel: &Kernel) -> Vec<(Value, Value)> {
    let mut edges = Vec::new();
    collect(&kernel.body, &mut Vec::new(), &mut edges);
    edges
}

/// What the operations that are `is_source` define, and all that depends on it.
pub(crate) fn downstream(kernel: &Kernel, is_source: impl Fn(&Op) -> bool) -> ValueMap<()> {
    let (mut heirs, mut pending) = (ValueMap::<Vec<Value>>::default(), Vec::new());
    flows(kernel).into_iter().for_each(|(source, heir)| heirs.push(source, heir));
    kernel.body.walk(&mut |op| {
        let defined = op.results.iter().chain(op.blocks.iter().flat_map(|block| &block.params));
        if is_source(op) {
            return pending.extend(defined);
        }
        // What a loop carries is among the flows.
        for &source in op.own_operands() {
            defined.clone().for_each(|&heir| heirs.push(source, heir));
        }
    });
    let mut found = ValueMap::default();
    while let Some(value) = pending.pop() {
        if found.insert(value, ()).is_none() {
            pending.extend(heirs.remove(value).unwrap_or_default());
        }
    }
    found
}

/// Whether the programs along the grid's first axis may run a loop for different lengths.
pub(crate) fn has_uneven_rows(kernel: &Kernel) -> bool {
    let varying = downstream(kernel, |op| op.kind == OpKind::ProgramId(0));
    let varies = |op: &Op| op.own_operands().iter().any(|&bound| varying.contains(bound));
    kernel.body.any(&mut |op| op.is_loop() && varies(op))
}

fn collect(block: &Block, enclosing: &mut Vec<Construct>, edges: &mut Vec<(Value, Value)>) {
    for op in block.ops.iter().filter(|op| op.has_flows()) {
        let (starts, params) = op.carried();
        connect(starts, params, edges);
        if let OpKind::For(_) = op.kind {
            connect(params, &op.results, edges);
        } else if !op.is_control() {
            connect(&op.operands, &op.results, edges);
            for side in op.blocks[0].params.chunks(op.results.len()) {
                connect(&op.results, side, edges);
            }
        }
        enclosing.push(op.construct());
        op.blocks.iter().for_each(|inner| collect(inner, enclosing, edges));
        enclosing.pop();
    }
    connect(&block.outputs, block.exit.receivers(enclosing), edges);
}

fn connect(sources: &[Value], receivers: &[Value], edges: &mut Vec<(Value, Value)>) {
    edges.extend(sources.iter().copied().zip(receivers.iter().copied()));
}
