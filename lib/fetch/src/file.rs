//! Opens a file on this machine, or makes a temporary one.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use pvepipe_record::Failure;

use crate::failure::{failed, unreadable};

pub const BUFFER_BYTES: usize = 256 << 10;

pub fn open(path: &str) -> Result<File, Failure> {
    // Asked first, because opening a named pipe would wait for ever.
    if !std::fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(failed("it is not a regular file"));
    }
    File::open(path).map_err(unreadable)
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

pub fn unwritable(error: io::Error) -> Failure {
    failed(format!("cannot write a temporary file in {}: {error}", scratch_folder().display()))
        .hint("set TMPDIR to a folder with room for the unpacked image")
}
