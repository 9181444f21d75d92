//! The smaller kernels that lie within a generated one.

use std::collections::BTreeSet;
use std::ops::Range;

use super::program::{Line, Program, nesting, words};

impl Program {
    /// What shrinking lowers: the lines, then those that could be replaced.
    pub fn size(&self) -> (usize, usize) {
        (self.lines.len(), self.lines.iter().filter(|line| line.replacement.is_some()).count())
    }

    /// Valid kernels that are smaller than this one, the smallest first.
    pub fn simplifications(&self) -> Vec<Self> {
        let all = 0..self.lines.len();
        let stores: Vec<usize> = all.clone().filter(|&i| writes(&self.lines[i].text)).collect();
        let mut found = Vec::new();
        for &kept in &stores {
            found.push(self.without(|i| i != kept && stores.contains(&i)));
        }
        for (i, line) in self.lines.iter().enumerate() {
            if let Some(text) = line.replacement.clone() {
                let mut program = self.clone();
                program.lines[i] = Line { text, replacement: None };
                found.push(program.without(|_| false));
            } else if !line.text.starts_with('}') && !line.text.starts_with("let ") {
                found.push(self.without(|other| other == i));
            }
        }
        found.retain(|program| program.size() < self.size() && !program.lines.is_empty());
        found.sort_by_key(Self::size);
        found.dedup_by_key(|program| program.source(""));
        found
    }

    /// Drops some statements, those that need their variables, and variables that none needs.
    fn without(&self, is_dropped: impl Fn(usize) -> bool) -> Self {
        let (mut seen, mut lost) = (BTreeSet::new(), BTreeSet::new());
        let (mut lines, mut next) = (Vec::new(), 0);
        for (i, line) in self.lines.iter().enumerate() {
            let defined: Vec<&str> = variables(&line.text).filter(|&v| seen.insert(v)).collect();
            if i >= next && (is_dropped(i) || variables(&line.text).any(|v| lost.contains(v))) {
                next = self.statement(i).end;
            }
            if i < next { lost.extend(defined) } else { lines.push((line, defined)) }
        }
        let mut needed = BTreeSet::new();
        lines.reverse();
        lines.retain(|(line, defined)| {
            let is_pure = line.text.starts_with("let ") && !writes(&line.text);
            let is_kept = !is_pure || defined.iter().any(|name| needed.contains(name));
            needed.extend(variables(&line.text).filter(|_| is_kept));
            is_kept
        });
        Self { lines: lines.iter().rev().map(|&(line, _)| line.clone()).collect(), ..self.clone() }
    }

    /// The lines of the statement that starts at `first`.
    fn statement(&self, first: usize) -> Range<usize> {
        let mut depth = 0;
        let is_last = |line: &Line| {
            depth += nesting(&line.text);
            depth == 0
        };
        first..first + 1 + self.lines[first..].iter().position(is_last).expect("braces match")
    }
}

fn writes(text: &str) -> bool {
    text.contains(".store(") || text.contains(".atomic_")
}

fn variables(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| word.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok()))
}
