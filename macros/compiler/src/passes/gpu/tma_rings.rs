//! Gives each box that is loaded a ring and a tensor map, and each that is upcoming a map.

use super::tensor_maps::{CLIPPED_ACROSS, MISSHAPEN, copy_shape, tensor_map};
use super::whole_boxes::{LoadedBox, join_boxes};
use crate::analysis::AxisAnalysis;
use crate::ir::*;
use crate::layout::Swizzle;
use crate::output::MAX_TENSOR_MAPS;
use crate::passes::{NO_MAP_LEFT, tma_remark};
use crate::plan::Plan;

/// Each loaded box, with its ring and its map; or a remark on the first that can have none. The
/// pieces of one box have one map, as have like boxes of one argument.
pub(super) fn assign(
    kernel: &mut Kernel,
    plan: &Plan,
) -> Result<Vec<(Value, BufferId, usize)>, String> {
    add_exact_buffers(kernel);
    let (axis_info, mut found) = (AxisAnalysis::new(kernel, &plan.needs), Vec::new());
    kernel.body.walk(&mut |op| {
        if let OpKind::TmaLoad { .. } = op.kind {
            let ring = ring_for(op, kernel, plan, &axis_info);
            let loaded = ring.map(|(ring, map)| LoadedBox { load: op.clone(), ring, map });
            found.push(loaded.map_err(|why| tma_remark(kernel, op, why)));
        }
    });
    let mut boxes = found.into_iter().collect::<Result<Vec<_>, _>>()?;
    join_boxes(kernel, &mut boxes);
    let (mut rings, mut maps, stores) = (Vec::new(), vec![0; kernel.buffers.len()], stores(kernel));
    for LoadedBox { load, ring, map } in boxes {
        kernel.buffers[ring].kind = BufferKind::TmaRing;
        let channel = kernel.buffers[ring].channel(ring);
        if channel == ring {
            let all = &mut kernel.tensor_maps;
            maps[ring] = all.iter().position(|known| *known == map).unwrap_or_else(|| {
                all.push(map);
                all.len() - 1
            });
        }
        if kernel.tensor_maps.len() + stores > MAX_TENSOR_MAPS {
            return Err(tma_remark(kernel, &load, NO_MAP_LEFT));
        }
        rings.push((load.result(), ring, maps[channel]));
    }
    Ok(rings)
}

/// How many boxes are stored. Each will take a map.
pub(super) fn stores(kernel: &Kernel) -> usize {
    let mut stores = 0;
    kernel.body.walk(&mut |op| stores += usize::from(matches!(op.kind, OpKind::TmaStore { .. })));
    stores
}

/// The map by which an upcoming box can be fetched into L2.
pub(super) fn prefetch_map(
    op: &Op,
    kernel: &Kernel,
    plan: &Plan,
    axis_info: &AxisAnalysis,
) -> Option<TensorMap> {
    let OpKind::Upcoming { argument, ref axes } = op.kind else { return None };
    let unit = plan.unit_axis(argument)?;
    let rows =
        (0..axes.len()).rev().filter(|&axis| axis != unit).flat_map(|axis| axes[axis].clone());
    let shape = Shape::from_bits([axes.concat().len() as u32]);
    let ty = Type { element: kernel.arguments[argument].element, shape };
    let order = Swizzle::panels(ty, &axes[unit], &rows.collect::<Vec<_>>()).order();
    let copy = copy_shape(op, (argument, axes), &order, kernel, plan, axis_info).ok()?;
    Some(tensor_map(kernel, argument, copy, None, Purpose::Prefetch))
}

/// A box that is wanted both rounded to tf32 and whole lands whole, in a buffer of its own.
fn add_exact_buffers(kernel: &mut Kernel) {
    let (uses, buffers) = (kernel.body.count_uses(&kernel.values), &mut kernel.buffers);
    kernel.body.walk(&mut |op| {
        if let (OpKind::TmaLoad { .. }, &[tile]) = (&op.kind, &op.results[..])
            && uses[tile.index()] > 1
            && buffers.iter().all(|buffer| buffer.holds != tile || buffer.is_tf32)
            && let Some(rounded) = buffers.iter().find(|buffer| buffer.holds == tile)
        {
            buffers.push(Buffer::new(tile, rounded.swizzle.clone()));
        }
    });
}

/// The buffer that a box can land in, and the map that puts it there.
fn ring_for(
    op: &Op,
    kernel: &Kernel,
    plan: &Plan,
    axis_info: &AxisAnalysis,
) -> Result<(BufferId, TensorMap), &'static str> {
    let OpKind::TmaLoad { argument, ref axes, clipped, .. } = op.kind else {
        return Err(MISSHAPEN);
    };
    let holders = (0..kernel.buffers.len()).filter(|&id| kernel.buffers[id].holds == op.result());
    let ring = holders.min_by_key(|&id| kernel.buffers[id].is_tf32).ok_or(MISSHAPEN)?;
    let order = kernel.buffers[ring].swizzle.order();
    let copy = copy_shape(op, (argument, axes), &order, kernel, plan, axis_info)?;
    if clipped == Some(copy[0].0) {
        return Err(CLIPPED_ACROSS);
    }

    let has_exact_use = kernel.body.count_uses(&kernel.values)[op.result().index()] > 1
        || kernel.body.any(&mut |user| {
            user.read_buffers(&kernel.values).contains(&ring) && !user.is_tf32_dot()
        });
    let purpose = if has_exact_use { Purpose::Load } else { Purpose::LoadAsTf32 };
    Ok((ring, tensor_map(kernel, argument, copy, clipped, purpose)))
}
