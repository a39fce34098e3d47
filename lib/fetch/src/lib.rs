//! Fetches, verifies and unpacks cloud images and other files, in constant memory. Nothing here ever sees a Proxmox credential.

mod checksum;
mod digest;
mod http;
mod progress;
mod release;
mod sniff;
mod sums;
mod unpack;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;

use pvepipe_record::{Code, Failure, Image};

pub use checksum::{checksum, stated_checksum};
pub use digest::{Algorithm, Checksum};
pub use progress::{Progress, progress};
use pvepipe_record::url::without_secrets;
pub use release::{sha256, verified};
use sniff::Content;
pub use sniff::Format;

const BUFFER_BYTES: usize = 256 << 10;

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

fn shown_source(image: &Image) -> String {
    image.url.as_deref().map_or_else(|| image.source().to_owned(), without_secrets)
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

fn open(path: &str) -> Result<File, Failure> {
    // Asked first, because opening a named pipe would wait for ever.
    if !std::fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(failed("it is not a regular file"));
    }
    File::open(path).map_err(unreadable)
}

fn download(url: &str, name: &str) -> Result<File, Failure> {
    http::get(url, name, http::LIMITS, |body, length| {
        let mut file = scratch_file()?;
        match unpack::copy_sparsely(progress(body, name, "downloading", length), &mut file) {
            Ok(()) => Ok(file),
            Err(unpack::CopyError::Read(error)) => Err(error.into()),
            Err(unpack::CopyError::Write(error)) => Err(unwritable(error).into()),
        }
    })
}

/// Tells what the file holds, and leaves it at offset 0.
fn inspect(image: &Image, file: &mut File) -> Result<Content, Failure> {
    let mut head = Vec::new();
    file.rewind().and_then(|()| file.take(sniff::HEAD_BYTES).read_to_end(&mut head)).map_err(unreadable)?;
    file.rewind().map_err(unreadable)?;
    sniff::content(image, &head)
}

fn reading<'a>(mut file: &'a File, name: &str, doing: &str) -> Result<Progress<&'a File>, Failure> {
    let size = file.rewind().and_then(|()| file.metadata()).map_err(unreadable)?.len();
    Ok(progress(file, name, doing, Some(size)))
}

/// `/tmp` is often held in memory, which an image would not fit.
fn scratch_folder() -> PathBuf {
    let large = PathBuf::from("/var/tmp");
    let chosen = std::env::var_os("TMPDIR").is_some_and(|folder| !folder.is_empty());
    if chosen || !large.is_dir() { std::env::temp_dir() } else { large }
}

/// An unnamed temporary file, in a folder that is likely to have room for an image.
pub fn scratch_file() -> Result<File, Failure> {
    tempfile::tempfile_in(scratch_folder()).map_err(unwritable)
}

fn failed(message: impl Into<String>) -> Failure {
    Failure::new(Code::ImageFailed, message)
}

fn unreadable(error: io::Error) -> Failure {
    failed(format!("cannot read it: {error}"))
}

fn unwritable(error: io::Error) -> Failure {
    failed(format!("cannot write a temporary file in {}: {error}", scratch_folder().display()))
        .hint("set TMPDIR to a folder with room for the unpacked image")
}
