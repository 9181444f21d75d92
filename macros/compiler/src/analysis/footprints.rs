//! An estimate of the registers that one thread needs for the tiles that are live.

use super::{AxisAnalysis, Definitions};
use crate::ir::{Block, Kernel, Op, Value, ValueMap};
use crate::layout::bits_of;
use crate::plan::Plan;

/// A set of tiles that take registers.
#[derive(Clone, Default)]
pub(crate) struct Live(Vec<Value>);

/// For a kernel whose layouts are assigned.
#[derive(Default)]
pub(crate) struct Footprints {
    registers: ValueMap<u32>,
    /// For a view or a rematerialised tile, those that must be live for it to be read.
    sources: ValueMap<Vec<Value>>,
}

impl Footprints {
    pub(crate) fn new(kernel: &Kernel, plan: &Plan) -> Self {
        Self::of_block(&kernel.body, kernel, plan)
    }

    pub(crate) fn of_block(body: &Block, kernel: &Kernel, plan: &Plan) -> Self {
        let (values, mut all) = (&kernel.values, Self::default());
        let definitions = Definitions::new(body, values);
        let axis_info = AxisAnalysis::of_block(body, kernel, &plan.needs);
        body.walk(&mut |op| {
            let params = op.blocks.iter().flat_map(|block| &block.params);
            for &tile in op.results.iter().chain(params) {
                if !values.is_tile(tile) || values.buffer(tile).is_some() {
                    continue;
                }
                if op.kind.is_view() || definitions.is_rematerialised(tile) {
                    let mut sources = Live::default();
                    op.operands.iter().for_each(|&operand| all.add(&mut sources, operand));
                    all.sources.insert(tile, sources.0);
                    continue;
                }
                // NVRTC merges the elements that it can see are equal.
                let (ty, info) = (values.ty(tile), axis_info.of(tile));
                let own = bits_of(values.layout(tile).register_mask(ty.shape.bits()));
                let distinct = own.iter().filter(|&&bit| info.step(bit) != Some(0)).count();
                all.registers.insert(tile, (ty.element.bytes() << distinct).div_ceil(4));
            }
        });
        all
    }

    /// The registers of a value's own.
    pub(crate) fn of(&self, value: Value) -> u32 {
        self.registers.get(value).copied().unwrap_or(0)
    }

    /// Whether a dot's result needs registers that its accumulator did not have.
    pub(crate) fn is_fresh(&self, dot: &Op) -> bool {
        let mut live = Live::default();
        self.add(&mut live, dot.dot().accumulator);
        self.total(&live) < self.of(dot.result())
    }

    pub(crate) fn total(&self, live: &Live) -> u32 {
        live.0.iter().map(|&tile| self.of(tile)).sum()
    }

    pub(crate) fn add(&self, live: &mut Live, value: Value) {
        let own = self.registers.contains(value).then_some(&value);
        for tile in self.sources.get(value).into_iter().flatten().chain(own) {
            if !live.0.contains(tile) {
                live.0.push(*tile);
            }
        }
    }

    /// Turns what is live after `op` into what is live before it.
    pub(crate) fn step_back(&self, live: &mut Live, op: &Op) {
        op.each_use(&mut |value| self.add(live, value));
        Self::forget(live, op);
    }

    /// What is live throughout the blocks of `op`, given what is live after it.
    pub(crate) fn around(&self, after: &Live, op: &Op) -> Live {
        let mut live = after.clone();
        if op.is_loop() {
            op.body()
                .ops
                .iter()
                .for_each(|op| op.each_use(&mut |value| self.add(&mut live, value)));
        }
        Self::forget(&mut live, op);
        live
    }

    /// The most registers in use just after any operation that `counts`, in a block that `live`
    /// outlasts.
    pub(crate) fn peak(&self, block: &Block, counts: fn(&Op) -> bool, mut live: Live) -> u32 {
        block.outputs.iter().for_each(|&output| self.add(&mut live, output));
        let mut peak = 0;
        for op in block.ops.iter().rev() {
            if counts(op) {
                peak = peak.max(self.total(&live));
            }
            for inner in op.blocks.iter().filter(|inner| inner.any(&mut |op| counts(op))) {
                peak = peak.max(self.peak(inner, counts, self.around(&live, op)));
            }
            self.step_back(&mut live, op);
        }
        peak
    }

    /// Drops what `op`, or anything within it, defines.
    fn forget(live: &mut Live, op: &Op) {
        op.any(&mut |op| {
            let mut drop = |defined: &Value| {
                if let Some(at) = live.0.iter().position(|tile| tile == defined) {
                    live.0.swap_remove(at);
                }
            };
            op.results.iter().for_each(&mut drop);
            op.blocks.iter().for_each(|block| block.params.iter().for_each(&mut drop));
            false
        });
    }
}
