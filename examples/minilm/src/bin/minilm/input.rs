//! Reads the texts on standard input.

use std::io::{Read, stdin};

use anyhow::{Context, Result};
use tile_kernel_pretrained::decode_text;

/// A text for each line, which may end in LF, CRLF or CR.
pub fn lines() -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    stdin().read_to_end(&mut bytes).context("cannot read the input; give a file or a pipe")?;
    Ok(decode_text(&bytes, "the input")?.lines().map(String::from).collect())
}
