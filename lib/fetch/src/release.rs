//! Fetches a file that is used as it is served, such as a program.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pvepipe_record::{Failure, Image};

use crate::checksum::{checksum, is_url};
use crate::digest;
use crate::failure::{failed, unreadable};
use crate::file::open;
use crate::source::{download, reading, shown_source};

/// Gives the path of a file on this machine that has the checksum, which is read as an image's is. A download is kept
/// in `cache` under its digest, and so is made once.
pub fn verified(source: &str, given_checksum: &str, cache: &Path) -> Result<PathBuf, Failure> {
    let (url, path) = if is_url(source) { (Some(source.into()), None) } else { (None, Some(source.into())) };
    let file = Image { url, path, checksum: Some(given_checksum.into()), ..Image::default() };
    let checksum = checksum(&file)?.ok_or_else(|| failed("there is no checksum"))?;
    let obtain = || {
        if file.url.is_none() {
            return checksum.verify(open(source)?).map(|()| source.into());
        }
        let kept = cache.join(&checksum.hex);
        if File::open(&kept).is_ok_and(|earlier| checksum.verify(earlier).is_ok()) {
            return Ok(kept);
        }
        let downloaded = download(source, &file.source_name())?;
        checksum.verify(reading(&downloaded, &file.source_name(), "verifying")?)?;
        keep(downloaded, cache, &kept)
            .map_err(|error| failed(format!("cannot keep it in {}: {error}", cache.display())))?;
        Ok(kept)
    };
    obtain().map_err(|failure: Failure| failure.context(shown_source(&file)))
}

fn keep(mut downloaded: File, cache: &Path, kept: &Path) -> io::Result<()> {
    fs::create_dir_all(cache)?;
    let mut copy = tempfile::NamedTempFile::new_in(cache)?;
    io::Seek::rewind(&mut downloaded)?;
    io::copy(&mut downloaded, &mut copy)?;
    copy.persist(kept)?;
    Ok(())
}

/// In hex.
pub fn sha256(contents: impl Read) -> Result<String, Failure> {
    digest::digest::<sha2::Sha256>(contents).map_err(unreadable)
}
