//! Reads the text that the printer writes. Blank lines and `//` lines are skipped.

use std::fmt;
use std::str::FromStr;

use super::syntax::Syntax;
use super::*;

/// Bounds what a number in the text can make the parser allocate.
const MAX_VALUES: usize = 1 << 24;

/// Why a text is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The line of the text, from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of the IR: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

pub(super) type Parsed<T> = Result<T, String>;

impl FromStr for Kernel {
    type Err = ParseError;

    /// Checks the syntax alone; compiling verifies the rest.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let kernel = Kernel::new("", Vec::new(), Options::default());
        let mut parser =
            Parser { kernel, open: Vec::new(), producer_threads: None, is_done: false };
        let mut line = 0;
        for text in text.lines() {
            line += 1;
            let mut tokens = Tokens { rest: text };
            if !tokens.is_at_end() && !tokens.is_at("//") {
                let parsed = parser.line(&mut tokens).and_then(|()| tokens.expect_end());
                parsed.map_err(|message| ParseError { line, message })?;
            }
        }
        if !parser.is_done {
            return Err(ParseError { line, message: "the kernel's body is unfinished".into() });
        }
        Ok(parser.kernel)
    }
}

struct Parser {
    kernel: Kernel,
    /// The blocks that have begun, innermost last. Each belongs to the last operation of the one
    /// before it.
    open: Vec<Block>,
    /// Of the producer whose program has begun.
    producer_threads: Option<u32>,
    is_done: bool,
}

impl Parser {
    fn line(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        if self.is_done {
            return Err("text follows the kernel's body".into());
        }
        let Some(mut block) = self.open.pop() else { return self.declaration(tokens) };
        if tokens.eat("}") {
            match self.open.last_mut().and_then(|outer| outer.ops.last_mut()) {
                Some(owner) => owner.blocks.push(block),
                None if let Some(threads) = self.producer_threads.take() => {
                    self.kernel.producers.push(Producer { threads, program: block });
                    return Ok(());
                }
                None => {
                    (self.kernel.body, self.is_done) = (block, true);
                    return Ok(());
                }
            }
        } else if block.exit != Exit::Yield || !block.outputs.is_empty() {
            return Err("expected `}` after the block's exit".into());
        } else if matches!(tokens.peek_word(), "yield" | "continue" | "break" | "return") {
            (block.exit, block.outputs) = (Exit::parse(tokens)?, self.uses(tokens)?);
            self.open.push(block);
            return Ok(());
        } else {
            block.ops.push(self.op(tokens)?);
            self.open.push(block);
        }
        if tokens.is_at("{") { self.begin_block(tokens) } else { Ok(()) }
    }

    fn declaration(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        fn append<T: Syntax>(items: &mut Vec<T>, tokens: &mut Tokens) -> Parsed<()> {
            tokens.expect_word(&items.len().to_string())?;
            items.push(T::parse(tokens)?);
            Ok(())
        }
        match tokens.word() {
            "kernel" => {
                self.kernel.name = String::parse(tokens)?;
                self.kernel.options = Options::parse(tokens)?;
                self.kernel.stage = Option::parse_field("stage", tokens)?.unwrap_or(Stage::Tile);
                self.kernel.queue = Option::parse_field("queue", tokens)?;
                self.kernel.mailboxes = Option::parse_field("mailboxes", tokens)?;
                self.kernel.is_register_bound = bool::parse_field("is_register_bound", tokens)?;
                self.reserve(Option::parse_field("values", tokens)?.unwrap_or(0))?;
                let labels = Option::parse_field("labels", tokens)?.unwrap_or(0);
                self.kernel.values.reserve_label(Label(labels));
                Ok(())
            }
            "argument" => append(&mut self.kernel.arguments, tokens),
            "buffer" => append(&mut self.kernel.buffers, tokens),
            "tensor_map" => append(&mut self.kernel.tensor_maps, tokens),
            "occupancy" => Occupancy::parse(tokens).map(|plan| self.kernel.occupancy = Some(plan)),
            "producer" => {
                self.producer_threads = Some(Option::parse_field("threads", tokens)?.unwrap_or(1));
                self.begin_block(tokens)
            }
            "body" => self.begin_block(tokens),
            word => Err(format!("expected a declaration, found `{word}`")),
        }
    }

    fn begin_block(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        tokens.expect("{")?;
        let params = self.definitions(tokens)?;
        self.open.push(Block { params, ..Block::default() });
        Ok(())
    }

    fn op(&mut self, tokens: &mut Tokens) -> Parsed<Op> {
        let results = self.definitions(tokens)?;
        if !results.is_empty() {
            tokens.expect("=")?;
        }
        let mut op = Op::new(OpKind::parse(tokens)?, self.uses(tokens)?, results, Location(0));
        op.layout = Option::parse_field("layout", tokens)?;
        op.scratch = Option::parse_field("scratch", tokens)?.unwrap_or(0..0);
        if tokens.eat("@") {
            op.at = Location(u32::parse(tokens)?);
        }
        if let Some(label) = op.label() {
            self.kernel.values.reserve_label(label);
        }
        Ok(op)
    }

    fn definitions(&mut self, tokens: &mut Tokens) -> Parsed<Vec<Value>> {
        let mut values = Vec::new();
        while if values.is_empty() { tokens.is_at("%") } else { tokens.eat(",") } {
            let (value, name) = self.named(tokens)?;
            tokens.expect(":")?;
            let info = &mut self.kernel.values[value];
            info.name = name.map(Into::into);
            info.ty = Type::parse(tokens)?;
            if matches!(tokens.peek_word(), "shared" | "in_flight") {
                info.space = Space::parse(tokens)?;
            }
            info.interval =
                Option::parse_field("in", tokens)?.unwrap_or(Interval::of(info.ty.element));
            info.layout = Option::parse_field("layout", tokens)?;
            values.push(value);
        }
        Ok(values)
    }

    fn uses(&mut self, tokens: &mut Tokens) -> Parsed<Vec<Value>> {
        let mut values = Vec::new();
        while tokens.is_at("%") {
            values.push(self.named(tokens)?.0);
        }
        Ok(values)
    }

    fn named(&mut self, tokens: &mut Tokens) -> Parsed<(Value, Option<String>)> {
        let value = Value::parse(tokens)?;
        self.reserve(value.index().saturating_add(1))?;
        let name = match tokens.eat(".") {
            true if tokens.is_at("\"") => Some(tokens.string()?),
            true => Some(tokens.word().to_owned()),
            false => None,
        };
        Ok((value, name))
    }

    /// Makes the first `count` values exist. Each gets its type where it is defined.
    fn reserve(&mut self, count: usize) -> Parsed<()> {
        if count > MAX_VALUES {
            return Err(format!("a kernel has at most {MAX_VALUES} values"));
        }
        while self.kernel.values.len() < count {
            self.kernel.values.add(Type::FLAG);
        }
        Ok(())
    }
}

/// Whether a byte can be part of a word or a number.
pub(super) fn is_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-')
}

/// What is left of a line.
pub(super) struct Tokens<'a> {
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(super) fn is_at(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.starts_with(mark)
    }

    pub(super) fn eat(&mut self, mark: &str) -> bool {
        let is_there = self.is_at(mark);
        if is_there {
            self.rest = &self.rest[mark.len()..];
        }
        is_there
    }

    pub(super) fn expect(&mut self, mark: &str) -> Parsed<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.unexpected(mark)) }
    }

    pub(super) fn peek_word(&mut self) -> &'a str {
        self.rest = self.rest.trim_ascii_start();
        let (bytes, mut end) = (self.rest.as_bytes(), 0);
        while end < bytes.len() && is_word(bytes[end]) {
            end += 1;
        }
        &self.rest[..end]
    }

    /// The next word, which is empty if anything else comes first.
    pub(super) fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.rest = &self.rest[word.len()..];
        word
    }

    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    pub(super) fn expect_word(&mut self, word: &str) -> Parsed<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.unexpected(word)) }
    }

    pub(super) fn string(&mut self) -> Parsed<String> {
        self.expect("\"")?;
        let (mut text, mut characters) = (String::new(), self.rest.chars());
        loop {
            text.push(match characters.next() {
                Some('"') => break,
                Some('\\') => match characters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some(escaped @ ('"' | '\\')) => escaped,
                    _ => return Err("a string has an unknown escape".into()),
                },
                Some(character) => character,
                None => return Err("a string is unfinished".into()),
            });
        }
        self.rest = characters.as_str();
        Ok(text)
    }

    fn is_at_end(&self) -> bool {
        self.rest.trim_ascii_start().is_empty()
    }

    fn expect_end(&self) -> Parsed<()> {
        if self.is_at_end() { Ok(()) } else { Err(format!("unexpected `{}`", self.rest.trim())) }
    }

    fn unexpected(&self, wanted: &str) -> String {
        format!("expected `{wanted}`, found `{}`", self.rest)
    }
}
