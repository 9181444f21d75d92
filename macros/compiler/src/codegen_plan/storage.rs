//! Which values get a variable, and how element-wise operations fill theirs.

use super::{Cursor, Selector, Sweep, WITHIN};
use crate::ir::*;
use crate::layout::bits_of;
use crate::ptxas;

/// Deeper expressions are cut by a variable, for the reader and for the stack.
const MAX_INLINE_DEPTH: u32 = 6;
/// No more values wait for their use at once, so that the search stays linear.
const MAX_INLINE_CANDIDATES: usize = 16;

/// How an element-wise operation makes its result.
pub(crate) enum Fill {
    /// It has no variable, and is an expression in its users.
    Inline,
    Elements,
    /// In 32 bits where the indices fit those, so that a thread's divisions share one reciprocal.
    WideDivision,
    /// One instruction gives two halves.
    Pairs(Sweep, Pair),
}

/// A word that holds two halves.
pub(crate) enum Pair {
    /// Neighbouring elements of a value.
    Of(Value),
    /// Those of a wider value, rounded.
    Narrowed(Value),
    Map(ElementOp, Box<[Pair; 2]>),
}

/// The nameless values whose one use is in the same block, and reads each element once.
pub(super) fn inlined_values(program: &Block, values: &Values, uses: &[u32]) -> ValueMap<()> {
    let (mut inlined, mut blocks) = (ValueMap::default(), vec![program]);
    while let Some(block) = blocks.pop() {
        let mut depths: Vec<(Value, u32)> = Vec::new();
        for op in &block.ops {
            if !matches!(op.kind, OpKind::Map(_) | OpKind::Cast | OpKind::BitCast) {
                blocks.extend(&op.blocks);
                continue;
            }
            let (result, mut depth) = (op.result(), 0);
            for &operand in &op.operands {
                if let Some(found) = depths.iter().rposition(|&(value, _)| value == operand)
                    && values.ty(operand).shape == values.ty(result).shape
                {
                    depth = depth.max(depths.remove(found).1);
                    inlined.insert(operand, ());
                }
            }
            let is_nameless = values[result].name.is_none() && uses[result.index()] == 1;
            let is_statement = op.is_rare_select() || is_wide_division(op, values);
            if is_nameless && !is_statement && depth < MAX_INLINE_DEPTH {
                depths.push((result, depth + 1));
                depths.drain(..depths.len().saturating_sub(MAX_INLINE_CANDIDATES));
            }
        }
    }
    inlined
}

/// Whether it divides a tile of indices by a scalar that is no constant.
fn is_wide_division(op: &Op, values: &Values) -> bool {
    let (OpKind::Map(ElementOp::Div | ElementOp::Rem), &[tile, divisor]) =
        (&op.kind, &op.operands[..])
    else {
        return false;
    };
    values.is_tile(tile)
        && values.ty(divisor) == Type::INDEX
        && values[divisor].interval.only().is_none()
}

impl Selector<'_> {
    /// Whether the result of `op` is an expression in its users, and has no variable.
    pub(super) fn is_inline(&self, op: &Op) -> bool {
        if !op.kind.is_pointwise() {
            return matches!(op.kind, OpKind::SharedTile(_));
        }
        let result = op.result();
        let is_free = match self.is_tile(result) {
            true => op.kind.is_view() || self.definitions.is_rematerialised(result),
            false => op.kind.is_input(),
        };
        is_free || self.inlined.contains(result)
    }

    pub(crate) fn fill(&self, op: &Op) -> Fill {
        if self.is_inline(op) {
            return Fill::Inline;
        }
        if is_wide_division(op, &self.kernel.values) {
            return Fill::WideDivision;
        }
        let ty = self.ty(op.result());
        let pair = match op.kind {
            OpKind::Cast if ty.element.is_half() => Some(Pair::Narrowed(op.source())),
            _ => self.map_on_pairs(op),
        };
        match pair.and_then(|pair| Some((pair, *self.sweep_of(op.result()).order.first()?))) {
            Some((pair, bit)) => Fill::Pairs(self.sweep(op.layout(), ty.shape, &[bit]), pair),
            None => Fill::Elements,
        }
    }

    fn map_on_pairs(&self, op: &Op) -> Option<Pair> {
        let OpKind::Map(map @ (ElementOp::Add | ElementOp::Sub | ElementOp::Mul)) = op.kind else {
            return None;
        };
        let operand = |side: usize| {
            let operand = op.operands[side];
            let is_inlined = self.inlined.contains(operand) && self.is_tile(operand);
            let inner = self.definitions.op(operand).filter(|_| is_inlined);
            inner.and_then(|inner| self.map_on_pairs(inner)).unwrap_or(Pair::Of(operand))
        };
        (self.ty(op.result()).element.is_half())
            .then(|| Pair::Map(map, Box::new([operand(0), operand(1)])))
    }

    /// The word, and its element, whose two halves are the pair of `value` at `cursor`. NVRTC would
    /// take such a word apart and put it together again.
    pub(crate) fn word_of(&self, value: Value, cursor: &Cursor) -> Option<(Value, Cursor)> {
        let maker = |value: Value, cursor: &Cursor, kind: OpKind| {
            let (value, cursor) = self.resolve(value, cursor);
            self.definitions.op(value).filter(|op| op.kind == kind).map(|op| (op, cursor))
        };
        let (bit_cast, cursor) = maker(value, cursor, OpKind::BitCast)?;
        let (cast, cursor) = maker(bit_cast.source(), &cursor, OpKind::Cast)?;
        let (shift, cursor) = maker(cast.source(), &cursor, OpKind::Map(ElementOp::Shr))?;
        let (&[word, amount], &[bit]) = (&shift.operands[..], &bits_of(cursor.mask_of(WITHIN))[..])
        else {
            return None;
        };
        let step = |value: Value| self.axis_info.of(value).step(bit);
        let is_split = self.ty(word).element == Element::U32
            && self.kernel.values[amount].interval == Interval::new(0, 16)
            && (step(word), step(amount)) == (Some(0), Some(16));
        is_split.then(|| (word, cursor.fix(WITHIN, 0)))
    }

    /// Whether a warp decides on the rare path of `select` as one.
    pub(crate) fn votes(&self, select: &Op) -> bool {
        ptxas::votes_on_rare_path(select, self.kernel)
    }

    /// Whether reading `value` reads no variable that a loop's next iteration sets.
    pub(crate) fn is_settled(&self, value: Value) -> bool {
        let Some(op) = self.definitions.op(value) else { return false };
        match op.kind {
            // A wait hands on its operand's variable.
            OpKind::WgmmaWait { .. } => (op.results.iter().zip(&op.operands))
                .any(|(&result, &operand)| result == value && self.is_settled(operand)),
            _ => op.kind.is_input() || !self.is_inline(op),
        }
    }
}
