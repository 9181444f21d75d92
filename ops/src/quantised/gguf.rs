//! The blocks of GGUF's tensors.

use tile_kernel::{Device, Error, f16};

use super::QuantisedMatrix;
use super::layout::{BLOCK, Block, Q4_0, Q4_K, Q6_K, Q8_0};
use crate::check::require;

/// A type of GGUF's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
#[non_exhaustive]
pub enum GgufType {
    /// Blocks of 32 weights in 34 bytes.
    Q8_0,
    /// Blocks of 32 weights in 18 bytes.
    Q4_0,
    /// Blocks of 256 weights in 144 bytes.
    Q4_K,
    /// Blocks of 256 weights in 210 bytes.
    Q6_K,
}

impl QuantisedMatrix {
    /// The `[n, k]` matrix of a tensor's bytes, as they lie in a GGUF file. Such a file lists the
    /// sides the other way round.
    pub fn from_gguf(
        device: &Device,
        kind: GgufType,
        bytes: &[u8],
        shape: [usize; 2],
    ) -> Result<Self, Error> {
        const NAME: &str = "QuantisedMatrix::from_gguf";
        let (format, len, size, read): (_, _, _, fn(&[u8], &mut Block)) = match kind {
            GgufType::Q8_0 => (Q8_0, 32, 34, read_q8_0),
            GgufType::Q4_0 => (Q4_0, 32, 18, read_q4_0),
            GgufType::Q4_K => (Q4_K, 256, 144, read_q4_k),
            GgufType::Q6_K => (Q6_K, 256, 210, read_q6_k),
        };
        let [n, k] = shape;
        require!(
            NAME,
            k.is_multiple_of(len),
            "needs rows of whole blocks of {len} for {kind:?}, not of {k}"
        );
        let row_bytes = (k / len).saturating_mul(size);
        require!(
            NAME,
            row_bytes.checked_mul(n) == Some(bytes.len()),
            "needs {n} rows of {row_bytes} bytes for {shape:?} in {kind:?}, but has {} bytes",
            bytes.len()
        );
        let step = BLOCK / len * size;
        Self::build(NAME, device, format, shape, |row, at, block| {
            let rest = &bytes[row * row_bytes..][at * step..row_bytes];
            read(&rest[..step.min(rest.len())], block);
        })
    }
}

fn half(bytes: &[u8]) -> (u32, f32) {
    let bits = u16::from_le_bytes([bytes[0], bytes[1]]);
    (bits.into(), f16::from_bits(bits).to_f32())
}

/// Takes the scale that starts a block of 32.
fn read_scale(bytes: &[u8], group: usize, greatest_code: f32, block: &mut Block) {
    let (bits, scale) = half(bytes);
    block.scales[group / 2] |= bits << (group % 2 * 16);
    block.may_reach(scale * greatest_code);
}

fn read_q8_0(bytes: &[u8], block: &mut Block) {
    for (group, bytes) in bytes.chunks(34).enumerate() {
        read_scale(bytes, group, 128.0, block);
        block.codes[group * 32..][..32].copy_from_slice(&bytes[2..]);
    }
}

/// The low halves of `bytes` and then the high ones.
fn spread_nibbles(bytes: &[u8], codes: &mut [u8]) {
    for (at, byte) in bytes.iter().enumerate() {
        (codes[at], codes[at + bytes.len()]) = (byte & 15, byte >> 4);
    }
}

fn read_q4_0(bytes: &[u8], block: &mut Block) {
    for (group, bytes) in bytes.chunks(18).enumerate() {
        read_scale(bytes, group, 8.0, block);
        spread_nibbles(&bytes[2..], &mut block.codes[group * 32..]);
    }
}

fn read_q4_k(bytes: &[u8], block: &mut Block) {
    let ((d_bits, d), (least_bits, least), sixes) = (half(bytes), half(&bytes[2..]), &bytes[4..16]);
    block.scales[4] = d_bits | least_bits << 16;
    for group in 0..8 {
        let [factor, offset] = [0, 4].map(|skip| match group {
            0..4 => sixes[group + skip] & 63,
            _ => sixes[group + 4] >> skip & 15 | sixes[group - 4 + skip] >> 6 << 4,
        });
        block.scales[group / 2] |=
            u32::from(u16::from_le_bytes([factor, offset])) << (group % 2 * 16);
        block.may_reach((15.0 * d * f32::from(factor)).abs() + (least * f32::from(offset)).abs());
    }
    for (bytes, codes) in bytes[16..].chunks(32).zip(block.codes.chunks_mut(64)) {
        spread_nibbles(bytes, codes);
    }
}

fn read_q6_k(bytes: &[u8], block: &mut Block) {
    let (high, factors, (d_bits, d)) = (&bytes[128..192], &bytes[192..208], half(&bytes[208..]));
    block.scales[4] = d_bits;
    for (group, &factor) in factors.iter().enumerate() {
        block.scales[group / 4] |= u32::from(factor) << (group % 4 * 8);
        block.may_reach(32.0 * d * f32::from(factor.cast_signed()));
    }
    for ((low, high), codes) in
        bytes.chunks(64).zip(high.chunks(32)).zip(block.codes.chunks_mut(128))
    {
        spread_nibbles(low, codes);
        for (at, code) in codes.iter_mut().enumerate() {
            *code |= (high[at % 32] >> (at / 32 * 2) & 3) << 4;
        }
    }
}
