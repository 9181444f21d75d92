//! What the macros themselves must get right: names across modules and crates, inference, and
//! what stays a constant.

mod aliases;
mod attribute;
mod choices;
mod closures;
mod constants;
mod deferred;
mod linking;
mod offsets;
mod options;
mod records;
mod shapes;
mod signatures;
mod transposes;

/// What a kernel's one program leaves in `len` zeros.
macro_rules! outputs {
    ($device:expr, $len:expr, |$out:ident| $launch:expr) => {{
        let mut buffer = $device.zeros($len)?;
        let $out = &mut buffer;
        $launch.launch($device, (1,))?;
        buffer.to_vec()?
    }};
}
use outputs;

/// A variant's CUDA C without lines of the source, and with values numbered as they appear.
fn code(variant: &tile_kernel::Variant) -> String {
    let lines = variant.cuda().lines().filter(|line| !line.trim_start().starts_with("#line"));
    let (text, mut names) = (lines.collect::<String>(), Vec::new());
    let mut rename = |word: &str| {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if stem.len() == word.len() || !(stem == "v" || stem.ends_with('_')) {
            return word.to_owned();
        }
        if !names.iter().any(|name| name == word) {
            names.push(word.to_owned());
        }
        format!("v{}", names.iter().position(|name| name == word).unwrap())
    };
    let is_break = |c: char| !c.is_alphanumeric() && c != '_';
    let words = text
        .split_inclusive(is_break)
        .map(|part| part.split_at(part.trim_end_matches(is_break).len()));
    words.map(|(word, rest)| rename(word) + rest).collect()
}
