//! The short hash that marks store, so its recipe never changes.

use sha2::{Digest, Sha256};

/// The first 12 hex digits of the SHA-256.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..6])
}
