//! Gives a shared library a second name in this process.
//!
//! Before Linux's loader searches any folder, it looks for a loaded library with the wanted
//! `SONAME`, and it looks for symbols in a library's dependencies too. So an alias is an ELF file
//! with no code: only that name, and one dependency.

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs, process};

const HEADER_BYTES: u16 = 64;
const SEGMENT_BYTES: u16 = 56;
const SEGMENTS: u16 = 3;
const SYMBOL_BYTES: u64 = 24;

/// Makes `name` mean `target` until the process ends.
pub(super) fn load(name: &str, target: &Path) -> io::Result<()> {
    let bytes = elf(name, target).ok_or(io::ErrorKind::Unsupported)?;
    let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let path = env::temp_dir().join(format!("tile-kernel-{}-{time}-{name}", process::id()));
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written = options.write(true).create_new(true).open(&path)?.write_all(&bytes);
    // SAFETY: only this user can write the file, which has no code, and `target` is loaded already.
    let open = |()| unsafe { libloading::Library::new(&path) }.map_err(io::Error::other);
    let loaded = written.and_then(open).map(std::mem::forget);
    fs::remove_file(&path).and(loaded)
}

/// `None` on a processor that CUDA has no driver for.
fn elf(name: &str, target: &Path) -> Option<Vec<u8>> {
    let machine: u16 = match env::consts::ARCH {
        "x86_64" => 62,
        "aarch64" => 183,
        _ => return None,
    };
    let strings = [&[][..], name.as_bytes(), target.as_os_str().as_encoded_bytes(), &[]].join(&0);
    let symbols_at = u64::from(HEADER_BYTES + SEGMENTS * SEGMENT_BYTES);
    let dynamic_at = symbols_at + SYMBOL_BYTES;
    let strings_at = dynamic_at + 7 * 16;
    let dynamic: [[u64; 2]; 7] = [
        [14, 1],                    // DT_SONAME
        [1, name.len() as u64 + 2], // DT_NEEDED
        [5, strings_at],            // DT_STRTAB
        [10, strings.len() as u64], // DT_STRSZ
        [6, symbols_at],            // DT_SYMTAB
        [11, SYMBOL_BYTES],         // DT_SYMENT
        [0, 0],                     // DT_NULL
    ];
    // Each is readable and writable, and lies at the same offset in the file and in memory.
    let segment =
        |kind: u64, at, bytes, alignment| [kind | 6 << 32, at, at, at, bytes, bytes, alignment];
    let segments: [_; SEGMENTS as usize] = [
        segment(1, 0, strings_at + strings.len() as u64, 1 << 16), // PT_LOAD
        segment(2, dynamic_at, strings_at - dynamic_at, 8),        // PT_DYNAMIC
        segment(0x6474_e551, 0, 0, 16),                            // PT_GNU_STACK
    ];

    // 64 bits, little-endian, version 1.
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // ET_DYN, the machine, and version 1 in 32 bits.
    file.extend([3, machine, 1, 0].map(u16::to_le_bytes).as_flattened());
    // No entry point, the segments right after this header, and no sections.
    file.extend([0, HEADER_BYTES.into(), 0].map(u64::to_le_bytes).as_flattened());
    // No flags in 32 bits, and the sizes of the tables.
    let sizes = [0, 0, HEADER_BYTES, SEGMENT_BYTES, SEGMENTS, 0, 0, 0];
    file.extend(sizes.map(u16::to_le_bytes).as_flattened());
    let null_symbol = [0; SYMBOL_BYTES as usize / 8];
    let words = segments.as_flattened().iter().chain(&null_symbol).chain(dynamic.as_flattened());
    file.extend(words.flat_map(|word| word.to_le_bytes()).chain(strings));
    Some(file)
}
