//! The C expression for a cursor's element number, or for an offset that follows from it.

use crate::codegen_plan::{Bit, Cursor, Steps, THREAD, Var};

/// The columns under which bits combine to their number.
const POWERS: [u32; 32] = {
    let (mut powers, mut bit) = ([0; 32], 0);
    while bit < 32 {
        powers[bit] = 1 << bit;
        bit += 1;
    }
    powers
};

impl Steps {
    /// What they add, as a C expression.
    pub(super) fn sum(&self) -> String {
        let added = self.cursor.combine(&self.added);
        match self.cursor.combine_any(&self.subtracted) {
            Some(subtracted) => format!("({added} - {subtracted})"),
            None => added,
        }
    }
}

impl Cursor {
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
    fn combine_any(&self, columns: &[u32]) -> Option<String> {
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
    let [b'(', inner @ .., b')'] = expression.as_bytes() else { return expression };
    let mut depth = 0;
    for byte in inner {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 0 => return expression,
            b')' => depth -= 1,
            _ => {}
        }
    }
    &expression[1..=inner.len()]
}
