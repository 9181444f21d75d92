//! Orders a run of operations from its dependences alone, so that how it was written is forgotten.
//!
//! Dots come first: each starts as soon as its operands exist. Everything else has a *phase*, which
//! is the latest dot whose result it needs, and runs under the dots that follow that one. What
//! needs no dot and would hold many registers, or wait for the producer, is put off until it is
//! used.

use std::cmp::Reverse;

use super::dependences::dependences;
use crate::analysis::Footprints;
use crate::ir::*;

/// A tile of no more registers is made early, where a dot hides its latency.
const FEW_REGISTERS: u32 = 8;

/// A loop's body, in which the *heads* run one iteration early.
pub(super) struct Staged {
    /// The heads, and what they need.
    pub(super) early: Vec<usize>,
    /// The maths, in order. From `late` on it needs the last iteration's tails to have landed.
    pub(super) maths: Vec<usize>,
    pub(super) late: usize,
    /// The *tails*, whose results only the next iteration reads, with what else they need.
    pub(super) closing: Vec<usize>,
}

pub(super) struct Orderer<'a> {
    ops: &'a [Op],
    dependences: Vec<Vec<usize>>,
    /// The dots, in the order in which they start.
    dots: Vec<usize>,
    /// 0 for what needs no dot, and else one more than the latest one's place in `dots`.
    phases: Vec<usize>,
    /// What can be put off if it needs no dot.
    can_wait: Vec<bool>,
    is_placed: Vec<bool>,
    order: Vec<usize>,
}

impl<'a> Orderer<'a> {
    pub(super) fn new(ops: &'a [Op], kernel: &Kernel, footprints: &Footprints) -> Self {
        let can_wait = |op: &Op| {
            let registers: u32 = op.results.iter().map(|&result| footprints.of(result)).sum();
            let is_urgent = op.any(&mut |op| op.is_observable())
                || op.may_have(Effects::READS_GLOBAL)
                || (1..=FEW_REGISTERS).contains(&registers);
            matches!(op.kind, OpKind::ConsumerWait(_)) || !is_urgent
        };
        let mut orderer = Self {
            ops,
            dependences: dependences(ops, kernel),
            dots: Vec::new(),
            phases: vec![0; ops.len()],
            can_wait: ops.iter().map(can_wait).collect(),
            is_placed: vec![false; ops.len()],
            order: Vec::new(),
        };
        orderer.order_dots();
        orderer
    }

    /// Of those whose operands can exist first, takes the one with the most work behind it.
    fn order_dots(&mut self) {
        let count = self.ops.len();
        let (mut users, mut heights) = (vec![Vec::new(); count], vec![0; count]);
        for node in (0..count).rev() {
            for &earlier in &self.dependences[node] {
                let work = usize::from(!self.ops[node].kind.is_view());
                heights[earlier] = heights[earlier].max(heights[node] + work);
                users[earlier].push(node);
            }
        }
        let mut missing: Vec<usize> = self.dependences.iter().map(Vec::len).collect();
        let mut free: Vec<usize> = (0..count).filter(|&node| missing[node] == 0).collect();
        let mut ready = Vec::new();
        loop {
            let (node, phase) = match free.pop() {
                Some(dot) if self.ops[dot].is_wgmma() => {
                    ready.push(dot);
                    continue;
                }
                Some(node) => (node, self.phases[node]),
                None => {
                    ready.sort_by_key(|&dot| {
                        Reverse((self.phases[dot], Reverse(heights[dot]), dot))
                    });
                    let Some(dot) = ready.pop() else { return };
                    self.dots.push(dot);
                    (dot, self.dots.len())
                }
            };
            for &user in &users[node] {
                self.phases[user] = self.phases[user].max(phase);
                missing[user] -= 1;
                free.extend((missing[user] == 0).then_some(user));
            }
        }
    }

    /// The order in which every dot starts as early as it can.
    pub(super) fn eager(mut self) -> Vec<usize> {
        for dot in self.dots.clone() {
            let (phase, needed) = (self.phases[dot], self.ancestors(&[dot]));
            self.place_by_phase(|this, node| this.phases[node] < phase || needed[node]);
            self.place(dot);
        }
        self.place_by_phase(|_, _| true);
        (0..self.ops.len()).for_each(|node| self.place(node));
        self.order
    }

    /// Splits a loop's body into stages, if it is `heads; maths; tails`.
    pub(super) fn staged(mut self, body: &Block, values: &Values) -> Option<Staged> {
        let (heads, tails): (Vec<usize>, Vec<usize>) =
            self.dots.iter().partition(|&&dot| self.is_free(dot, body, values));
        let mut is_closing = vec![false; self.ops.len()];
        for (node, op) in self.ops.iter().enumerate() {
            let follows_tail = self.dependences[node].iter().any(|&earlier| is_closing[earlier]);
            let mut closing = self.dependences[node].iter().filter(|&&earlier| is_closing[earlier]);
            let is_link = tails.contains(&node)
                && closing.all(|&tail| is_next_piece(op, &self.ops[tail], values));
            if follows_tail && !op.kind.is_view() && !is_link {
                return None;
            }
            is_closing[node] = follows_tail || tails.contains(&node);
        }
        if heads.is_empty() || tails.is_empty() {
            return None;
        }

        heads.iter().for_each(|&head| self.place(head));
        let early = std::mem::take(&mut self.order);
        // The later stage makes its own scalars and views.
        for &node in &early {
            self.is_placed[node] = self.ops[node].is_observable() || self.ops[node].is_wgmma();
        }
        let late = self.dots.len() + 1;
        self.put_after_tails(body, &is_closing, late, values);
        let for_tails = self.ancestors(&tails);
        self.place_by_phase(|this, node| this.phases[node] < late && !is_closing[node]);
        let first_late = self.order.len();
        self.place_by_phase(|_, node| !is_closing[node]);
        for (node, op) in self.ops.iter().enumerate() {
            let is_output = op.results.iter().any(|result| body.outputs.contains(result));
            let is_loose = op.is_observable() && !for_tails[node];
            if (is_output || is_loose) && !is_closing[node] {
                self.place(node);
            }
        }
        let maths = std::mem::take(&mut self.order);
        let views = (0..self.ops.len()).filter(|&node| is_closing[node]);
        tails.iter().copied().chain(views).for_each(|node| self.place(node));
        Some(Staged { early, maths, late: first_late, closing: self.order })
    }

    /// Whether a dot needs nothing of its iteration but the counter, the producer's tiles, and a
    /// dot of this kind that it alone adds to.
    fn is_free(&self, dot: usize, body: &Block, values: &Values) -> bool {
        let needed = self.ancestors(&[dot]);
        let is_link = |link: &Op| {
            let mut uses = body.outputs.iter().filter(|&&output| output == link.result()).count();
            self.ops.iter().for_each(|op| {
                op.each_use(&mut |value| uses += usize::from(value == link.result()))
            });
            uses == 1
                && self.dots.iter().any(|&next| self.ops[next].dot().accumulator == link.result())
        };
        self.ops.iter().enumerate().filter(|&(node, _)| needed[node] || node == dot).all(
            |(node, op)| {
                let is_light =
                    |&value: &Value| !values.is_tile(value) || values.buffer(value).is_some();
                let is_allowed = op.is_pure() && op.kind != OpKind::LoadShared
                    || matches!(
                        op.kind,
                        OpKind::ConsumerWait(_) | OpKind::SharedTile(_) | OpKind::Assert(_)
                    );
                op.operands.iter().all(|operand| !body.params[1..].contains(operand))
                    && (node == dot
                        || op.is_wgmma() && is_link(op)
                        || is_allowed && op.operands.iter().chain(&op.results).all(is_light))
            },
        )
    }

    /// Gives the phase `late` to what reads a result of the last iteration's tails, or overwrites
    /// an operand that they may still be reading.
    fn put_after_tails(&mut self, body: &Block, is_closing: &[bool], late: usize, values: &Values) {
        let (mut carried, mut operands, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
        for (_, op) in self.ops.iter().enumerate().filter(|&(node, _)| is_closing[node]) {
            let pairs = body.outputs.iter().zip(&body.params[1..]);
            carried.extend(pairs.filter(|pair| *pair.0 == op.result()).map(|pair| *pair.1));
            if op.is_wgmma() {
                operands.extend(Some(op.dot().a).filter(|&a| values.buffer(a).is_none()));
                buffers.extend(op.read_buffers(values));
            }
        }
        for (node, op) in self.ops.iter().enumerate() {
            let mut is_late = op.results.iter().any(|result| operands.contains(result))
                || op.written_buffer().is_some_and(|id| buffers.contains(&id))
                || self.dependences[node].iter().any(|&earlier| self.phases[earlier] == late);
            op.each_use(&mut |value| is_late |= carried.contains(&value));
            if is_late {
                self.phases[node] = late;
            }
        }
    }

    /// What `nodes` need, directly or not.
    fn ancestors(&self, nodes: &[usize]) -> Vec<bool> {
        let (mut found, mut pending) = (vec![false; self.ops.len()], nodes.to_vec());
        while let Some(node) = pending.pop() {
            for &earlier in &self.dependences[node] {
                if !self.is_placed[earlier] && !std::mem::replace(&mut found[earlier], true) {
                    pending.push(earlier);
                }
            }
        }
        found
    }

    /// Places the chosen operations, but for dots and what can wait until it is used.
    fn place_by_phase(&mut self, is_chosen: impl Fn(&Self, usize) -> bool) {
        let is_due = |&node: &usize| {
            !self.is_placed[node]
                && !self.ops[node].is_wgmma()
                && (self.phases[node] > 0 || !self.can_wait[node])
                && is_chosen(self, node)
        };
        let mut nodes: Vec<usize> = (0..self.ops.len()).filter(is_due).collect();
        nodes.sort_by_key(|&node| self.phases[node]);
        nodes.into_iter().for_each(|node| self.place(node));
    }

    /// Places an operation after whatever it still needs.
    fn place(&mut self, node: usize) {
        let mut stack = vec![node];
        while let Some(&top) = stack.last() {
            match self.dependences[top].iter().find(|&&earlier| !self.is_placed[earlier]) {
                Some(&earlier) if !self.is_placed[top] => stack.push(earlier),
                _ => {
                    stack.pop();
                    if !std::mem::replace(&mut self.is_placed[top], true) {
                        self.order.push(top);
                    }
                }
            }
        }
    }
}

/// Whether `dot` is the piece of one dot that follows `earlier` along K. Each is shorter than the last.
fn is_next_piece(dot: &Op, earlier: &Op, values: &Values) -> bool {
    (earlier.is_wgmma() && earlier.at == dot.at)
        && (dot.dot().accumulator == earlier.result() && dot.dot().a != earlier.result())
        && dot.dot_shape(values).k < earlier.dot_shape(values).k
}
