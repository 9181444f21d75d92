//! Puts a run of branches that a loop may skip under one test.
//!
//! ptxas lays out blocks in the order of the source, so each skipped arm is a taken jump. Attention
//! skips two or three in most iterations: its masks, and a scale that cannot be deferred.
//!
//! ```text
//! y = if a { f(x) } else { x }       y, z = if a | b { both branches } else { x, x }
//! z = if b { g(y) } else { y }
//! ```
//!
//! A run holds only element-wise operations, and its conditions depend on nothing in it.

use crate::ir::*;

pub(crate) fn merge_branches(kernel: &mut Kernel) {
    let (values, mut flags) = (&mut kernel.values, ValueMap::default());
    kernel.body.walk(&mut |op| {
        if let OpKind::Argument(_) | OpKind::IsPresent(_) = op.kind {
            flags.insert(op.result(), ());
        }
    });
    kernel.body.walk_mut(&mut |op| {
        if op.is_loop() {
            merge_in(&mut op.blocks[0], values, &flags);
        }
    });
}

fn merge_in(body: &mut Block, values: &mut Values, flags: &ValueMap<()>) {
    let mut run: Vec<Op> = Vec::new();
    for op in std::mem::take(&mut body.ops) {
        let is_of_run = |value: &Value| run.iter().any(|branch| branch.results.contains(value));
        let uses_run = |op: &Op| {
            op.operands.iter().chain(op.blocks.iter().flat_map(|arm| &arm.outputs)).any(is_of_run)
        };
        if empty_arm(&op).is_some() && op.results.iter().any(|&result| values.is_tile(result)) {
            let is_scalar = |op: &Op| op.operands.iter().all(|&operand| !values.is_tile(operand));
            let tests_run = op.any(&mut |op| is_scalar(op) && op.operands.iter().any(is_of_run));
            if tests_run || run.len() == MAX_RUN {
                close(&mut run, &mut body.ops, values, flags);
            }
            run.push(op);
        } else {
            if !is_element_wise(&op) || op.any(&mut |op| uses_run(op)) {
                close(&mut run, &mut body.ops, values, flags);
            }
            body.ops.push(op);
        }
    }
    close(&mut run, &mut body.ops, values, flags);
}

/// Longer runs are seldom skipped whole, and would make the search quadratic.
const MAX_RUN: usize = 8;

fn is_element_wise(op: &Op) -> bool {
    !op.any(&mut |op| match op.kind {
        OpKind::If => op.blocks.iter().any(|arm| arm.exit != Exit::Yield),
        _ => !op.kind.is_pointwise(),
    })
}

/// The arm of an element-wise branch that does nothing.
fn empty_arm(op: &Op) -> Option<usize> {
    let arm = op.blocks.iter().rposition(|arm| arm.ops.is_empty());
    arm.filter(|_| op.kind == OpKind::If && is_element_wise(op))
}

/// Moves `run` to `out`, under one test if it has several branches.
fn close(run: &mut Vec<Op>, out: &mut Vec<Op>, values: &mut Values, flags: &ValueMap<()>) {
    if run.len() < 2 {
        return out.append(run);
    }
    let at = run[0].at;
    let (mut any, mut skipped, mut results) = (None, ValueMap::default(), Vec::new());
    for branch in run.iter_mut() {
        let works = test_of_work(branch, out, values, flags);
        any = Some(any.map_or(works, |any| logic(ElementOp::Or, &[any, works], out, values, at)));
        let arm = &branch.blocks[empty_arm(branch).expect("a run's branches can be skipped")];
        for (&result, &kept) in branch.results.iter().zip(&arm.outputs) {
            skipped.insert(result, skipped.resolve(kept));
            results.push(result);
        }
    }
    let mut taken = Block { outputs: results.clone(), ..Block::of(std::mem::take(run)) };
    taken.refresh(values, &mut ValueMap::default());
    let outputs = results.iter().map(|&result| skipped.resolve(result)).collect();
    out.push(Op {
        blocks: vec![taken, Block { outputs, ..Block::default() }],
        ..Op::new(OpKind::If, Vec::from_iter(any), results, at)
    });
}

/// Appends to `out` the condition under which `branch` changes a value.
fn test_of_work(
    branch: &mut Op,
    out: &mut Vec<Op>,
    values: &mut Values,
    flags: &ValueMap<()>,
) -> Value {
    let (condition, at) = (branch.condition(), branch.at);
    if empty_arm(branch) == Some(0) {
        return logic(ElementOp::Not, &[condition], out, values, at);
    }
    // `if flag { if test { .. } }` works only if both hold. NVRTC knows the flag, so the scalars
    // that make the test cost nothing more outside.
    let [arm, other] = &mut branch.blocks[..] else { unreachable!("a branch has two arms") };
    if let [scalars @ .., inner] = &arm.ops[..]
        && flags.contains(condition)
        && let Some(empty) = empty_arm(inner)
        && (inner.results == arm.outputs && inner.blocks[empty].outputs == other.outputs)
        && scalars.iter().all(|op| op.kind != OpKind::Between && op.blocks.is_empty())
        && scalars.iter().all(|op| !values.is_tile(op.result()))
    {
        out.extend(arm.ops.drain(..arm.ops.len() - 1));
        let works = test_of_work(&mut arm.ops[0], out, values, flags);
        return logic(ElementOp::And, &[condition, works], out, values, at);
    }
    condition
}

fn logic(
    op: ElementOp,
    operands: &[Value],
    out: &mut Vec<Op>,
    values: &mut Values,
    at: Location,
) -> Value {
    values.append(out, OpKind::Map(op), operands, Type::scalar(Element::Bool), at)
}
