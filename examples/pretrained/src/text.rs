//! Text as people save it.

use anyhow::{Context, Result, bail};
use encoding_rs::{DecoderResult, UTF_8};

/// The text of UTF-8, or of UTF-16 with a byte order mark, with each CRLF or CR made LF. Errors
/// call it `name`.
pub fn decode_text(bytes: &[u8], name: &str) -> Result<String> {
    let remedy = format!("save {name} as UTF-8, or as UTF-16 with a byte order mark");

    // The decoder obeys a byte order mark, and stops at the first invalid byte.
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.context(format!("{name} is too long; split it"))?);
    let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);

    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_at = |at: usize| 1 + text[..at].matches('\n').count();
    // UTF-16 with no mark can pass for UTF-8, and a tokenizer would drop its NULs in silence.
    if let Some(at) = text.find('\0') {
        bail!("line {} of {name} has a NUL character; {remedy}", line_at(at));
    }
    if outcome != DecoderResult::InputEmpty {
        let (line, encoding) = (line_at(text.len()), decoder.encoding().name());
        bail!("line {line} of {name} is not valid {encoding}; {remedy}");
    }
    Ok(text)
}
