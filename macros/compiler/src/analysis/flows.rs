//! The values that pass from one block to another unchanged.

use crate::ir::{Block, Construct, Kernel, OpKind, Value};

/// Each value that is handed on by control flow or by a fold's combiner, with a value that receives
/// it. A combiner of [one operation](crate::ir::Op::combiner) is left to the caller.
pub(super) fn flows(kernel: &Kernel) -> Vec<(Value, Value)> {
    let mut edges = Vec::new();
    collect(&kernel.body, &mut Vec::new(), &mut edges);
    edges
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
