//! Reads the texts on standard input.

use std::io::{Read, stdin};

use anyhow::{Context, Result, bail};
use encoding_rs::{DecoderResult, UTF_8};

const REMEDY: &str = "save the input as UTF-8, or as UTF-16 with a byte order mark";

/// A text for each line, which may end in LF, CRLF or CR.
pub fn lines() -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    stdin().read_to_end(&mut bytes).context("cannot read the input; give a file or a pipe")?;

    // The decoder obeys a byte order mark, and stops at the first invalid byte.
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.context("the input is too long; split it")?);
    let (outcome, _) = decoder.decode_to_string_without_replacement(&bytes, &mut text, true);

    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_at = |at: usize| 1 + text[..at].matches('\n').count();
    // UTF-16 with no mark can pass for UTF-8, and the tokenizer would drop its NULs in silence.
    if let Some(at) = text.find('\0') {
        bail!("line {} of the input has a NUL character; {REMEDY}", line_at(at));
    }
    if outcome != DecoderResult::InputEmpty {
        let (line, encoding) = (line_at(text.len()), decoder.encoding().name());
        bail!("line {line} of the input is not valid {encoding}; {REMEDY}");
    }
    Ok(text.lines().map(String::from).collect())
}
