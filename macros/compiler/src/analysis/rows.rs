//! Accesses to consecutive elements, whose masks only say where those start and end.

use super::{AxisAnalysis, Definitions};
use crate::ir::*;

/// The elements from the greatest of `starts` to the least of `ends`, if all `conditions` hold. Each
/// of these is a scalar.
#[derive(Default)]
pub(crate) struct Span {
    pub(crate) conditions: Vec<Value>,
    pub(crate) starts: Vec<Value>,
    pub(crate) ends: Vec<Value>,
}

/// An access whose element `e` is at `base + e`.
pub(crate) struct Row {
    pub(crate) mask: Span,
    pub(crate) inside: Span,
}

impl Row {
    pub(crate) fn of(op: &Op, definitions: &Definitions, axis_info: &AxisAnalysis) -> Option<Self> {
        let (bits, MemoryOperands { offset, mask, inside, .. }) =
            (op.access()?.shape.bits(), op.memory());
        let is_number = |tile: Value| axis_info.is_element_number(tile, bits);
        let span = |mask: Value| {
            let (mut span, mut terms) = (Span::default(), vec![mask]);
            while let Some(term) = terms.pop() {
                let root = definitions.behind_views(term);
                if !definitions.values.is_tile(root) {
                    span.conditions.extend(Some(root).filter(|&root| !definitions.is_true(root)));
                    continue;
                }
                // A formula is small, so this ends soon.
                let maker = definitions.op(term).filter(|_| definitions.is_formula(term))?;
                let (bounds, test) = match maker.kind {
                    OpKind::Map(ElementOp::And) => {
                        terms.extend(&maker.operands);
                        continue;
                    }
                    OpKind::Map(ElementOp::Not) => {
                        (&mut span.starts, definitions.op(maker.source())?)
                    }
                    _ => (&mut span.ends, maker),
                };
                let (OpKind::Map(ElementOp::Lt), &[position, bound]) =
                    (&test.kind, &test.operands[..])
                else {
                    return None;
                };
                let is_bound = is_number(position) && definitions.values.ty(bound) == Type::COUNT;
                bounds.push(is_bound.then_some(bound)?);
            }
            Some(span)
        };
        (bits > 0 && is_number(offset)).then_some(())?;
        Some(Self { mask: span(mask)?, inside: span(inside)? })
    }
}
