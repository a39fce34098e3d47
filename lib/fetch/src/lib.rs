//! Fetches, verifies and unpacks cloud images and other files, in constant memory. Nothing here ever sees a Proxmox credential.

mod checksum;
mod digest;
mod failure;
mod file;
mod http;
mod progress;
mod release;
mod sniff;
mod source;
mod sums;
mod unpack;

use std::fs::File;
use std::io::{BufReader, Read, Seek};

use pvepipe_record::{Failure, Image};

pub use checksum::{checksum, stated_checksum};
pub use digest::{Algorithm, Checksum};
use failure::{failed, unreadable};
pub use file::scratch_file;
use file::{BUFFER_BYTES, open};
pub use progress::{Progress, progress};
pub use release::{sha256, verified};
use sniff::Content;
pub use sniff::Format;
use source::{download, reading, shown_source};

/// An image that is ready for use.
#[derive(Debug)]
pub struct LocalImage {
    /// At offset 0.
    pub file: File,
    pub size: u64,
    pub format: Format,
}

/// Refuses what [`obtain`] is sure to refuse, without the network: a file by its first bytes, and a URL by its name.
pub fn check_source(image: &Image) -> Result<(), Failure> {
    let verdict = if image.url.is_some() { sniff::check_name(image) } else { check_file(image) };
    verdict.map_err(|failure| failure.context(shown_source(image)))
}

/// Downloads or opens the image, verifies it, and unpacks it. A plain local file is used in place; anything else ends
/// up in an unnamed temporary file, so that a killed run leaves nothing behind.
pub fn obtain(image: &Image, checksum: Option<&Checksum>) -> Result<LocalImage, Failure> {
    check_source(image)?;
    prepare(image, checksum).map_err(|failure| failure.context(shown_source(image)))
}

/// The SHA-256 of an image that is a file here.
pub fn local_digest(image: &Image) -> Result<String, Failure> {
    let digest = open(image.source()).and_then(|file| digest::digest::<sha2::Sha256>(file).map_err(unreadable));
    digest.map_err(|failure| failure.context(shown_source(image)))
}

fn check_file(image: &Image) -> Result<(), Failure> {
    let mut file = open(image.source())?;
    let mut content = inspect(image, &mut file)?;
    if let Content::Packed(compression) = content {
        content = sniff::content(image, &unpack::head(compression, BufReader::new(file), sniff::HEAD_BYTES)?)?;
    }
    format_once_unpacked(content).map(drop)
}

fn prepare(image: &Image, checksum: Option<&Checksum>) -> Result<LocalImage, Failure> {
    let name = image.stored_name();
    let mut file = match &image.url {
        Some(url) => download(url, &name)?,
        None => open(image.source())?,
    };
    // A login page is named as such, rather than as a checksum mismatch.
    let mut content = inspect(image, &mut file)?;
    if let Some(checksum) = checksum {
        checksum.verify(reading(&file, &name, "verifying")?)?;
        file.rewind().map_err(unreadable)?;
    }
    if let Content::Packed(compression) = content {
        let packed = BufReader::with_capacity(BUFFER_BYTES, reading(&file, &name, "unpacking")?);
        let mut unpacked = scratch_file()?;
        unpack::unpack(compression, packed, &mut unpacked)?;
        file = unpacked;
        content = inspect(image, &mut file)?;
    }
    let format = format_once_unpacked(content)?;
    Ok(LocalImage { size: file.metadata().map_err(unreadable)?.len(), file, format })
}

fn format_once_unpacked(content: Content) -> Result<Format, Failure> {
    match content {
        Content::Disk(format) => Ok(format),
        Content::Packed(_) => Err(failed("it is packed twice").hint("unpack it yourself, and give its path")),
    }
}

/// Tells what the file holds, and leaves it at offset 0.
fn inspect(image: &Image, file: &mut File) -> Result<Content, Failure> {
    let mut head = Vec::new();
    file.rewind().and_then(|()| file.take(sniff::HEAD_BYTES).read_to_end(&mut head)).map_err(unreadable)?;
    file.rewind().map_err(unreadable)?;
    sniff::content(image, &head)
}
