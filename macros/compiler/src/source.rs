//! References from generated text to the kernel's Rust source.
//!
//! The compiler never sees a file's name or a line's number, so moving a kernel changes neither its
//! IR nor its lowerings. Its text has *marks* instead, which [`resolve`] fills in. They are control
//! characters, which users' text never brings in unescaped.

use std::fmt::Write;

use crate::ir::Location;

const NUMBER: char = '\u{1}';
const DIRECTIVE: char = '\u{2}';
const END: char = '\u{3}';

/// The file and line of a [`Location`]. Line 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct SourceLine<'a> {
    pub file: &'a str,
    pub line: u32,
}

/// Stands for the number of a line, in a message.
pub(crate) fn line_number(at: Location) -> String {
    format!("{NUMBER}{}{END}", at.0)
}

/// Stands for a `#line` directive, if the line has changed since the last.
pub(crate) fn line_directive(at: Location) -> String {
    format!("{DIRECTIVE}{}{END}", at.0)
}

/// A lowering's text or message, with its marks filled in.
pub fn resolve<'a>(text: &str, line_of: impl Fn(Location) -> SourceLine<'a>) -> String {
    let (mut resolved, mut last) = (String::with_capacity(text.len()), SourceLine::default());
    for piece in text.split(END) {
        let before = piece.trim_end_matches(|c: char| c.is_ascii_digit());
        let (Some(plain), Ok(index)) =
            (before.strip_suffix([NUMBER, DIRECTIVE]), piece[before.len()..].parse())
        else {
            resolved += piece;
            continue;
        };
        let source = line_of(Location(index));
        resolved += plain;
        if before.ends_with(NUMBER) {
            resolved += &source.line.to_string();
        } else if source.line > 0 && source != last {
            let _ = match source.file == last.file {
                true => writeln!(resolved, "#line {}", source.line),
                false => {
                    writeln!(resolved, "#line {} {}", source.line, string_literal(source.file))
                }
            };
            last = source;
        }
    }
    resolved
}

/// `text` as C source, whatever it holds.
pub(crate) fn string_literal(text: &str) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_appears_only_where_the_line_changes() {
        let lines = [("a.rs", 7), ("a.rs", 7), ("a.rs", 9), ("", 0), ("b\".rs", 9)];
        let line_of = |at: Location| {
            let (file, line) = lines[at.0 as usize];
            SourceLine { file, line }
        };
        let text: String = (0..5).map(|at| line_directive(Location(at)) + "x1\n").collect();
        assert_eq!(
            resolve(&(text + &line_number(Location(2)) + "0"), line_of),
            "#line 7 \"a.rs\"\nx1\nx1\n#line 9\nx1\nx1\n#line 9 \"b\\\".rs\"\nx1\n90"
        );
    }
}
