//! Downloads and reads a source, and shows which one and how far.

use std::fs::File;
use std::io::Seek;

use pvepipe_record::url::without_secrets;
use pvepipe_record::{Failure, Image};

use crate::failure::unreadable;
use crate::file::{scratch_file, unwritable};
use crate::progress::{Progress, progress};
use crate::{http, unpack};

pub fn shown_source(image: &Image) -> String {
    image.url.as_deref().map_or_else(|| image.source().to_owned(), without_secrets)
}

pub fn download(url: &str, name: &str) -> Result<File, Failure> {
    http::get(url, name, http::LIMITS, |body, length| {
        let mut file = scratch_file()?;
        match unpack::copy_sparsely(progress(body, name, "downloading", length), &mut file) {
            Ok(()) => Ok(file),
            Err(unpack::CopyError::Read(error)) => Err(error.into()),
            Err(unpack::CopyError::Write(error)) => Err(unwritable(error).into()),
        }
    })
}

pub fn reading<'a>(mut file: &'a File, name: &str, doing: &str) -> Result<Progress<&'a File>, Failure> {
    let size = file.rewind().and_then(|()| file.metadata()).map_err(unreadable)?.len();
    Ok(progress(file, name, doing, Some(size)))
}
