//! Moves tiles between layouts, by shuffles or through shared memory.

use super::Emitter;
use super::number::bare;
use super::registers::Form;
use super::shared::displaced;
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, Var, exchange, source_layout};
use crate::ir::*;
use crate::layout::{Exchange, LANE_BITS, Swizzle};

impl Emitter<'_> {
    /// Element `e` of the result is the operand's `e ^ flip`.
    pub(super) fn convert(&mut self, op: &Op, flip: u32) {
        match exchange(op, &self.select.definitions, self.select.thread.bits) {
            Some(Exchange::WithinWarps { shuffles, choices }) => {
                self.within_warps(op, flip, shuffles, &choices)
            }
            Some(Exchange::ThroughShared { swizzle, vector, rounds }) => {
                self.through_shared(op, flip, &swizzle, &vector, &rounds)
            }
            None => self.define(op.result(), |emitter, cursor| {
                emitter.element(op.source(), &cursor.flip(flip))
            }),
        }
    }

    fn within_warps(&mut self, op: &Op, flip: u32, shuffles: bool, choices: &[u32]) {
        let from = source_layout(op, &self.select.definitions);
        self.define(op.result(), |emitter, cursor| {
            let wanted = cursor.flip(flip);
            let lane = Cursor(
                (0..LANE_BITS)
                    .map(|lane| {
                        from.element_bit(lane).map_or(Bit::ZERO, |bit| wanted.0[bit as usize])
                    })
                    .collect(),
            );
            let fetch = |choice: u32| {
                let mut register = wanted.clone();
                choices.iter().zip(0..).for_each(|(&bit, i)| {
                    register.0[bit as usize] =
                        if choice >> i & 1 == 0 { Bit::ZERO } else { Bit::ONE }
                });
                // What is not a register's index belongs to the thread that holds it.
                let own = Cursor::first(from, register.0.len() as u32, emitter.select.thread);
                let held = Cursor(
                    own.0
                        .iter()
                        .zip(register.0)
                        .map(|(&own, bit)| if own == Bit::ZERO { bit } else { own })
                        .collect(),
                );
                let value = emitter.element(op.source(), &held);
                if shuffles {
                    format!("tk::shuffle({}, {})", bare(&value), bare(&lane.number()))
                } else {
                    value
                }
            };
            // Every lane makes every shuffle, so the choice must not be a branch.
            let which = wanted.pick(choices).number();
            (1..1 << choices.len()).fold(fetch(0), |others, choice| {
                format!(
                    "tk::select({which} == {choice}, {}, {})",
                    bare(&fetch(choice)),
                    bare(&others)
                )
            })
        });
    }

    fn through_shared(
        &mut self,
        op: &Op,
        flip: u32,
        swizzle: &Swizzle,
        vector: &[u32],
        rounds: &[u32],
    ) {
        let (source, result, from) =
            (op.source(), op.result(), source_layout(op, &self.select.definitions));
        let Type { element, shape } = self.ty(result);
        let (writing, reading) =
            (self.select.sweep(from, shape, vector), self.select.sweep(op.layout(), shape, vector));
        let round = Var::new("round", rounds.len());
        // Rounds may set a word's elements in any order.
        let form = if shape.is_scalar() {
            Form::Scalar
        } else if element.bytes() << vector.len() >= 4 {
            Form::Packed
        } else {
            Form::Array
        };
        let target = self.declare_as(result, &reading.order, form);
        let when = |cursor: &Cursor, owner: Option<String>| {
            let in_round = (round.bits > 0)
                .then(|| format!("{} == {}", cursor.pick(rounds).number(), round.name));
            let terms: Vec<String> = owner.into_iter().chain(in_round).collect();
            if terms.is_empty() { String::new() } else { format!("if ({}) ", terms.join(" && ")) }
        };
        let offset =
            |cursor: &Cursor| displaced(&cursor.combine(&swizzle.columns), op.scratch.start);

        self.out.open_each(round);
        if round.bits > 0 {
            emit!(self, "if ({} > 0) {}", round.name, self.barrier());
        }
        let (head, value) = (writing.head(), self.vector(source, &writing.cursor, writing.j));
        self.out.each(
            &[writing.i],
            &format!(
                "{}tk::write_shared({}, {value});",
                when(&head, self.is_owner(from)),
                offset(&head)
            ),
        );
        emit!(self, "{}", self.barrier());
        let (head, wanted) = (reading.head(), reading.head().flip(flip));
        let value = format!(
            "tk::read_shared<{}, {}>({})",
            element.name(),
            reading.j.count(),
            offset(&wanted)
        );
        let statement = match form {
            Form::Packed => format!("{}.set({}, {value});", target.name, target.index(&head)),
            _ => format!(
                "{} = {value}[{}];",
                target.at(&reading.cursor),
                Cursor(reading.j.all()).number()
            ),
        };
        let vars = [reading.i, reading.j];
        self.out.each(
            &vars[..if form == Form::Packed { 1 } else { 2 }],
            &(when(&wanted, None) + &statement),
        );
        self.out.close();
    }
}
