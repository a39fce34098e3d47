//! A digest, and whether a file has it.

use std::io::{self, BufReader, Read};

use digest_io::IoWrapper;
use pvepipe_record::{Code, Failure};
use sha2::digest::Update;
use sha2::{Digest, Sha256, Sha512};

use crate::failure::unreadable;
use crate::file::BUFFER_BYTES;

pub(crate) const WHAT_IS_ACCEPTED: &str =
    "give a SHA-256 or SHA-512 digest, or the URL or path of a SUMS file that lists the image";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Algorithm {
    Sha256,
    Sha512,
}

impl Algorithm {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// In lower case.
    pub hex: String,
}

impl Checksum {
    /// `tag` is the algorithm's name where the text gave one. SHA-3 and BLAKE2 digests have the same lengths as ours.
    pub(crate) fn new(tag: Option<&str>, hex: &str) -> Option<Self> {
        let algorithm = match hex.len() {
            64 => Algorithm::Sha256,
            128 => Algorithm::Sha512,
            _ => return None,
        };
        let named = |tag: &str| tag.to_ascii_lowercase().replace("sha2-", "sha").replace('-', "") == algorithm.as_str();
        (is_hex(hex) && tag.is_none_or(named)).then(|| Self { algorithm, hex: hex.to_ascii_lowercase() })
    }

    pub(crate) fn verify(&self, reader: impl Read) -> Result<(), Failure> {
        let found = match self.algorithm {
            Algorithm::Sha256 => digest::<Sha256>(reader),
            Algorithm::Sha512 => digest::<Sha512>(reader),
        };
        let found = found.map_err(unreadable)?;
        if found != self.hex {
            let message = format!("its {} is {found}, not {}", self.algorithm.as_str(), self.hex);
            return Err(Failure::new(Code::ChecksumMismatch, message));
        }
        Ok(())
    }
}

pub(crate) fn digest<D: Digest + Update>(reader: impl Read) -> io::Result<String> {
    let mut hasher = IoWrapper(D::new());
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, reader), &mut hasher)?;
    Ok(hex::encode(hasher.0.finalize()))
}

pub(crate) fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
