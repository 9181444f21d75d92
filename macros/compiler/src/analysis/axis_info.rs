//! How a tile's values change from one element to another: constancy, contiguity, divisibility.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::ir::{Block, ElementOp, Interval, Kernel, Op, OpKind, Value, ValueMap, Values};
use crate::layout::VECTOR_BYTES;
use crate::output::Need;

#[derive(Clone, Debug)]
pub(crate) struct AxisInfo {
    /// For each bit of an element's number, what setting it adds to the value, if that is always
    /// the same. Only integers have steps other than 0.
    pub(crate) steps: Vec<Option<i64>>,
    /// The trailing zeros of the elements in whose numbers no bit with a step is set.
    zeros: u32,
    /// Whether the steps hold for the integers themselves, and not only modulo the type's size.
    pub(crate) is_exact: bool,
}

impl AxisInfo {
    fn unknown(bits: u32) -> Self {
        Self { steps: vec![None; bits as usize], zeros: 0, is_exact: true }
    }

    fn scalar(zeros: u32) -> Self {
        Self { steps: Vec::new(), zeros, is_exact: true }
    }

    /// A scalar is the same in every element.
    pub(crate) fn step(&self, bit: u32) -> Option<i64> {
        if self.steps.is_empty() { Some(0) } else { self.steps[bit as usize] }
    }

    /// The trailing zeros of the elements in whose numbers no bit of `cleared` is set.
    pub(crate) fn zeros_at(&self, cleared: u32) -> u32 {
        let mut zeros = self.zeros;
        for (bit, step) in self.steps.iter().enumerate() {
            if let (Some(step), 0) = (step, cleared >> bit & 1) {
                zeros = zeros.min(step.trailing_zeros());
            }
        }
        zeros
    }

    /// The bits whose steps are 1, 2, 4 and so on.
    pub(crate) fn run(&self) -> Vec<u32> {
        let with_step = |power: usize| self.steps.iter().position(|&step| step == Some(1 << power));
        (0..self.steps.len()).map_while(with_step).map(|bit| bit as u32).collect()
    }

    /// The [`run`](Self::run), if no other bit changes the value.
    pub(crate) fn only_run(&self) -> Option<Vec<u32>> {
        Some(self.run())
            .filter(|run| self.steps.iter().filter(|&&step| step != Some(0)).count() == run.len())
    }

    fn with_steps(
        bits: u32,
        step: impl Fn(u32) -> Option<i64>,
        zeros: impl Fn(u32) -> u32,
    ) -> Self {
        let (mut steps, mut known) = (Vec::with_capacity(bits as usize), 0);
        for bit in 0..bits {
            let step = step(bit);
            known |= (step.is_some() as u32) << bit;
            steps.push(step);
        }
        Self { steps, zeros: zeros(known).min(64), is_exact: true }
    }

    /// Whether the steps below `1 << power` never carry into it.
    pub(crate) fn splits_at(&self, power: u32) -> bool {
        let low = self.steps.iter().flatten().filter(|step| step.trailing_zeros() < power);
        let sum = low.map(|&step| i128::from(step as u64)).sum::<i128>();
        self.zeros >= power && sum < 1 << power
    }

    /// What is left once something has changed the bits from `power` up, by those bits alone. The
    /// runs below some boundary survive; unless they are `kept`, each becomes one number.
    fn below(&self, power: u32, kept: bool) -> Self {
        let power = (1..=power).rfind(|&power| self.splits_at(power)).unwrap_or(0);
        let low =
            |step: i64| (step.trailing_zeros() < power).then_some(if kept { step } else { 0 });
        let steps = self.steps.iter().map(|&step| step.filter(|&step| step == 0).or(low(step?)));
        Self { steps: steps.collect(), zeros: if kept { power } else { 0 }, is_exact: true }
    }
}

/// The [`AxisInfo`] of each value. It is found on demand, as most passes ask only of addresses.
pub(crate) struct AxisAnalysis<'a> {
    kernel: &'a Kernel,
    needs: &'a [Need],
    /// For each counter and each result of a pointwise operation, that operation.
    known: ValueMap<(&'a Op, OnceCell<AxisInfo>)>,
}

impl<'a> AxisAnalysis<'a> {
    /// What holds when the arguments meet `needs`.
    pub(crate) fn new(kernel: &'a Kernel, needs: &'a [Need]) -> Self {
        Self::of_block(&kernel.body, kernel, needs)
    }

    pub(crate) fn of_block(body: &'a Block, kernel: &'a Kernel, needs: &'a [Need]) -> Self {
        let mut known = ValueMap::for_all(&kernel.values);
        body.walk(&mut |op| {
            if let OpKind::For(_) = op.kind {
                known.insert(op.counter(), (op, OnceCell::new()));
            } else if op.kind.is_pointwise() {
                known.insert(op.result(), (op, OnceCell::new()));
            }
        });
        Self { kernel, needs, known }
    }

    pub(crate) fn of(&self, value: Value) -> Cow<'_, AxisInfo> {
        match self.known.get(value) {
            Some((op, info)) => Cow::Borrowed(info.get_or_init(|| self.solve(op))),
            None => Cow::Owned(AxisInfo::unknown(self.kernel.values.ty(value).shape.bits())),
        }
    }

    /// Operands go first, and by a loop: a chain of them may be too long for the stack.
    fn solve(&self, op: &Op) -> AxisInfo {
        let mut pending = Vec::new();
        loop {
            let top = pending.last().map_or(op, |&&(op, _)| op);
            let unsolved =
                |&operand: &Value| self.known.get(operand).filter(|x| x.1.get().is_none());
            match top.own_operands().iter().find_map(unsolved) {
                Some(operand) => pending.push(operand),
                None => match pending.pop() {
                    Some((_, info)) => _ = info.set(self.infer(top)),
                    None => return self.infer(op),
                },
            }
        }
    }

    /// The trailing zeros of every element.
    pub(crate) fn zeros(&self, value: Value) -> u32 {
        self.of(value).zeros_at(0)
    }

    /// Whether each element of a tile of that many `bits` is its own number.
    pub(crate) fn is_element_number(&self, tile: Value, bits: u32) -> bool {
        let info = self.of(tile);
        info.zeros >= 64 && info.run().into_iter().eq(0..bits)
    }

    /// Whether it is a stride that the needs make 1.
    pub(crate) fn is_unit_stride(&self, value: Value) -> bool {
        let Some((op, _)) = self.known.get(value) else { return false };
        let OpKind::Stride { argument, axis } = op.kind else { return false };
        self.needs.iter().any(|need| (need.argument, need.unit_axis) == (argument, axis))
    }

    /// The value of a scalar that is a constant, or a stride that is taken to be 1.
    fn constant(&self, value: Value) -> Option<i64> {
        let known = self.kernel.values[value].interval.only();
        known.map(|number| number as i64).or_else(|| self.is_unit_stride(value).then_some(1))
    }

    fn infer(&self, op: &Op) -> AxisInfo {
        if let OpKind::For(_) = op.kind {
            return AxisInfo::scalar(self.zeros(op.range().start).min(self.zeros(op.range().step)));
        }
        let values = &self.kernel.values;
        let ty = values.ty(op.result());
        let bits = ty.shape.bits();
        match op.kind {
            OpKind::Constant(number) => AxisInfo::scalar(number.trailing_zeros()),
            OpKind::Stride { argument, axis } => {
                let need = self.needs.iter().find(|need| need.argument == argument);
                let per_vector = VECTOR_BYTES / self.kernel.arguments[argument].element.bytes();
                let is_aligned = need.is_some_and(|need| need.aligned && need.unit_axis != axis);
                AxisInfo::scalar(if is_aligned { per_vector.ilog2() } else { 0 })
            }
            OpKind::Dim { argument, axis } => {
                let need = self
                    .needs
                    .iter()
                    .find(|need| (need.argument, need.unit_axis) == (argument, axis));
                AxisInfo::scalar(need.map_or(0, |need| need.multiple.trailing_zeros()))
            }
            OpKind::Between => self.of(op.source()).into_owned(),
            OpKind::Map(ElementOp::Select) if ty.element.is_int() && bits == 0 => {
                AxisInfo::scalar(self.zeros(op.operands[1]).min(self.zeros(op.operands[2])))
            }
            OpKind::Map(ElementOp::Select) if ty.element.is_int() => {
                let (test, [a, b]) =
                    (self.of(op.operands[0]), [1, 2].map(|at| self.of(op.operands[at])));
                let cut = self.cut(op.operands[0]);
                let is_decided = |bit| cut.as_ref().unwrap_or(&test).step(bit) == Some(0);
                let step =
                    |bit| a.step(bit).filter(|&step| is_decided(bit) && b.step(bit) == Some(step));
                let zeros = |known| a.zeros_at(known).min(b.zeros_at(known));
                AxisInfo {
                    is_exact: a.is_exact && b.is_exact,
                    ..AxisInfo::with_steps(bits, step, zeros)
                }
            }
            OpKind::Arange => AxisInfo::with_steps(bits, |bit| Some(1 << bit), |_| 64),
            _ if op.kind.is_view() => {
                let source = self.of(op.source());
                let map = op.kind.view_map(values.ty(op.source()).shape, ty.shape);
                let mut steps = vec![Some(0); bits as usize];
                for (&bit, &step) in map.0.iter().zip(&source.steps) {
                    steps[bit as usize] = step;
                }
                AxisInfo { steps, ..*source }
            }
            _ => {
                let is_integer = |&value: &Value| values.ty(value).element.is_int();
                let is_arithmetic = ty.element.is_int() && op.operands.iter().all(is_integer);
                let arithmetic = is_arithmetic.then(|| self.arithmetic(op, values)).flatten();
                let info = arithmetic.unwrap_or_else(|| self.opaque(op, bits, 0));
                AxisInfo { is_exact: info.is_exact || bits == 0, ..info }
            }
        }
    }

    /// The runs over which `tile < scalar` or `tile >= scalar` cannot change, if `test` is one of those.
    fn cut(&self, test: Value) -> Option<AxisInfo> {
        let (op, _) = self.known.get(test)?;
        let (OpKind::Map(ElementOp::Lt | ElementOp::Ge), &[tile, limit]) =
            (&op.kind, &op.operands[..])
        else {
            return None;
        };
        let ty = self.kernel.values.ty(limit);
        (ty.shape.is_scalar() && ty.element.is_int())
            .then(|| self.of(tile).below(self.zeros(limit).min(8 * ty.element.bytes() - 1), false))
    }

    /// Any element-wise operation is constant where all its operands are.
    fn opaque(&self, op: &Op, bits: u32, zeros: u32) -> AxisInfo {
        let mut info = AxisInfo::scalar(zeros.min(64));
        if bits > 0 {
            info.steps = vec![Some(0); bits as usize];
            for &operand in &op.operands {
                for (step, own) in info.steps.iter_mut().zip(&self.of(operand).steps) {
                    if !matches!(own, Some(0)) {
                        *step = None;
                    }
                }
            }
        }
        info
    }

    fn arithmetic(&self, op: &Op, values: &Values) -> Option<AxisInfo> {
        use ElementOp::*;
        let (first, last) = (*op.operands.first()?, *op.operands.last()?);
        let (a, b) = (self.of(first), self.of(last));
        let result = &values[op.result()];
        let bits = result.ty.shape.bits();
        let never_wraps = result.interval != Interval::of(result.ty.element);
        let is_exact = a.is_exact && b.is_exact && never_wraps;
        let scaled = |factor: i64| {
            let (step, zeros) = (|bit| a.step(bit)?.checked_mul(factor), factor.trailing_zeros());
            AxisInfo {
                is_exact,
                ..AxisInfo::with_steps(bits, step, |known| a.zeros_at(known) + zeros)
            }
        };
        let shift = self.constant(last).map(|by| by as u32 % (8 * result.ty.element.bytes()));
        let OpKind::Map(map) = op.kind else {
            let narrows = result.ty.element.bytes() <= values.ty(first).element.bytes();
            return Some(match a.is_exact || narrows {
                true => AxisInfo { is_exact, ..a.into_owned() },
                false => a.below(8 * values.ty(first).element.bytes() - 1, true),
            });
        };
        // The low bits of a tile that a scalar leaves alone.
        let is_by_scalar = bits > 0 && !values.is_tile(last);
        let spared = |count: u32| count.min(8 * result.ty.element.bytes() - 1);
        let is_natural = values[first].interval.min >= 0 && values[last].interval.min >= 0;
        Some(match map {
            Add | Sub => {
                let sign = if map == Add { 1 } else { -1 };
                let step = |bit| a.step(bit)?.checked_add(b.step(bit)?.checked_mul(sign)?);
                AxisInfo {
                    is_exact,
                    ..AxisInfo::with_steps(bits, step, |known| {
                        a.zeros_at(known).min(b.zeros_at(known))
                    })
                }
            }
            Mul => match self.constant(last) {
                Some(factor) => scaled(factor),
                None => self.opaque(op, bits, a.zeros_at(0) + b.zeros_at(0)),
            },
            Neg => scaled(-1),
            Shl => scaled(1i64.checked_shl(shift.filter(|&by| by < 63)?)?),
            Shr if a.is_exact && a.splits_at(shift?) => {
                let by = shift?;
                let step = |bit| {
                    a.step(bit).map(|step| if step.trailing_zeros() < by { 0 } else { step >> by })
                };
                AxisInfo::with_steps(bits, step, |_| a.zeros - by)
            }
            And => match self.constant(last).map(|mask| (mask as u64).wrapping_add(1)) {
                Some(size) if size.is_power_of_two() && a.splits_at(size.ilog2()) => {
                    let step = |bit| a.step(bit).map(|step| step & (size - 1) as i64);
                    AxisInfo::with_steps(bits, step, |_| 64)
                }
                Some(size) if is_by_scalar && size.is_multiple_of(2) => {
                    a.below(spared(size.trailing_zeros()), true)
                }
                _ => self.opaque(op, bits, a.zeros_at(0).max(b.zeros_at(0))),
            },
            Or | Xor if is_by_scalar && !a.run().is_empty() => a.below(spared(b.zeros), true),
            Div | Rem if is_by_scalar && is_natural && !a.run().is_empty() => {
                a.below(spared(b.zeros), map == Rem)
            }
            NextMultipleOf => self.opaque(op, bits, b.zeros_at(0)),
            Min | Max | Clamp | Or | Xor | SaturatingSub
                if map != SaturatingSub || !result.ty.element.is_signed() =>
            {
                self.opaque(op, bits, op.operands.iter().map(|&operand| self.zeros(operand)).min()?)
            }
            _ => return None,
        })
    }
}
