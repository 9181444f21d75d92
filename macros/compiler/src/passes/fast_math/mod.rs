//! The rewrites that `fast_math` allows. They change rounding, and never whether a result is finite.
//!
//! Two rules see to that. A rewrite applies only where [`Sensitivities`] finds that nothing would
//! magnify its error. One that needs its operands in some range tests for that, and has a rarely
//! taken exact path. NVRTC fuses nothing by itself, so the emulator runs the same arithmetic.

mod approximations;
mod factors;
mod softmax;

use crate::analysis::Sensitivities;
use crate::ir::ElementOp::*;
use crate::ir::*;

const FLOAT: Type = Type::scalar(Element::F32);

pub(crate) fn relax(kernel: &mut Kernel) {
    let sensitivities = Sensitivities::new(kernel);
    factors::merge_factors(kernel, &sensitivities);
    super::dead_code::remove_dead_code(kernel);
    softmax::fold_scales(kernel, &sensitivities);
    super::dead_code::remove_dead_code(kernel);
    approximations::approximate(kernel, &sensitivities);
}

/// Appends element-wise operations to a block.
struct Maker<'a> {
    values: &'a mut Values,
    ops: &'a mut Vec<Op>,
    at: Location,
}

impl Maker<'_> {
    fn float(&mut self, number: f32) -> Value {
        self.values.append(self.ops, OpKind::Constant(number.to_bits().into()), &[], FLOAT, self.at)
    }

    fn map(&mut self, op: ElementOp, operands: &[Value]) -> Value {
        let element = op.result(self.values.ty(operands[op.subject_operand()]).element);
        let tile = operands.iter().find(|&&operand| self.values.is_tile(operand));
        let shape = tile.map_or(Shape::SCALAR, |&tile| self.values.ty(tile).shape);
        self.values.append(self.ops, OpKind::Map(op), operands, Type { element, shape }, self.at)
    }

    fn define(&mut self, result: Value, op: ElementOp, operands: &[Value]) {
        self.ops.push(Op::new(OpKind::Map(op), operands.to_vec(), vec![result], self.at));
    }

    /// Whether `value` is so large or so small that it or its reciprocal has lost bits.
    fn is_extreme(&mut self, value: Value) -> Value {
        let size = self.map(Abs, &[value]);
        let [least, most] = [f32::MIN_POSITIVE, f32::MIN_POSITIVE.recip()].map(|n| self.float(n));
        let sides = [self.map(Lt, &[size, least]), self.map(Gt, &[size, most])];
        self.map(Or, &sides)
    }
}
