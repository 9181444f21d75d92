//! Indented text, with `#line` marks that lead back to the Rust source.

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

#[derive(Default)]
pub(super) struct Writer {
    pub(super) text: String,
    depth: usize,
    /// The source of the lines to come, until it is marked.
    unmarked: Option<Location>,
}

impl Writer {
    pub(super) fn line(&mut self, line: &str) {
        if let Some(at) = self.unmarked.take() {
            self.text.push_str(&line_directive(at));
        }
        self.depth -= usize::from(line.starts_with('}'));
        self.text.push_str(&"  ".repeat(self.depth));
        self.text.push_str(line);
        self.text.push('\n');
        self.depth += usize::from(line.ends_with('{'));
    }

    /// Says where the lines to come are from.
    pub(super) fn from(&mut self, at: Location) {
        self.unmarked = Some(at);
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
