//! An expression's source text, for the messages of a launch.

use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use quote::ToTokens;

/// The tokens on one line, with a space wherever the source has any.
pub(super) fn as_written(tokens: &dyn ToTokens) -> String {
    let mut printer = Printer::default();
    printer.stream(tokens.to_token_stream());
    printer.text
}

#[derive(Default)]
struct Printer {
    text: String,
    /// The last token, unless the next follows it with no space in any case.
    last: Option<Span>,
}

impl Printer {
    fn stream(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.group(&group),
                TokenTree::Punct(punct) => {
                    let symbol = punct.as_char();
                    self.last = self.last.filter(|_| !matches!(symbol, '.' | ','));
                    self.word(&symbol.to_string(), punct.span());
                    self.last = self.last.filter(|_| punct.spacing() == Spacing::Alone);
                }
                word => self.word(&word.to_string(), word.span()),
            }
        }
    }

    fn group(&mut self, group: &proc_macro2::Group) {
        let (open, close) = match group.delimiter() {
            Delimiter::Parenthesis => ("(", ")"),
            Delimiter::Bracket => ("[", "]"),
            Delimiter::Brace => ("{ ", " }"),
            Delimiter::None => return self.stream(group.stream()),
        };
        self.word(open, group.span_open());
        self.last = None;
        self.stream(group.stream());
        self.last = None;
        self.word(close, group.span_close());
    }

    fn word(&mut self, word: &str, span: Span) {
        if self.last.is_some_and(|last| !touch(last, span)) {
            self.text.push(' ');
        }
        self.text += word;
        self.last = Some(span);
    }
}

/// Outside rustc, as in this crate's own tests, spans have no position.
fn touch(first: Span, second: Span) -> bool {
    let place = |span: proc_macro::Span| (span.line(), span.column());
    proc_macro::is_available() && place(first.unwrap().end()) == place(second.unwrap())
}
