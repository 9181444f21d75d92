//! `dot` on every device. Operands are small integers, so every result is exact in any order.

mod addends;
mod choices;
mod columns;
mod epilogues;
mod loops;
mod matrix;
mod odd_sides;
mod operands;
mod pairs;
mod pipelines;
mod precision;
mod remarks;
mod schedules;
mod shapes;
mod spellings;
