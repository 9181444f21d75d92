//! Hashes that every process computes alike, as keys on disk need.

use std::hash::Hash;

use siphasher::sip128::{Hasher128, SipHasher13};

/// Wide enough to stand for its content.
pub(crate) fn digest(content: &impl Hash) -> u128 {
    let mut hasher = SipHasher13::new();
    content.hash(&mut hasher);
    hasher.finish128().as_u128()
}

/// One word of the digest, for a key among few.
pub fn hash_key(key: &impl Hash) -> u64 {
    digest(key) as u64
}

/// One step of a quick hash whose high bits are the good ones.
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}
