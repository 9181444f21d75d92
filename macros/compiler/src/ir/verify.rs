//! Checks that a kernel is well formed, so that the passes need not.

use super::*;
use crate::output::Error;

/// The first rule that `kernel` breaks after `stage`, which is a fault of ours.
pub(crate) fn verify(kernel: &Kernel, stage: &str) -> Result<(), Error> {
    let mut verifier =
        Verifier { kernel, in_scope: vec![false; kernel.values.len()], enclosing: Vec::new() };
    verifier.block(&kernel.body, Location(0)).map_err(|(at, problem)| Error {
        at,
        message: format!("internal error after `{stage}`: {problem}; please report this kernel"),
        does_not_fit: false,
    })
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    in_scope: Vec<bool>,
    enclosing: Vec<Target>,
}

type Verdict = Result<(), (Location, String)>;

impl Verifier<'_> {
    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.kernel.values.ty(value)).collect()
    }

    fn uses(&self, values: &[Value], at: Location) -> Verdict {
        match values.iter().find(|value| !self.in_scope[value.index()]) {
            Some(value) => Err((at, format!("%{} is used out of scope", value.index()))),
            None => Ok(()),
        }
    }

    fn set_scope(&mut self, values: &[Value], in_scope: bool) {
        values.iter().for_each(|value| self.in_scope[value.index()] = in_scope);
    }

    fn block(&mut self, block: &Block, at: Location) -> Verdict {
        self.set_scope(&block.params, true);
        for op in &block.ops {
            self.uses(&op.operands, op.at)?;
            let (operands, results) = (self.types(&op.operands), self.types(&op.results));
            if !self.is_well_typed(op, &operands, &results) {
                return Err((
                    op.at,
                    format!("{:?} cannot make {results:?} of {operands:?}", op.kind),
                ));
            }
            for inner in &op.blocks {
                let mut target = op.target();
                if !op.is_control() {
                    target.results = inner.params[..op.results.len()].to_vec();
                }
                self.enclosing.push(target);
                self.block(inner, op.at)?;
                self.enclosing.pop();
            }
            self.set_scope(&op.results, true);
        }
        self.uses(&block.outputs, at)?;
        let is_lost = matches!(block.exit, Exit::Break(_) | Exit::Continue(_))
            && block.exit.destination(&self.enclosing).is_none();
        let outputs = self.types(&block.outputs);
        if is_lost || outputs != self.types(block.exit.receivers(&self.enclosing)) {
            return Err((at, format!("{:?} cannot take {outputs:?}", block.exit)));
        }
        self.set_scope(&block.params, false);
        block.ops.iter().for_each(|op| self.set_scope(&op.results, false));
        Ok(())
    }

    fn is_well_typed(&self, op: &Op, operands: &[Type], results: &[Type]) -> bool {
        use OpKind::*;
        let fit =
            |shape: Shape| operands.iter().all(|ty| ty.shape == shape || ty.shape.is_scalar());
        let starts_right = || self.types(op.carried().0) == self.types(op.carried().1);
        match (&op.kind, operands, results) {
            (Map(map), _, [result]) => {
                let row = map.signature();
                let Some(subject) = operands.get(map.subject_operand()) else { return false };
                let fills = |slot: &Slot, ty: &Type| match *slot {
                    Slot::Subject => ty.element == subject.element,
                    Slot::Fixed(element) => ty.element == element,
                };
                row.domain.contains(subject.element)
                    && row.operands.len() == operands.len()
                    && row.operands.iter().zip(operands).all(|(slot, ty)| fills(slot, ty))
                    && fills(&row.result, result)
                    && fit(result.shape)
            }
            (Cast | InlinePtx(_), _, [result]) => fit(result.shape),
            (BitCast, [from], [to]) => from.element.bytes() == to.element.bytes(),
            (Broadcast, [from], [to]) => from.shape.broadcast(to.shape) == Some(to.shape),
            (Reshape | Permute(_), [from], [to]) => from.shape.bits() == to.shape.bits(),
            (Split, [pair], [half, _]) => pair.shape.bits() == half.shape.bits() + 1,
            (Join, [first, second], _) => first == second,
            (&Gather { axis }, [tile, indices], _) => {
                indices.element.is_int() && tile.shape.without(axis) == indices.shape.without(axis)
            }
            (&Reduce { axis, .. } | &Scan { axis, .. }, [first, ..], _) => {
                let scalars = operands.iter().chain(operands).map(|ty| Type::scalar(ty.element));
                axis < first.shape.rank()
                    && operands.iter().all(|ty| ty.shape == first.shape)
                    && scalars.eq(self.types(&op.blocks[0].params))
            }
            (Dot { .. }, [a, b, accumulator], [result]) => {
                let rank = a.shape.rank();
                matches!((rank, b.shape.rank()), (2, 2) | (3, 3))
                    && a.element == b.element
                    && a.element.accumulator() == Some(result.element)
                    && a.shape.side(rank - 1) == b.shape.side(rank - 2)
                    && (rank == 2 || a.shape.side(0) == b.shape.side(0))
                    && accumulator == result
            }
            (Place(access, _) | Memory(access), ..) => {
                let argument = &self.kernel.arguments[access.argument];
                let indices = if let Place(..) = op.kind { 3 * argument.kind.rank() } else { 2 };
                let masks = if let Place(..) = op.kind { 1 } else { 2 };
                let writes = matches!(access.action, Action::Store | Action::Atomic { .. });
                let expected = |i: usize| match access.action {
                    _ if i < indices => Element::U64,
                    _ if i < indices + masks => Element::Bool,
                    Action::Copy(_) if i == operands.len() - 1 => Element::I32,
                    _ => argument.element,
                };
                operands.len() > indices + masks
                    && operands.iter().enumerate().all(|(i, ty)| ty.element == expected(i))
                    && (!writes || argument.kind.is_writable())
                    && fit(access.shape)
            }
            (Assert(_), [condition], _) => condition.element == Element::Bool,
            (If, [condition], _) => *condition == Type::FLAG,
            (For(_), [Type::INDEX, Type::INDEX, Type::INDEX, ..], _) => {
                !op.blocks[0].params.is_empty() && starts_right()
            }
            (For(_), ..) => false,
            (Loop(_), ..) => starts_right(),
            _ => true,
        }
    }
}
