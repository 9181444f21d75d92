//! Drops operations, results and carried values on which no effect depends.

use crate::ir::*;

pub(super) fn remove_dead_code(kernel: &mut Kernel) {
    remove_all_but(&mut kernel.body, &kernel.values, &Op::is_observable);
}

/// Keeps the operations that `is_root`, the exits, and what they need.
pub(super) fn remove_all_but(body: &mut Block, values: &Values, is_root: &dyn Fn(&Op) -> bool) {
    let mut liveness =
        Liveness { is_root, live: vec![false; values.len()], enclosing: Vec::new(), grew: true };
    while std::mem::take(&mut liveness.grew) {
        liveness.mark_block(body);
    }
    liveness.sweep(body);
}

struct Liveness<'a> {
    is_root: &'a dyn Fn(&Op) -> bool,
    live: Vec<bool>,
    enclosing: Vec<Construct>,
    /// Whether a carried value became live after its loop's body was marked.
    grew: bool,
}

impl Liveness<'_> {
    fn is_live(&self, value: Value) -> bool {
        self.live[value.index()]
    }

    fn mark(&mut self, values: &[Value]) {
        for value in values {
            self.live[value.index()] = true;
        }
    }

    /// Marks each of `sources` whose receiver is live.
    fn mark_for(live: &mut [bool], sources: &[Value], receivers: &[Value]) {
        for (source, receiver) in sources.iter().zip(receivers) {
            live[source.index()] |= live[receiver.index()];
        }
    }

    /// Returns whether the block matters even if its outputs do not.
    fn mark_block(&mut self, block: &Block) -> bool {
        Self::mark_for(&mut self.live, &block.outputs, block.exit.receivers(&self.enclosing));
        let mut matters = block.exit != Exit::Yield;
        for op in block.ops.iter().rev() {
            matters |= self.mark_op(op);
        }
        matters
    }

    fn mark_op(&mut self, op: &Op) -> bool {
        let mut matters = (self.is_root)(op);
        if op.is_control() {
            let (starts, params) = op.carried();
            if let OpKind::For(_) = op.kind {
                Self::mark_for(&mut self.live, params, &op.results);
            }
            let count = |live: &[bool]| params.iter().filter(|param| live[param.index()]).count();
            let before = count(&self.live);
            self.enclosing.push(op.construct());
            op.blocks.iter().for_each(|block| matters |= self.mark_block(block));
            self.enclosing.pop();
            if let OpKind::For(_) = op.kind {
                // A counted loop's results are its carried values, so they stay or go together.
                Self::mark_for(&mut self.live, &op.results, params);
            }
            self.grew |= count(&self.live) != before;
            Self::mark_for(&mut self.live, starts, params);
            if matters || op.results.iter().any(|&result| self.is_live(result)) {
                self.mark(&op.operands[..op.operands.len() - starts.len()]);
            }
        } else if matters || op.results.iter().any(|&result| self.is_live(result)) {
            self.mark(&op.operands);
            for combiner in &op.blocks {
                self.mark(&combiner.outputs);
                self.enclosing.push(op.construct());
                self.mark_block(combiner);
                self.enclosing.pop();
            }
        }
        matters
    }

    fn retain_for(&self, values: &mut Vec<Value>, skipped: usize, receivers: &[Value]) {
        let mut keep =
            std::iter::repeat_n(true, skipped).chain(receivers.iter().map(|&r| self.is_live(r)));
        values.retain(|_| keep.next().unwrap_or(true));
    }

    /// Returns whether the block matters even if its outputs do not.
    fn sweep(&mut self, block: &mut Block) -> bool {
        self.retain_for(&mut block.outputs, 0, block.exit.receivers(&self.enclosing));
        let mut block_matters = block.exit != Exit::Yield;
        block.ops.retain_mut(|op| {
            let mut matters = (self.is_root)(op);
            if op.is_control() {
                let target = op.construct();
                let carried = target.params.len();
                let bounds = op.operands.len() - carried;
                self.retain_for(&mut op.operands, bounds, &target.params);
                for inner in &mut op.blocks {
                    let counters = inner.params.len() - carried;
                    self.retain_for(&mut inner.params, counters, &target.params);
                }
                op.results.retain(|&result| self.is_live(result));
                self.enclosing.push(target);
                op.blocks.iter_mut().for_each(|inner| matters |= self.sweep(inner));
                self.enclosing.pop();
            } else if let [combiner] = &mut op.blocks[..] {
                let enclosing = std::mem::take(&mut self.enclosing);
                self.sweep(combiner);
                self.enclosing = enclosing;
            }
            block_matters |= matters;
            matters || op.results.iter().any(|&result| self.is_live(result))
        });
        block_matters
    }
}
