//! The type rule of each operation.

use crate::ir::*;
use crate::layout::Layout;

/// Whether `op`'s attributes, blocks, operands and results agree.
pub(super) fn is_well_typed(op: &Op, operands: &[Type], results: &[Type], kernel: &Kernel) -> bool {
    use OpKind::*;
    let blocks = match op.kind {
        If => 2,
        For(_) | Loop(_) | Scope(_) | Strips { .. } | Reduce { .. } | Scan { .. } => 1,
        _ => 0,
    };
    if op.blocks.len() != blocks {
        return false;
    }
    macro_rules! rule {
        ($operands:pat => $results:pat $(if $condition:expr)?) => {
            matches!((operands, results), ($operands, $results) $(if $condition)?)
        };
    }
    let fit = |shape: Shape| all_fit(operands, shape);
    let argument = |position: usize| kernel.arguments.get(position);
    let tile_of =
        |id: BufferId| kernel.buffers.get(id).map(|buffer| kernel.values.ty(buffer.holds));
    let is_a =
        |id: BufferId, kind| kernel.buffers.get(id).is_some_and(|buffer| buffer.kind == kind);
    let is_channel = |id: BufferId| kernel.buffers.get(id).is_some_and(|ring| ring.is_channel(id));
    let mapped = |map: usize| kernel.tensor_maps.get(map);
    match &op.kind {
        Constant(_) => rule!([] => [result] if result.shape.is_scalar()),
        &Argument(position) => argument(position).is_some_and(|argument| {
            argument.kind == ArgumentKind::Scalar
                && rule!([] => &[result] if result == Type::scalar(argument.element))
        }),
        &IsPresent(position) => argument(position).is_some() && rule!([] => [Type::FLAG]),
        &Dim { argument: position, axis } | &Stride { argument: position, axis } => {
            argument(position).is_some_and(|argument| axis < argument.kind.rank())
                && rule!([] => [Type::INDEX])
        }
        &Misalignment(position) => {
            argument(position).is_some_and(|argument| argument.kind.rank() > 0)
                && rule!([Type::INDEX] => [Type::COUNT])
        }
        &PrefetchRow { argument: position, .. } => {
            argument(position).is_some_and(|argument| argument.kind.rank() > 0)
                && rule!([Type::INDEX, Type::COUNT] => [])
        }
        &ProgramId(axis) | &NumPrograms(axis) => axis < 3 && rule!([] => [Type::INDEX]),
        Arange => rule!([] => [result] if matches!(result.element, Element::U64 | Element::I32)),
        &Map(map) => rule!(_ => &[result] if is_row(map, operands, result) && fit(result.shape)),
        Cast => rule!([_] => [result] if fit(result.shape)),
        InlinePtx(_) => rule!(_ => [result] if fit(result.shape)),
        BitCast => {
            rule!([from] => [to] if from.element.bytes() == to.element.bytes() && fit(to.shape))
        }
        Between => rule!([value, _, _] => [result] if value == result && fit(Shape::SCALAR)),
        Broadcast => rule!([from] => [to] if from.element == to.element
            && from.shape.broadcast(to.shape) == Some(to.shape)),
        Reshape => rule!([from] => [to] if from.element == to.element
            && from.shape.elements() == to.shape.elements()
            && from.shape.is_numbered_as(to.shape)),
        Reflow => rule!([from] => [to] if from.element == to.element
            && from.shape.elements() == to.shape.elements()),
        &Slice { axis, start } => rule!(&[whole] => &[part] if differ_only_on(axis, whole, part)
            && start.saturating_add(part.shape.side(axis)) <= whole.shape.side(axis)
            && (kernel.stage == Stage::Tile || start % part.shape.side(axis) == 0)),
        &Concat { axis } => rule!(&[a, b] => &[both] if differ_only_on(axis, a, both)
            && differ_only_on(axis, b, both)
            && a.shape.side(axis) + b.shape.side(axis) == both.shape.side(axis)),
        Permute(axes) => rule!([from] => [to] if is_permutation(axes, from.shape.rank())
            && *to == from.with_shape(from.shape.permuted(axes))),
        Split => rule!(&[pair] => &[first, second] if first == second && is_pair_of(pair, first)),
        Join => rule!(&[first, second] => &[pair] if first == second && is_pair_of(pair, first)),
        &Gather { axis } => rule!([table, indices] => [result] if axis < table.shape.rank()
            && indices.element.is_int()
            && table.shape.without(axis) == indices.shape.without(axis)
            && *result == table.with_shape(indices.shape)),
        Butterfly { .. } | Convert { .. } | LoadShared => rule!([from] => [to] if from == to),
        &Reduce { axis, .. } => {
            is_fold(op, axis, operands, results, kernel, |shape| shape.without(axis))
        }
        &Scan { axis, .. } => is_fold(op, axis, operands, results, kernel, |shape| shape),
        Dot { .. } | Wgmma { .. } | MmaSync { .. } | FmaDot => {
            rule!(&[a, b, accumulator] => &[result] if accumulator == result
                && is_product(a, b, result))
        }
        Place(access, bounds) => {
            argument(access.argument).is_some_and(|argument| argument.kind.rank() == bounds.len())
                && is_access(access, [3 * bounds.len(), 1], operands, results, kernel)
        }
        Memory(access) => is_access(access, [2, 2], operands, results, kernel),
        Assert(_) => rule!([condition] => [] if condition.element == Element::Bool),
        Print(pieces) => {
            let holes = pieces.iter().filter(|piece| matches!(piece, Piece::Value { .. }));
            results.is_empty() && holes.count() == operands.len()
        }
        If => rule!([Type::FLAG] => _ if op.blocks.iter().all(|arm| arm.params.is_empty())),
        For(_) => {
            rule!([Type::INDEX, Type::INDEX, Type::INDEX, carried @ ..] => _ if carried == results
            && !op.body().params.is_empty()
            && kernel.values.ty(op.counter()) == Type::INDEX)
        }
        Loop(_) => true,
        Scope(_) => operands.is_empty() && op.body().params.is_empty(),
        &Strips { bits } => {
            rule!([] => [_] if bits <= Layout::MAX_STRIP_BITS && op.body().params.is_empty())
        }

        &SharedTile(id) => rule!([Type::SLOT] => &[tile] if tile_of(id) == Some(tile)),
        &StoreShared(id) => rule!(&[Type::SLOT, tile] => [] if tile_of(id) == Some(tile)),
        TmaLoad { argument, axes, clipped, .. } => {
            rule!(origin => &[tile] if is_box(origin, axes, *clipped, tile, *argument, kernel))
        }
        TmaStore { argument, axes, clipped, .. } => {
            rule!(&[ref origin @ .., tile] => []
                if is_box(origin, axes, *clipped, tile, *argument, kernel))
        }
        Upcoming { argument: position, axes } => {
            argument(*position).is_some_and(|argument| argument.kind.rank() == axes.len())
                && rule!(origin => [] if origin == vec![Type::INDEX; axes.len()])
        }
        TmaPrefetch { map, axes } => {
            mapped(*map).is_some_and(|map| map.axes.len() == axes.len())
                && rule!(origin => [] if origin == vec![Type::INDEX; axes.len()])
        }
        TmaIssue { ring, map, axes } => {
            let (Some(tile), Some(map)) = (tile_of(*ring), mapped(*map)) else { return false };
            is_a(*ring, BufferKind::TmaRing)
                && rule!(origin => [Type::SLOT]
                    if is_box(origin, axes, map.clipped, tile, map.argument, kernel))
        }
        TmaStoreStaged { staging, map, axes } => {
            let Some(map) = mapped(*map) else { return false };
            is_a(*staging, BufferKind::TmaStaging)
                && rule!(&[ref origin @ .., tile] => []
                    if is_box(origin, axes, map.clipped, tile, map.argument, kernel))
        }
        &ProducerAcquire(channel) => {
            is_a(channel, BufferKind::CopyRing { channel }) && rule!([] => [Type::SLOT])
        }
        &ProducerCommit(channel) => {
            is_a(channel, BufferKind::CopyRing { channel }) && rule!([Type::SLOT] => [])
        }
        &ConsumerWait(ring) => is_channel(ring) && rule!([] => [Type::SLOT]),
        &ConsumerPeek(ring) => is_channel(ring) && rule!([] => []),
        &ConsumerRelease(ring) => is_channel(ring) && rule!([Type::SLOT] => []),
        WgmmaWait { reads, .. } => {
            operands == results && reads.iter().all(|&id| tile_of(id).is_some())
        }
        ProducerDone => rule!([] => []),
        PingPongWait => results.is_empty() && operands.iter().all(|ty| ty.element == Element::F32),
        CpAsyncCommit | CpAsyncWait(_) | Barrier | ProxyFence | PingPongArrive => {
            rule!([] => [])
        }
    }
}

/// Whether each operand and result of a well-typed `op` is in a space that it can use.
pub(super) fn is_well_placed(op: &Op, kernel: &Kernel) -> bool {
    use OpKind::*;
    let values = &kernel.values;
    if op.kind.is_view() {
        return values[op.source()].space == values[op.result()].space;
    }
    let is_staged = kernel.stage as u8 >= Stage::Staged as u8;
    let mut position = 0;
    for &operand in &op.operands {
        let space = values[operand].space;
        let is_shared = matches!(space, Space::Shared(_));
        let is_in_registers = matches!(space, Space::Registers);
        let is_usable = match (&op.kind, position) {
            (LoadShared, _) | (FmaDot, 0) => is_shared,
            (Dot { .. } | Wgmma { .. } | MmaSync { .. }, 0) => is_shared || is_in_registers,
            (Dot { .. } | Wgmma { .. } | MmaSync { .. } | FmaDot, 1)
            | (Gather { .. }, 0)
            | (Print(_), _)
                if is_staged && values.is_tile(operand) =>
            {
                is_shared
            }
            (Wgmma { .. }, 2) | (For(_), _) => !is_shared,
            (WgmmaWait { .. }, _) => matches!(space, Space::InFlight),
            _ => is_in_registers,
        };
        if !is_usable {
            return false;
        }
        position += 1;
    }
    position = 0;
    for &result in &op.results {
        let is_right = match (&op.kind, values[result].space) {
            (&SharedTile(buffer), space) => space == Space::Shared(buffer),
            (Wgmma { .. }, space) => space == Space::InFlight,
            (For(_), space) => {
                op.carried().1.get(position).is_some_and(|&param| values[param].space == space)
            }
            (_, space) => matches!(space, Space::Registers),
        };
        if !is_right {
            return false;
        }
        position += 1;
    }
    true
}

/// Whether each is a scalar, or a tile of that shape.
fn all_fit(types: &[Type], shape: Shape) -> bool {
    types.iter().all(|ty| ty.shape.is_scalar() || ty.shape == shape)
}

fn is_row(map: ElementOp, operands: &[Type], result: Type) -> bool {
    let row = map.signature();
    let Some(subject) = operands.get(map.subject_operand()) else { return false };
    let fills = |slot: &Slot, ty: &Type| match *slot {
        Slot::Subject => ty.element == subject.element,
        Slot::Fixed(element) => ty.element == element,
    };
    row.domain.contains(subject.element)
        && row.operands.len() == operands.len()
        && (0..operands.len()).all(|position| fills(&row.operands[position], &operands[position]))
        && fills(&row.result, &result)
}

fn is_permutation(axes: &[usize], rank: usize) -> bool {
    axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis))
}

fn is_pair_of(pair: Type, half: Type) -> bool {
    let Some(last) = pair.shape.rank().checked_sub(1) else { return false };
    pair.shape.side(last) == 2 && half == pair.with_shape(pair.shape.without(last))
}

fn differ_only_on(axis: usize, a: Type, b: Type) -> bool {
    axis < a.shape.rank().min(b.shape.rank())
        && a.element == b.element
        && a.shape.without(axis) == b.shape.without(axis)
}

fn is_product(a: Type, b: Type, result: Type) -> bool {
    let sides = [a, b, result].map(|ty| ty.shape.sides());
    let agree = match [&sides[0][..], &sides[1][..], &sides[2][..]] {
        [[m, k], [l, n], result] => k == l && result == [*m, *n],
        [[batch, m, k], [other, l, n], result] => {
            batch == other && k == l && result == [*batch, *m, *n]
        }
        _ => false,
    };
    agree && a.element == b.element && a.element.accumulator() == Some(result.element)
}

/// For a reduction or a scan, whose results have the shape that `folded` makes of its operands'.
fn is_fold(
    op: &Op,
    axis: usize,
    operands: &[Type],
    results: &[Type],
    kernel: &Kernel,
    folded: impl Fn(Shape) -> Shape,
) -> bool {
    let Some(&Type { shape, .. }) = operands.first() else { return false };
    let scalars = operands.iter().chain(operands).map(|ty| Type::scalar(ty.element));
    axis < shape.rank()
        && operands.iter().all(|ty| ty.shape == shape)
        && operands.iter().map(|ty| ty.with_shape(folded(shape))).eq(results.iter().copied())
        && scalars.eq(op.body().params.iter().map(|&param| kernel.values.ty(param)))
}

/// For an access whose operands start with that many indices and masks.
fn is_access(
    access: &Access,
    [indices, masks]: [usize; 2],
    operands: &[Type],
    results: &[Type],
    kernel: &Kernel,
) -> bool {
    let Some(argument) = kernel.arguments.get(access.argument) else { return false };
    let operands = match (operands, access.action) {
        _ if !access.is_rotated => operands,
        ([rest @ .., Type::COUNT], Action::Load | Action::Store) => rest,
        _ => return false,
    };
    let (values, gives_tile, is_allowed) = match access.action {
        Action::Load => (1, true, argument.kind != ArgumentKind::Scalar),
        Action::Store => (1, false, argument.kind.is_writable()),
        Action::Atomic { op, .. } => {
            (1 + usize::from(op == Atomic::CompareAndSwap), true, argument.kind.is_writable())
        }
        Action::CpAsync(ring) => (
            2,
            false,
            kernel.buffers.get(ring).is_some_and(|ring| {
                matches!(ring.kind, BufferKind::CpAsyncRing | BufferKind::CopyRing { .. })
            }),
        ),
    };
    let expected = |position: usize| match access.action {
        _ if position < indices => Element::U64,
        _ if position < indices + masks => Element::Bool,
        Action::CpAsync(_) if position == operands.len() - 1 => Type::SLOT.element,
        _ => argument.element,
    };
    let tile = Type { element: argument.element, shape: access.shape };
    is_allowed
        && operands.len() == indices + masks + values
        && (0..operands.len()).all(|position| operands[position].element == expected(position))
        && all_fit(operands, access.shape)
        && results == gives_tile.then_some(tile).as_slice()
}

/// Whether `tile` is a box of an argument, with each of its bits along one of the `axes`.
fn is_box(
    origin: &[Type],
    axes: &BoxAxes,
    clipped: Option<usize>,
    tile: Type,
    argument: usize,
    kernel: &Kernel,
) -> bool {
    let mut bits = axes.concat();
    bits.sort_unstable();
    let is_of = |argument: &Argument| {
        argument.element == tile.element && argument.kind.rank() == axes.len()
    };
    kernel.arguments.get(argument).is_some_and(is_of)
        && clipped.is_none_or(|axis| axis < axes.len())
        && origin == vec![Type::INDEX; axes.len() + usize::from(clipped.is_some())]
        && bits.into_iter().eq(0..tile.shape.bits())
}
