//! A file on a storage, taken in a piece at a time.

use crate::{GIB, IMAGE_DATA_BYTES, MIB};
use ring::digest;
use sha2::Digest;
use std::collections::BTreeMap;
use std::sync::Arc;

const LARGEST_KEPT: u64 = 4 * MIB;
const HEADER_LENGTH: usize = 32;
const SECTOR: u64 = 512;

/// A small file's bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Bytes(Arc<[u8]>);

impl std::ops::Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Blob {
    pub size: u64,
    /// What its header says, whatever its name: `qcow2`, `vmdk`, or else `raw`.
    pub format: &'static str,
    /// The disk's size, unless the file is raw.
    pub virtual_size: Option<u64>,
    pub has_backing_file: bool,
    pub bytes: Option<Bytes>,
    pub created: u64,
    /// By algorithm; `sha256` is always there.
    hashes: BTreeMap<String, String>,
    /// A made-up image has any checksum, until one is claimed for it.
    any_checksum: bool,
}

impl Blob {
    pub fn of(bytes: &[u8]) -> Self {
        let mut intake = Intake::new(&[]);
        intake.push(bytes);
        intake.finish()
    }

    /// Stands for what a URL off this machine would give: by its name, a qcow2 or VMDK image, or raw.
    pub fn made_up(url: &str, checksum: Option<(&str, &str)>) -> Self {
        let mut hashes = BTreeMap::from([("sha256".to_owned(), hash("sha256", url.as_bytes()))]);
        hashes.extend(checksum.map(|(algorithm, sum)| (algorithm.to_owned(), sum.to_lowercase())));
        let path = url.split(['?', '#']).next().unwrap_or(url);
        let format = match path.rsplit('.').next() {
            Some("iso" | "raw" | "gz" | "xz" | "zst" | "bz2") => "raw",
            Some("vmdk") => "vmdk",
            _ => "qcow2",
        };
        let disk = if url.contains("ubuntu") { 2252 * MIB } else { 3 * GIB };
        Self {
            size: IMAGE_DATA_BYTES,
            format,
            virtual_size: (format != "raw").then_some(disk),
            created: super::epoch_seconds(),
            hashes,
            any_checksum: checksum.is_none(),
            ..Self::default()
        }
    }

    /// The file while it is being copied: half there.
    pub fn partial(&self) -> Self {
        let hashes = [("sha256".to_owned(), "partial".to_owned())].into();
        Self { size: self.size / 2, bytes: None, hashes, ..self.clone() }
    }

    pub fn sha256(&self) -> String {
        self.hashes.get("sha256").cloned().unwrap_or_default()
    }

    pub fn verify(&self, algorithm: &str, expected: &str) -> Result<(), String> {
        let known = self.hashes.get(algorithm).cloned().or_else(|| Some(hash(algorithm, self.bytes.as_ref()?)));
        let got = known.unwrap_or_else(|| "not computed by pve-sim".into());
        match self.any_checksum || got.eq_ignore_ascii_case(expected) {
            true => Ok(()),
            false => Err(format!("checksum mismatch: got '{got}' != expect '{expected}'")),
        }
    }
}

enum Hasher {
    Ring(digest::Context),
    Sha224(sha2::Sha224),
    Md5(md5::Md5),
}

impl Hasher {
    fn new(algorithm: &str) -> Self {
        Self::Ring(digest::Context::new(match algorithm {
            "md5" => return Self::Md5(md5::Md5::new()),
            "sha224" => return Self::Sha224(sha2::Sha224::new()),
            "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            "sha384" => &digest::SHA384,
            "sha512" => &digest::SHA512,
            _ => &digest::SHA256,
        }))
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Ring(hasher) => hasher.update(bytes),
            Self::Sha224(hasher) => hasher.update(bytes),
            Self::Md5(hasher) => hasher.update(bytes),
        }
    }

    fn finish(self) -> String {
        match self {
            Self::Ring(hasher) => hex::encode(hasher.finish()),
            Self::Sha224(hasher) => hex::encode(hasher.finalize()),
            Self::Md5(hasher) => hex::encode(hasher.finalize()),
        }
    }
}

pub(crate) fn hash(algorithm: &str, bytes: &[u8]) -> String {
    let mut hasher = Hasher::new(algorithm);
    hasher.update(bytes);
    hasher.finish()
}

/// Takes in a file of any size in bounded memory.
pub(crate) struct Intake {
    size: u64,
    start: Vec<u8>,
    hashers: BTreeMap<String, Hasher>,
}

impl Intake {
    pub fn new(algorithms: &[&str]) -> Self {
        let hashers = algorithms.iter().chain(&["sha256"]).map(|&name| (name.to_owned(), Hasher::new(name)));
        Self { size: 0, start: Vec::new(), hashers: hashers.collect() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = LARGEST_KEPT as usize - self.start.len();
        self.start.extend_from_slice(&bytes[..room.min(bytes.len())]);
        self.size += bytes.len() as u64;
        self.hashers.values_mut().for_each(|hasher| hasher.update(bytes));
    }

    pub fn finish(self) -> Blob {
        let header = self.start.get(..HEADER_LENGTH).unwrap_or(&[0; HEADER_LENGTH]);
        let field = |at: usize| std::array::from_fn(|index| header[at + index]);
        let (format, virtual_size) = match &header[..4] {
            b"QFI\xfb" => ("qcow2", Some(u64::from_be_bytes(field(24)))),
            b"KDMV" => ("vmdk", Some(u64::from_le_bytes(field(12)).saturating_mul(SECTOR))),
            _ => ("raw", None),
        };
        Blob {
            size: self.size,
            format,
            virtual_size,
            has_backing_file: format == "qcow2" && field(8) != [0; 8],
            bytes: (self.size <= LARGEST_KEPT).then(|| Bytes(self.start.into())),
            created: super::epoch_seconds(),
            hashes: self.hashers.into_iter().map(|(name, hasher)| (name, hasher.finish())).collect(),
            any_checksum: false,
        }
    }
}
