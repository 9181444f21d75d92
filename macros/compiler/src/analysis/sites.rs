//! The elements that each operation works on, and so the layouts in which it wants its operands.

use super::Definitions;
use crate::ir::{Op, OpKind, Shape, Value, Values};
use crate::layout::{BitMap, Layout};

/// The tile whose elements `op` deals to the threads, and that [`Op::layout`] describes. Scalars,
/// views, rematerialised tiles and control flow have none.
pub(crate) fn site(op: &Op, definitions: &Definitions) -> Option<Shape> {
    use OpKind::*;
    let shape = |value: Value| definitions.values.ty(value).shape;
    let site = match &op.kind {
        Place(access, _) | Memory(access) => access.shape,
        Reduce { .. } | Split | Slice { .. } => shape(op.source()),
        Assert(_) => shape(op.condition()),
        StoreShared(_) | TmaStore { .. } | TmaStoreStaged { .. } => shape(op.value()),
        Arange | Map(_) | Cast | BitCast | Between
            if definitions.is_rematerialised(op.result()) =>
        {
            return None;
        }
        Arange | Map(_) | Cast | BitCast | Between | InlinePtx(_) | Join => shape(op.result()),
        Gather { .. } | Scan { .. } | Butterfly { .. } | Convert { .. } => shape(op.result()),
        Dot { .. } | Wgmma { .. } | MmaSync { .. } | FmaDot => shape(op.result()),
        TmaLoad { .. } | LoadShared | Concat { .. } | Reflow => shape(op.result()),
        Constant(_) | Argument(_) | IsPresent(_) | Dim { .. } | Stride { .. } => return None,
        Misalignment(_) | PrefetchRow { .. } => return None,
        ProgramId(_) | NumPrograms(_) | Broadcast | Reshape | Permute(_) => return None,
        If | For(_) | Loop(_) | Scope(_) | Print(_) | SharedTile(_) | Barrier => return None,
        CpAsyncCommit | CpAsyncWait(_) | TmaIssue { .. } | ProxyFence | WgmmaWait { .. } => {
            return None;
        }
        Upcoming { .. } | TmaPrefetch { .. } | ProducerDone | Strips { .. } => return None,
        ProducerAcquire(_) | ProducerCommit(_) => return None,
        ConsumerWait(_) | ConsumerPeek(_) | ConsumerRelease(_) | PingPongWait | PingPongArrive => {
            return None;
        }
    };
    (!site.is_scalar()).then_some(site)
}

/// How the elements of an operand or a result, of shape `part`, relate to those of the site.
pub(crate) fn relation(op: &Op, site: Shape, part: Shape) -> BitMap {
    match op.kind {
        OpKind::Slice { .. } | OpKind::Concat { .. } => BitMap::of_axes(part, site, |axis| axis),
        _ if part.rank() == site.rank() => BitMap::identity(site.bits()),
        OpKind::Reduce { axis, .. } => BitMap::without_axis(site, axis),
        // A half of a split or a join.
        _ => BitMap::without_axis(site, site.rank() - 1),
    }
}

/// The layout in which `op` reads its operand at `position`, if that is a tile in registers.
pub(crate) fn operand_layout(
    op: &Op,
    site: Shape,
    position: usize,
    values: &Values,
    thread_bits: u32,
) -> Option<Layout> {
    let operand = op.operands[position];
    match position {
        _ if !values.is_tile(operand) || values.buffer(operand).is_some() => None,
        0 if op.is_dot() => Some(op.dot_shape(values).left_operand(op.layout(), thread_bits)),
        _ => Some(op.layout().project(&relation(op, site, values.ty(operand).shape))),
    }
}
