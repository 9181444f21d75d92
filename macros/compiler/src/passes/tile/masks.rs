//! Turns a mask that only says where a place ends into clipping, which TMA can do.
//!
//! Each of its terms must be `position < end`, for the position on some axis. An axis that is checked
//! must then end where its view does, so that no fault is lost.

use crate::analysis::{AxisAnalysis, Definitions};
use crate::ir::*;
use crate::layout::BitMap;

pub(super) fn clip_by_masks(kernel: &mut Kernel) {
    kernel.body.number_ops();
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let (axis_info, mut found) = (AxisAnalysis::new(kernel, &[]), OpMap::default());
    kernel.body.walk(&mut |op| {
        if let Some(ends) = ends_of(op, &definitions, &axis_info) {
            found.insert(op.id(), ends);
        }
    });
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            if let Some(ends) = found.remove(op.id()) {
                let (ops, min) = (&mut block.ops, OpKind::Map(ElementOp::Min));
                for (axis, end) in ends {
                    let index = op.place().0[axis];
                    let len = end.map_or(index.len, |end| {
                        values.append(ops, min.clone(), &[index.len, end], Type::INDEX, op.at)
                    });
                    op.set_index(axis, Index { len, bounds: Bounds::Clip, ..index });
                }
                op.set_place_mask(values.append(ops, OpKind::Constant(1), &[], Type::FLAG, op.at));
            }
            block.ops.push(op);
        }
    });
}

/// For each term of a place's mask, its axis, and its end unless that is the view's own.
fn ends_of(
    op: &Op,
    definitions: &Definitions,
    axis_info: &AxisAnalysis,
) -> Option<Vec<(usize, Option<Value>)>> {
    use ElementOp::{And, Gt, Lt};
    let OpKind::Place(Access { shape, .. }, _) = op.kind else { return None };
    let (values, (indices, mask)) = (definitions.values, op.place());
    let is_box = |index: &Index| axis_info.of(index.position).only_run().is_some();
    if !values.is_tile(mask) || !indices.iter().all(is_box) {
        return None;
    }
    let distances = Distances { values, definition: &|value| definitions.op(value) };
    let (mut ends, mut terms) = (Vec::new(), vec![(mask, BitMap::identity(shape.bits()))]);
    while let Some((term, outer)) = terms.pop().filter(|_| ends.len() <= MAX_TERMS) {
        let (term, inner) = definitions.root(term);
        let (maker, map) = (definitions.op(term)?, inner.then(&outer));
        let (position, end) = match (&maker.kind, &maker.operands[..]) {
            (OpKind::Map(And), &[a, b]) => {
                terms.extend([(a, map.clone()), (b, map)]);
                continue;
            }
            (OpKind::Map(Lt), &[position, end]) | (OpKind::Map(Gt), &[end, position]) => {
                (position, definitions.behind_views(end))
            }
            _ => return None,
        };
        let run = axis_info.of(position).only_run().filter(|_| values.ty(end) == Type::INDEX)?;
        let run: Vec<u32> = run.into_iter().map(|bit| map.0[bit as usize]).collect();
        let axis = indices.iter().position(|index| {
            axis_info.of(index.position).run() == run
                && distances.between(index.position, position) == Some(0)
        })?;
        ends.push((axis, (distances.between(end, indices[axis].len) != Some(0)).then_some(end)));
    }
    let keeps_faults = |(axis, index): (usize, &Index)| {
        index.bounds != Bounds::Check || ends.contains(&(axis, None))
    };
    (ends.len() <= MAX_TERMS && indices.iter().enumerate().all(keeps_faults)).then_some(ends)
}

/// More than any box needs. A mask that repeats its parts could take exponential time to read.
const MAX_TERMS: usize = 16;
