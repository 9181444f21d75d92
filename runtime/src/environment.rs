//! The environment variables that the runtime reads.

use std::ffi::OsString;

use crate::error::{Result, fail};

/// A variable's value, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// What a variable means, if it is set. `expected` lists the values that `parse` takes.
pub(crate) fn parsed<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = variable(name) else { return Ok(None) };
    match value.to_str().and_then(parse) {
        Some(value) => Ok(Some(value)),
        None => fail!(InvalidSetting, "{name} is {value:?}; set it to {expected}, or unset it"),
    }
}

pub(crate) fn switch(name: &str) -> Result<Option<bool>> {
    parsed(name, "`on` or `off`", is_on)
}

pub(crate) fn is_on(value: &str) -> Option<bool> {
    match value {
        "on" | "1" => Some(true),
        "off" | "0" => Some(false),
        _ => None,
    }
}
