//! Puts in shared memory the tiles that threads must read in any order: the operands of dots,
//! the tables of gathers, and what is printed.

use std::cell::LazyCell;

use crate::analysis::{AxisAnalysis, Definitions, computed_operands, derived_from_dots};
use crate::ir::*;
use crate::layout::{BitMap, Swizzle};
use crate::plan::Plan;
use crate::ptxas;

pub(crate) fn stage_operands(kernel: &mut Kernel, plan: &Plan) {
    let reads_shared =
        |op: &Op| matches!(op.kind, OpKind::Dot { .. } | OpKind::Gather { .. } | OpKind::Print(_));
    if !kernel.body.any(&mut |op| reads_shared(op)) {
        return;
    }
    kernel.body.number_ops();
    let (buffers, mut routes) = choose(kernel, plan);
    let mut held = ValueMap::<Vec<BufferId>>::default();
    for (id, buffer) in buffers.iter().enumerate() {
        held.push(buffer.holds, id);
    }
    kernel.buffers = buffers;

    let values = &mut kernel.values;
    let mut slot_ops = Vec::new();
    let slot = values.append(&mut slot_ops, OpKind::Constant(0), &[], Type::SLOT, Location(0));
    let mut reads_of = ValueMap::default();
    kernel.body.walk_mut(&mut |op| {
        for (position, route) in routes.remove(op.id()).into_iter().flatten() {
            let mut ops = Vec::new();
            let source =
                values.append(&mut ops, OpKind::SharedTile(route.buffer), &[slot], route.ty, op.at);
            op.operands[position] = route.views.into_iter().fold(source, |inner, (view, ty)| {
                values.append(&mut ops, view, &[inner], ty, op.at)
            });
            reads_of.insert(op.operands[position], ops);
        }
    });

    kernel.body.walk_blocks_mut(&mut |block| {
        let stores = |defined: &[Value], at: Location| {
            let mut stores = Vec::new();
            for &tile in defined {
                if let Some(buffers) = held.get(tile) {
                    let store =
                        |&id| Op::new(OpKind::StoreShared(id), vec![slot, tile], Vec::new(), at);
                    stores.extend(buffers.iter().map(store));
                }
            }
            stores
        };
        let old = std::mem::take(&mut block.ops);
        block.ops = stores(&block.params, old.first().map_or(Location(0), |op| op.at));
        for op in old {
            for &operand in &op.operands {
                if let Some(mut reads) = reads_of.remove(operand) {
                    block.ops.append(&mut reads);
                }
            }
            let mut after = stores(&op.results, op.at);
            block.ops.push(op);
            block.ops.append(&mut after);
        }
    });
    kernel.body.ops.splice(0..0, slot_ops);
    crate::passes::dead_code::remove_dead_code(kernel);
}

/// How an operand is read: a buffer, and the views to lay over it.
struct Route {
    buffer: BufferId,
    ty: Type,
    views: Vec<(OpKind, Type)>,
}

/// The buffers, and for each reader the position and route of each operand that it finds in one.
fn choose(kernel: &Kernel, plan: &Plan) -> (Vec<Buffer>, OpMap<Vec<(usize, Route)>>) {
    let (values, definitions) = (&kernel.values, Definitions::new(&kernel.body, &kernel.values));
    let (axis_info, from_dots) =
        (AxisAnalysis::new(kernel, &plan.guess), derived_from_dots(kernel));
    let computed = computed_operands(kernel, &definitions);
    let older = LazyCell::new(|| ptxas::dots_of_older_operands(kernel, &definitions));
    let (mut buffers, mut routes) = (Vec::<Buffer>::new(), OpMap::<Vec<_>>::default());
    let mut route = |operand: Value, holds: Value, swizzle: Swizzle, is_tf32: bool| {
        let known = buffers.iter().position(|buffer| {
            (buffer.holds, &buffer.swizzle, buffer.is_tf32) == (holds, &swizzle, is_tf32)
        });
        let buffer = known.unwrap_or_else(|| {
            buffers.push(Buffer { is_tf32, ..Buffer::new(holds, swizzle) });
            buffers.len() - 1
        });
        let (mut views, mut value) = (Vec::new(), operand);
        while let Some(view) = definitions.op(value).filter(|_| value != holds) {
            views.insert(0, (view.kind.clone(), values.ty(value)));
            value = view.source();
        }
        Route { buffer, ty: values.ty(holds), views }
    };
    kernel.body.walk(&mut |op| {
        for (position, &operand) in op.operands.iter().enumerate() {
            let ty = values.ty(operand);
            let route = match (&op.kind, position) {
                (OpKind::Dot { .. }, 0)
                    if (from_dots.contains(operand) || computed.contains(operand))
                        && op.dot_shape(values).uses_tensor_cores
                        && !(op.is_wgmma() && older.contains(op.result())) =>
                {
                    continue;
                }
                (OpKind::Dot { .. }, 0 | 1) => {
                    let Matrix { holds, swizzle, .. } =
                        Matrix::of(operand, &definitions, &axis_info, plan);
                    route(operand, holds, swizzle, op.is_wgmma() && op.is_tf32_dot())
                }
                (OpKind::Gather { .. }, 0) | (OpKind::Print(_), _) if !ty.shape.is_scalar() => {
                    route(operand, operand, Swizzle::row_major(ty), false)
                }
                _ => continue,
            };
            routes.entry(op.id()).get_or_insert_default().push((position, route));
        }
    });
    (buffers, routes)
}

/// A dot's operand as it is stored: along the axis that is contiguous in memory.
pub(super) struct Matrix {
    holds: Value,
    swizzle: Swizzle,
    /// Whether that is the operand's last axis.
    pub(super) is_row_major: bool,
}

impl Matrix {
    pub(super) fn of(
        operand: Value,
        definitions: &Definitions,
        axis_info: &AxisAnalysis,
        plan: &Plan,
    ) -> Self {
        let shape = definitions.values.ty(operand).shape;
        let (root, map) = Some(definitions.root(operand))
            .filter(|(_, map)| map.0.len() as u32 == shape.bits() && shape.bits() > 0)
            .unwrap_or((operand, BitMap::identity(shape.bits())));
        let axis = |back: usize| -> Vec<u32> {
            shape.axis_bits(shape.rank() - back).filter_map(|bit| map.source_of(bit)).collect()
        };
        let fastest = definitions.op(root).and_then(|load| match &load.kind {
            OpKind::Memory(_) => axis_info.of(load.memory().offset).run().first().copied(),
            OpKind::TmaLoad { argument, axes, .. } => {
                axes[plan.unit_axis(*argument)?].first().copied()
            }
            _ => None,
        });
        let is_row_major = !axis(2).contains(&fastest.unwrap_or(0));
        let (contiguous, rows) = if is_row_major { (axis(1), axis(2)) } else { (axis(2), axis(1)) };
        Self {
            holds: root,
            swizzle: Swizzle::panels(definitions.values.ty(root), &contiguous, &rows),
            is_row_major,
        }
    }
}
