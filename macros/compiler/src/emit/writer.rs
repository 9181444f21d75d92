//! Indented text, with `#line` marks that lead back to the Rust source.

use std::fmt::Write;

use super::cursor::Var;
use crate::ir::SourceLine;

/// Appends one formatted line to an emitter's text.
macro_rules! emit {
    ($emitter:expr, $($format:tt)+) => {{
        let text = format!($($format)+);
        $emitter.out.line(&text)
    }};
}
pub(super) use emit;

#[derive(Default)]
pub(super) struct Writer {
    pub(super) text: String,
    depth: usize,
    /// The source of the lines to come, until it is marked.
    unmarked: Option<SourceLine>,
    marked: SourceLine,
}

impl Writer {
    pub(super) fn line(&mut self, line: &str) {
        self.mark();
        self.depth -= usize::from(line.starts_with('}'));
        (0..self.depth).for_each(|_| self.text.push_str("  "));
        self.text.push_str(line);
        self.text.push('\n');
        self.depth += usize::from(line.ends_with('{'));
    }

    /// Says where the lines to come are from.
    pub(super) fn from(&mut self, source: Option<&SourceLine>) {
        self.unmarked = source.filter(|source| source.line > 0 && **source != self.marked).cloned();
    }

    fn mark(&mut self) {
        let Some(source) = self.unmarked.take() else { return };
        let _ = match source.file == self.marked.file {
            true => writeln!(self.text, "#line {}", source.line),
            false => writeln!(self.text, "#line {} {}", source.line, string_literal(&source.file)),
        };
        self.marked = source;
    }

    /// Runs one statement for each value of `vars`, the last of which counts fastest.
    pub(super) fn each(&mut self, vars: &[Var], statement: &str) {
        let loops: String =
            vars.iter().filter(|var| var.bits > 0).map(|&var| header(var) + " ").collect();
        self.line(&(loops + statement));
    }

    /// Opens a block that runs for each value of `var`.
    pub(super) fn open_each(&mut self, var: Var) {
        self.each(&[var], "{");
    }

    pub(super) fn close(&mut self) {
        self.line("}");
    }
}

fn header(var: Var) -> String {
    format!("TK_UNROLL for (i32 {0} = 0; {0} < {1}; {0}++)", var.name, var.count())
}

/// `text` as C source, whatever it holds.
pub(super) fn string_literal(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        let _ = match byte {
            b'\n' => write!(literal, "\\n"),
            b'"' | b'\\' | b'?' => write!(literal, "\\{}", byte as char),
            b' '..=b'~' => write!(literal, "{}", byte as char),
            _ => write!(literal, "\\{byte:03o}"),
        };
    }
    literal + "\""
}
