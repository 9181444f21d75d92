//! Indented text, with `#line` marks that lead back to the Rust source.

use std::fmt::Write;

use crate::codegen_plan::Var;
use crate::ir::Location;
use crate::source::line_directive;

/// Appends one formatted line to an emitter's text.
macro_rules! emit {
    ($emitter:expr, $($format:tt)+) => {{
        let text = format!($($format)+);
        $emitter.out.line(&text)
    }};
}
pub(super) use emit;

const INDENT: &str = "  ";

#[derive(Default)]
pub(super) struct Writer {
    pub(super) text: String,
    indent: String,
    /// The source of the lines to come, until it is marked.
    unmarked: Option<Location>,
}

impl Writer {
    pub(super) fn line(&mut self, line: &str) {
        if let Some(at) = self.unmarked.take() {
            self.text.push_str(&line_directive(at));
        }
        if let [b'}', ..] = line.as_bytes() {
            self.indent.truncate(self.indent.len() - INDENT.len());
        }
        self.text.push_str(&self.indent);
        self.text.push_str(line);
        self.text.push('\n');
        if let [.., b'{'] = line.as_bytes() {
            self.indent.push_str(INDENT);
        }
    }

    /// Says where the lines to come are from.
    pub(super) fn from(&mut self, at: Location) {
        self.unmarked = Some(at);
    }

    /// Runs one statement for each value of `vars`, the last of which counts fastest.
    pub(super) fn each(&mut self, vars: &[Var], statement: &str) {
        let mut line = String::new();
        for var @ Var { name, bits } in vars {
            if *bits > 0 {
                _ = write!(
                    line,
                    "TK_UNROLL for (i32 {name} = 0; {name} < {}; {name}++) ",
                    var.count()
                );
            }
        }
        self.line(&(line + statement));
    }

    /// Opens a block that runs for each value of `var`.
    pub(super) fn open_each(&mut self, var: Var) {
        self.each(&[var], "{");
    }

    pub(super) fn close(&mut self) {
        self.line("}");
    }
}
