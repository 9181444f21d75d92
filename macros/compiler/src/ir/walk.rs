//! Questions that passes ask of operations and blocks.

use super::*;
use crate::layout::{BitMap, DotShape, Layout};

impl Op {
    pub(crate) fn new(
        kind: OpKind,
        operands: Vec<Value>,
        results: Vec<Value>,
        at: Location,
    ) -> Self {
        Self {
            id: None,
            kind,
            operands,
            results,
            blocks: Vec::new(),
            at,
            layout: None,
            scratch: 0..0,
        }
    }

    /// An operation with neither operands nor results.
    pub(crate) fn bare(kind: OpKind, at: Location) -> Self {
        Self::new(kind, Vec::new(), Vec::new(), at)
    }

    /// The layout of an access, or of any other operation that has a site.
    pub(crate) fn layout(&self) -> Layout {
        match self.layout {
            Some(layout) => layout,
            None if self.access().is_some_and(|access| access.shape.is_scalar()) => Layout::UNIFORM,
            None => unreachable!("{:?} has no layout", self.kind),
        }
    }

    /// The one operation by which a fold combines its two values, if it is that simple.
    pub(crate) fn combiner(&self) -> Option<ElementOp> {
        let [Block { params, ops, outputs, .. }] = &self.blocks[..] else { return None };
        let [Op { kind: OpKind::Map(map), operands, results, .. }] = &ops[..] else { return None };
        let takes_both = params.len() == 2
            && operands.len() == 2
            && params.iter().all(|param| operands.contains(param));
        (takes_both && results == outputs).then_some(*map)
    }

    /// The operation that it applies to elements, or by which it folds them.
    pub(crate) fn element_op(&self) -> Option<ElementOp> {
        match self.kind {
            OpKind::Map(map) => Some(map),
            OpKind::Reduce { .. } | OpKind::Scan { .. } => self.combiner(),
            _ => None,
        }
    }

    /// Whether its results come out of its blocks, with no simpler rule.
    pub(crate) fn has_flows(&self) -> bool {
        !self.blocks.is_empty() && self.element_op().is_none()
    }

    /// The buffers whose tiles it reads.
    pub(crate) fn read_buffers(&self, values: &Values) -> Vec<BufferId> {
        if let OpKind::WgmmaWait { reads, .. } = &self.kind {
            return reads.clone();
        }
        let operands = if self.kind.is_view() { &[][..] } else { &self.operands };
        operands.iter().filter_map(|&operand| values.buffer(operand)).collect()
    }

    /// Visits each value that it, or anything within it, uses.
    pub(crate) fn each_use(&self, visit: &mut impl FnMut(Value)) {
        self.operands.iter().for_each(|&operand| visit(operand));
        for block in &self.blocks {
            block.ops.iter().for_each(|op| op.each_use(visit));
            block.outputs.iter().for_each(|&output| visit(output));
        }
    }

    /// How many of the operations `after` a `RareSelect` its branch can serve too.
    pub(crate) fn count_on_rare_path(&self, after: &[Op]) -> usize {
        let shares_branch = |&(position, next): &(usize, &Op)| {
            let mut earlier = [self].into_iter().chain(&after[..position]);
            (self.is_rare_select() && next.is_rare_select())
                && earlier.all(|select| !next.operands.contains(&select.result()))
        };
        after.iter().enumerate().take_while(shares_branch).count()
    }

    pub(crate) fn is_rare_select(&self) -> bool {
        matches!(self.kind, OpKind::Map(ElementOp::RareSelect))
    }

    pub(crate) fn is_cp_async(&self) -> bool {
        matches!(self.kind, OpKind::Memory(Access { action: Action::CpAsync(_), .. }))
    }

    /// Whether it is a `Dot`, or the instructions that were chosen for one.
    pub(crate) fn is_dot(&self) -> bool {
        use OpKind::*;
        matches!(self.kind, Dot { .. } | Wgmma { .. } | MmaSync { .. } | FmaDot)
    }

    pub(crate) fn is_wgmma(&self) -> bool {
        matches!(self.kind, OpKind::Dot { uses_wgmma: true, .. } | OpKind::Wgmma { .. })
    }

    pub(crate) fn widens_wgmma(&self) -> bool {
        matches!(self.kind, OpKind::Wgmma { widens: true, .. })
    }

    pub(crate) fn is_tf32_dot(&self) -> bool {
        self.precision() == Some(Precision::Tf32)
    }

    fn precision(&self) -> Option<Precision> {
        use OpKind::*;
        match self.kind {
            Dot { precision, .. } | Wgmma { precision, .. } | MmaSync { precision, .. } => {
                Some(precision)
            }
            _ => None,
        }
    }

    pub(crate) fn dot_shape(&self, values: &Values) -> DotShape {
        let (a, b) = (values.ty(self.dot().a), values.ty(self.dot().b).shape);
        let last = a.shape.rank() - 1;
        let (m, n, k) = (a.shape.side_bits(last - 1), b.side_bits(last), a.shape.side_bits(last));
        DotShape {
            batch: a.shape.bits() - m - k,
            m,
            n,
            k,
            element: a.element,
            uses_tensor_cores: a.element.bytes() < 4 || self.is_tf32_dot(),
            uses_wgmma: self.is_wgmma(),
            is_promoted: self.precision() == Some(Precision::Full) && a.element.is_fp8(),
        }
    }

    /// The argument that it reads or writes, unless it does so through a tensor map.
    pub(crate) fn argument(&self) -> Option<usize> {
        match self.kind {
            OpKind::TmaLoad { argument, .. } | OpKind::TmaStore { argument, .. } => Some(argument),
            _ => self.access().map(|access| access.argument),
        }
    }

    /// Whether an exit within it goes further than its end.
    pub(crate) fn can_be_left(&self) -> bool {
        let goes_further = |exit| match exit {
            Exit::Break(label) | Exit::Continue(label) => {
                !self.any(&mut |inner| inner.label() == Some(label))
            }
            exit => exit == Exit::Return,
        };
        !self.blocks.is_empty() && self.blocks.iter().any(|block| block.any_exit(goes_further))
    }

    pub(crate) fn is_loop(&self) -> bool {
        matches!(self.kind, OpKind::For(_) | OpKind::Loop(_))
    }

    /// Whether its blocks are statements, and not a fold's combiner.
    pub(crate) fn is_control(&self) -> bool {
        matches!(self.kind, OpKind::If | OpKind::Strips { .. }) || self.label().is_some()
    }

    pub(crate) fn label(&self) -> Option<Label> {
        match self.kind {
            OpKind::For(label) | OpKind::Loop(label) | OpKind::Scope(label) => Some(label),
            _ => None,
        }
    }

    pub(crate) fn access(&self) -> Option<&Access> {
        match &self.kind {
            OpKind::Place(access, _) | OpKind::Memory(access) => Some(access),
            _ => None,
        }
    }

    /// What a control operation's blocks hand their outputs to.
    pub(crate) fn construct(&self) -> Construct {
        let (params, results) = (self.carried().1.to_vec(), self.results.clone());
        Construct { label: self.label(), is_loop: self.is_loop(), params, results }
    }

    /// Whether `test` holds for it, or for any operation within it.
    pub(crate) fn any(&self, test: &mut impl FnMut(&Op) -> bool) -> bool {
        test(self) || !self.blocks.is_empty() && self.blocks.iter().any(|block| block.any(test))
    }
}

impl OpKind {
    /// An integer, wrapped to its type.
    pub(crate) fn constant(element: Element, number: i128) -> Self {
        Self::Constant(number as u64 & (u64::MAX >> (64 - 8 * element.bytes())))
    }

    /// The value of a constant of type `element`, if that is `f32` or `f64`.
    pub(crate) fn float(&self, element: Element) -> Option<f64> {
        match (self, element) {
            (&Self::Constant(bits), Element::F32) => Some(f32::from_bits(bits as u32).into()),
            (&Self::Constant(bits), Element::F64) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Whether it only renumbers its operand's elements.
    pub(crate) fn is_view(&self) -> bool {
        matches!(self, Self::Broadcast | Self::Reshape | Self::Permute(_))
    }

    /// Where the bits of a view's operand are in its result.
    pub(crate) fn view_map(&self, operand: Shape, result: Shape) -> BitMap {
        match self {
            Self::Reshape => BitMap::identity(operand.bits()),
            Self::Broadcast => {
                BitMap::of_axes(operand, result, |axis| axis + result.rank() - operand.rank())
            }
            Self::Permute(axes) => BitMap::of_axes(operand, result, |axis| {
                axes.iter().take_while(|&&from| from != axis).count()
            }),
            _ => unreachable!("{self:?} is no view"),
        }
    }

    /// Whether each element of its result is an expression over one element of each operand.
    pub(crate) fn is_pointwise(&self) -> bool {
        use OpKind::*;
        self.is_view()
            || self.is_input()
            || matches!(self, Arange | Map(_) | Cast | BitCast | Between)
    }

    /// Whether it is a scalar that is there from the start.
    pub(crate) fn is_input(&self) -> bool {
        use OpKind::*;
        matches!(
            self,
            Constant(_)
                | Argument(_)
                | IsPresent(_)
                | Dim { .. }
                | Stride { .. }
                | ProgramId(_)
                | NumPrograms(_)
        )
    }
}

/// An enclosing control operation, as its blocks' exits see it.
#[derive(Clone)]
pub(crate) struct Construct {
    pub(crate) label: Option<Label>,
    pub(crate) is_loop: bool,
    pub(crate) params: Vec<Value>,
    pub(crate) results: Vec<Value>,
}

impl Exit {
    /// Which of the `enclosing` operations, innermost last, it goes to, and whether to repeat it.
    pub(crate) fn destination(self, enclosing: &[Construct]) -> Option<(usize, bool)> {
        let find = |label| enclosing.iter().rposition(|target| target.label == Some(label));
        match self {
            Self::Yield => enclosing.last().map(|target| (enclosing.len() - 1, target.is_loop)),
            Self::Continue(label) => Some((find(label)?, true)),
            Self::Break(label) => Some((find(label)?, false)),
            Self::Return => None,
        }
    }

    /// The values that receive the block's outputs.
    pub(crate) fn receivers(self, enclosing: &[Construct]) -> &[Value] {
        match self.destination(enclosing) {
            Some((target, true)) => &enclosing[target].params,
            Some((target, false)) => &enclosing[target].results,
            None => &[],
        }
    }
}

impl Block {
    pub(crate) fn of(ops: Vec<Op>) -> Self {
        Self { ops, ..Self::default() }
    }

    /// Visits every operation, each before those within it.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Op)) {
        for op in &self.ops {
            visit(op);
            if !op.blocks.is_empty() {
                op.blocks.iter().for_each(|block| block.walk(visit));
            }
        }
    }

    /// As [`walk`](Self::walk), with a guess at how often each operation runs.
    pub(crate) fn walk_weighted<'a>(&'a self, visit: &mut impl FnMut(&'a Op, u64)) {
        fn descend<'a>(block: &'a Block, weight: u64, visit: &mut impl FnMut(&'a Op, u64)) {
            const ITERATIONS: u64 = 64;
            for op in &block.ops {
                visit(op, weight);
                let inner = if op.is_loop() { weight.saturating_mul(ITERATIONS) } else { weight };
                op.blocks.iter().for_each(|block| descend(block, inner, visit));
            }
        }
        descend(self, 1, visit);
    }

    /// As [`walk`](Self::walk), in the same order.
    pub(crate) fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Op)) {
        for op in &mut self.ops {
            visit(op);
            for block in &mut op.blocks {
                block.walk_mut(visit);
            }
        }
    }

    /// Visits this block and every block within it, the inner ones first.
    pub(crate) fn walk_blocks_mut(&mut self, visit: &mut impl FnMut(&mut Block)) {
        for op in &mut self.ops {
            for block in &mut op.blocks {
                block.walk_blocks_mut(visit);
            }
        }
        visit(self);
    }

    pub(crate) fn any(&self, test: &mut impl FnMut(&Op) -> bool) -> bool {
        self.ops.iter().any(|op| op.any(test))
    }

    /// Whether `test` holds for its exit, or for that of any block within it.
    pub(crate) fn any_exit(&self, test: impl Fn(Exit) -> bool) -> bool {
        test(self.exit) || self.any(&mut |op| op.blocks.iter().any(|block| test(block.exit)))
    }

    /// Whether it runs to its end, and then on to whatever follows.
    pub(crate) fn is_straight(&self) -> bool {
        self.exit == Exit::Yield && !self.ops.iter().any(Op::can_be_left)
    }

    /// How often each value is used.
    pub(crate) fn count_uses(&self, values: &Values) -> Vec<u32> {
        let mut uses = vec![0; values.len()];
        let counts = uses.as_mut_slice();
        self.walk(&mut |op| {
            for value in &op.operands {
                counts[value.index()] += 1;
            }
            for block in &op.blocks {
                block.outputs.iter().for_each(|value| counts[value.index()] += 1);
            }
        });
        uses
    }

    /// Gives a copy of a block values of its own, and notes them in `twins`.
    pub(crate) fn refresh(&mut self, values: &mut Values, twins: &mut ValueMap<Value>) {
        let renew = |defined: &mut [Value], values: &mut Values, twins: &mut ValueMap<Value>| {
            for value in defined {
                let old = std::mem::replace(value, values.twin(*value));
                twins.insert(old, *value);
            }
        };
        renew(&mut self.params, values, twins);
        for op in &mut self.ops {
            twins.resolve_all(&mut op.operands);
            op.blocks.iter_mut().for_each(|inner| inner.refresh(values, twins));
            renew(&mut op.results, values, twins);
        }
        twins.resolve_all(&mut self.outputs);
    }

    /// Gives the loops and scopes within a copy of a block labels of their own.
    pub(crate) fn relabel(&mut self, values: &mut Values) {
        self.walk_mut(&mut |op| {
            if let OpKind::For(label) | OpKind::Loop(label) | OpKind::Scope(label) = &mut op.kind {
                let (old, new) = (std::mem::replace(label, values.label()), *label);
                op.blocks[0].walk_blocks_mut(&mut |block| match &mut block.exit {
                    Exit::Break(to) | Exit::Continue(to) if *to == old => *to = new,
                    _ => {}
                });
            }
        });
    }

    /// Whether `value` is one of its parameters, or a result of one of its own operations.
    pub(crate) fn defines(&self, value: Value) -> bool {
        self.params.contains(&value) || self.ops.iter().any(|op| op.results.contains(&value))
    }

    /// Gives `outputs` to each exit within a loop's body that leaves or repeats the loop of `label`.
    pub(crate) fn extend_jumps(&mut self, label: Label, outputs: &[Value]) {
        self.walk_blocks_mut(&mut |block| {
            if matches!(block.exit, Exit::Break(to) | Exit::Continue(to) if to == label) {
                block.outputs.extend(outputs);
            }
        });
    }

    /// Replaces uses of values throughout.
    pub(crate) fn substitute(&mut self, replacements: &ValueMap<Value>) {
        self.walk_blocks_mut(&mut |block| {
            block.ops.iter_mut().for_each(|op| replacements.resolve_all(&mut op.operands));
            replacements.resolve_all(&mut block.outputs);
        });
    }
}
