//! Which tiles lie as a dot's result does, and which can be made to lie as its operand must.

use std::cell::LazyCell;

use super::Definitions;
use crate::ir::{Block, Exit, Kernel, Op, OpKind, Value, ValueMap};

/// The dots, and the tiles that come from them element by element.
pub(crate) fn derived_from_dots(kernel: &Kernel) -> ValueMap<()> {
    let mut found = ValueMap::default();
    // The second round follows what loops carry.
    (0..2).for_each(|_| mark(&kernel.body, &mut found));
    found
}

fn mark(block: &Block, found: &mut ValueMap<()>) {
    for op in &block.ops {
        if !matches!(op.kind, OpKind::Dot { .. }) && op.blocks.is_empty() && found.is_empty() {
            continue;
        }
        op.blocks.iter().for_each(|inner| mark(inner, found));
        for (i, &result) in op.results.iter().enumerate() {
            let is_derived = match op.kind {
                OpKind::Dot { .. } => true,
                OpKind::Map(_) | OpKind::Cast | OpKind::BitCast | OpKind::InlinePtx(_) => {
                    op.operands.iter().any(|&operand| found.contains(operand))
                }
                OpKind::Slice { .. } | OpKind::Concat { .. } => {
                    op.operands.iter().all(|&operand| found.contains(operand))
                }
                OpKind::If | OpKind::For(_) | OpKind::Scope(_) => op
                    .blocks
                    .iter()
                    .any(|inner| inner.exit == Exit::Yield && found.contains(inner.outputs[i])),
                _ => false,
            };
            if is_derived {
                found.insert(result, ());
                op.carried().1.get(i).map(|&param| found.insert(param, ()));
            }
        }
    }
}

/// The tiles that are computed element by element from smaller ones alone, as unpacked weights are.
/// It is cheaper to move those and compute in the layout that is wanted.
pub(crate) fn unpacked_tiles(kernel: &Kernel, definitions: &Definitions) -> ValueMap<()> {
    let mut found = ValueMap::default();
    kernel.body.walk(&mut |op| {
        let is_small = |&value: &Value| {
            found.contains(value) || definitions.is_formula(value) || definitions.is_repeated(value)
        };
        let is_unpacked = match op.kind {
            OpKind::Map(_) | OpKind::Cast | OpKind::BitCast | OpKind::InlinePtx(_) => {
                op.operands.iter().all(is_small) && !definitions.is_formula(op.result())
            }
            _ => op.kind.is_view() && found.contains(op.source()),
        };
        if is_unpacked {
            found.insert(op.result(), ());
        }
    });
    found
}

/// The left operands that are best made in the layout in which tensor cores read registers: unpacked
/// tiles, constants, and those that are computed element by element in a `wgmma`'s own block.
pub(crate) fn computed_operands(kernel: &Kernel, definitions: &Definitions) -> ValueMap<()> {
    let mut found = unpacked_tiles(kernel, definitions);
    let derived = LazyCell::new(|| derived_from_dots(kernel));
    kernel.body.walk(&mut |op| {
        if op.is_dot()
            && !op.is_wgmma()
            && !kernel.values.is_tile(definitions.behind_views(op.dot().a))
        {
            found.insert(op.dot().a, ());
        }
        if op.is_loop() {
            let block = op.body();
            for a in block.ops.iter().filter(|op| op.is_wgmma()).map(|dot| dot.dot().a) {
                let computes =
                    |op: &Op| op.results == [a] && op.kind.is_pointwise() && !op.kind.is_view();
                if block.ops.iter().any(computes) && !derived.contains(a) {
                    found.insert(a, ());
                }
            }
        }
    });
    found
}

/// Whether a dot's rows are reduced or multiplied again, which is best done within a warp.
pub(crate) fn needs_whole_rows(kernel: &Kernel) -> bool {
    let derived = derived_from_dots(kernel);
    kernel.body.any(&mut |op| {
        matches!(op.kind, OpKind::Dot { .. } | OpKind::Reduce { .. })
            && derived.contains(if op.is_dot() { op.dot().a } else { op.source() })
    })
}
