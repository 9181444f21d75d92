//! Names one element of a tile in terms of the generated code's loop counters and thread number.

use crate::layout::{Layout, mask_of};

/// A variable of the generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Var {
    pub(super) name: &'static str,
    /// Every value that it takes fits in these.
    pub(super) bits: u32,
}

pub(super) const THREAD: &str = "tid";
/// Counts the elements of one vector.
pub(super) const WITHIN: &str = "j";

/// Counts the parts of a tile that is made in strips.
pub(super) const STRIP: Var = Var { name: "strip", bits: Layout::MAX_STRIP_BITS };

/// The columns under which bits combine to their number.
const POWERS: [u32; 32] = {
    let (mut powers, mut bit) = ([0; 32], 0);
    while bit < 32 {
        powers[bit] = 1 << bit;
        bit += 1;
    }
    powers
};

impl Var {
    pub(super) fn new(name: &'static str, bits: usize) -> Self {
        Self { name, bits: bits as u32 }
    }

    pub(super) fn count(self) -> u32 {
        1 << self.bits
    }

    pub(super) fn bit(self, bit: u32) -> Bit {
        Bit { source: Some((self, bit)), is_inverted: false }
    }

    pub(super) fn all(self) -> Vec<Bit> {
        (0..self.bits).map(|bit| self.bit(bit)).collect()
    }
}

/// One bit of a variable, or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bit {
    pub(super) source: Option<(Var, u32)>,
    pub(super) is_inverted: bool,
}

impl Bit {
    pub(super) const ZERO: Self = Self { source: None, is_inverted: false };
    pub(super) const ONE: Self = Self { source: None, is_inverted: true };

    pub(super) fn is_of(self, name: &str) -> bool {
        self.source.is_some_and(|(var, _)| var.name == name)
    }
}

/// Where each bit of an element's number comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cursor(pub(super) Vec<Bit>);

impl Cursor {
    /// This thread's first element.
    pub(super) fn first(layout: Layout, bits: u32, thread: Var) -> Self {
        let source = |from: u32| match from.checked_sub(thread.bits) {
            Some(from) => STRIP.bit(from),
            None => thread.bit(from),
        };
        Self((0..bits).map(|bit| layout.thread_bit(bit).map_or(Bit::ZERO, source)).collect())
    }

    /// Lets a new variable count through `bits`.
    pub(super) fn count(&mut self, name: &'static str, bits: &[u32]) -> Var {
        let var = Var::new(name, bits.len());
        bits.iter().zip(0..).for_each(|(&bit, from)| self.0[bit as usize] = var.bit(from));
        var
    }

    /// With `value` in place of the variable `name`.
    pub(super) fn fix(&self, name: &str, value: u32) -> Self {
        self.map(|bit| match bit.source {
            Some((var, from)) if var.name == name => {
                Bit { source: None, is_inverted: bit.is_inverted ^ (value >> from & 1 != 0) }
            }
            _ => bit,
        })
    }

    pub(super) fn map(&self, change: impl FnMut(Bit) -> Bit) -> Self {
        Self(self.0.iter().copied().map(change).collect())
    }

    /// The element whose number differs in the bits of `mask`.
    pub(super) fn flip(&self, mask: u32) -> Self {
        Self(
            self.0
                .iter()
                .zip(0..)
                .map(|(&bit, at)| Bit {
                    is_inverted: bit.is_inverted ^ (mask >> at & 1 != 0),
                    ..bit
                })
                .collect(),
        )
    }

    pub(super) fn pick(&self, bits: &[u32]) -> Self {
        Self(bits.iter().map(|&bit| self.0[bit as usize]).collect())
    }

    /// The element bit that each bit of `var` sets, if each sets one and none is inverted.
    pub(super) fn bits_of(&self, var: Var) -> Option<Vec<u32>> {
        var.all()
            .into_iter()
            .map(|wanted| self.0.iter().position(|&bit| bit == wanted).map(|at| at as u32))
            .collect()
    }

    /// The element bits that come from the variable `name`.
    pub(super) fn mask_of(&self, name: &str) -> u32 {
        mask_of((0..).zip(&self.0).filter(|(_, bit)| bit.is_of(name)).map(|(at, _)| at))
    }

    pub(super) fn is_zero(&self) -> bool {
        self.0.iter().all(|&bit| bit == Bit::ZERO)
    }

    /// The element's number, as a C expression.
    pub(super) fn number(&self) -> String {
        self.combine(&POWERS)
    }

    /// The XOR of the `columns` whose bits are set, as a C expression. What the thread's number
    /// does not touch is added instead, so that it ends up in an instruction's immediate.
    pub(super) fn combine(&self, columns: &[u32]) -> String {
        self.combine_any(columns).unwrap_or("0".to_owned())
    }

    /// As [`combine`](Self::combine), but `None` if there is no term.
    pub(super) fn combine_any(&self, columns: &[u32]) -> Option<String> {
        let (mut seen, mut shared, mut of_thread) = (0, 0, 0);
        for (bit, &column) in self.0.iter().zip(columns) {
            if !matches!(bit, Bit { source: None, is_inverted: false }) {
                (seen, shared) = (seen | column, shared | seen & column);
                of_thread |= if bit.is_of(THREAD) { column } else { 0 };
            }
        }
        if seen == 0 {
            return None;
        } else if shared == 0 {
            return joined(self.terms(columns, !0), " + ");
        }
        let join = |mask: u32| {
            joined(self.terms(columns, mask), if shared & mask == 0 { " + " } else { " ^ " })
        };
        joined(join(of_thread).into_iter().chain(join(!of_thread)).collect(), " + ")
    }

    /// One term for each variable and distance that its bits move, within `mask`.
    fn terms(&self, columns: &[u32], mask: u32) -> Vec<String> {
        let (mut groups, mut constant) = (Vec::<((Var, bool, i32), u32)>::new(), 0);
        for (bit, column) in self.0.iter().zip(columns) {
            let mut column = column & mask;
            constant ^= if bit.source.is_none() && bit.is_inverted { column } else { 0 };
            while let (Some((var, from)), 1..) = (bit.source, column) {
                let key = (var, bit.is_inverted, column.trailing_zeros() as i32 - from as i32);
                match groups.iter_mut().find(|group| group.0 == key) {
                    Some(group) => group.1 |= 1 << from,
                    None => groups.push((key, 1 << from)),
                }
                column &= column - 1;
            }
        }
        let term = |((var, is_inverted, shift), taken): ((Var, bool, i32), u32)| {
            let masked = match is_inverted {
                true => format!("(~{} & {taken})", var.name),
                false if taken == var.count() - 1 => var.name.to_owned(),
                false => format!("({} & {taken})", var.name),
            };
            match shift {
                0 => masked,
                1.. => format!("{masked} * {}", 1 << shift),
                _ => format!("({masked} >> {})", -shift),
            }
        };
        groups.into_iter().map(term).chain((constant != 0).then(|| constant.to_string())).collect()
    }
}

/// The terms between operators, in parentheses unless that is one word.
fn joined(mut terms: Vec<String>, operator: &str) -> Option<String> {
    match &terms[..] {
        [] => None,
        [only] if !only.contains('*') || only.ends_with(')') => terms.pop(),
        _ => Some(format!("({})", terms.join(operator))),
    }
}

/// `expression` without parentheses round the whole of it.
pub(super) fn bare(expression: &str) -> &str {
    let Some(inner) = expression.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        return expression;
    };
    let mut depth = 0;
    for byte in inner.bytes() {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 0 => return expression,
            b')' => depth -= 1,
            _ => {}
        }
    }
    inner
}
