//! Works out an image's checksum: it is given outright, or looked up in a SUMS file.

use std::fs::File;
use std::io::Read;

use pvepipe_record::url::without_secrets;
use pvepipe_record::{Code, Failure, Image};

use crate::digest::{Checksum, WHAT_IS_ACCEPTED, is_hex};
use crate::failure::{failed, unreadable};
use crate::{http, sniff, sums};

const MAX_SUMS_BYTES: u64 = 4 << 20;

/// `image.checksum` as a digest: given outright (also as `sha256:…`), or looked up in a SUMS file at a URL or a path.
/// The signature of a signed SUMS file is not checked.
pub fn checksum(image: &Image) -> Result<Option<Checksum>, Failure> {
    let Some(given) = image.checksum.as_deref().map(str::trim) else { return Ok(None) };
    let (tag, digits) = given.split_once(':').map_or((None, given), |(tag, digits)| (Some(tag), digits.trim()));
    if is_hex(digits) {
        let message = format!("the checksum {given} is no SHA-256 (64 digits) or SHA-512 (128 digits)");
        let refusal = || Failure::new(Code::InvalidRecord, message).hint(WHAT_IS_ACCEPTED);
        return Checksum::new(tag, digits).map(Some).ok_or_else(refusal);
    }
    let path = path_from(given, image.source());
    read_sums(given, &image.stored_name())
        .and_then(|text| sums::look_up(&text, &image.source_name(), path.as_deref()))
        .map(Some)
        .map_err(|failure| failure.context(format_args!("the SUMS file {}", without_secrets(given))))
}

/// The checksum where it can be had without the network: a digest, or a local SUMS file that lists the image.
/// [`checksum`] reports what is wrong with any other.
pub fn stated_checksum(image: &Image) -> Option<Checksum> {
    if is_url(image.checksum.as_deref()?.trim()) {
        return None;
    }
    checksum(image).ok()?
}

pub(crate) fn is_url(source: &str) -> bool {
    source.starts_with("https://") || source.starts_with("http://")
}

/// The image's path as seen from the SUMS file, if it lies in that file's folder or below.
fn path_from(sums: &str, image: &str) -> Option<String> {
    let sums = without_secrets(sums);
    let folder = sums.trim_end_matches(|c| c != '/');
    without_secrets(image).strip_prefix(folder).map(String::from)
}

fn read_sums(source: &str, subject: &str) -> Result<String, Failure> {
    let read = |reader: &mut dyn Read| {
        let mut bytes = Vec::new();
        reader.take(MAX_SUMS_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = if is_url(source) {
        http::get(source, subject, http::LIMITS, |body, _| Ok(read(body)?))?
    } else {
        File::open(source).and_then(|mut file| read(&mut file)).map_err(|e| unreadable(e).hint(WHAT_IS_ACCEPTED))?
    };
    if bytes.len() as u64 > MAX_SUMS_BYTES {
        return Err(failed("it is larger than 4 MiB").hint(WHAT_IS_ACCEPTED));
    }
    if sniff::is_markup(&bytes) {
        return Err(failed("it is a web page").hint(WHAT_IS_ACCEPTED));
    }
    // This follows a byte order mark, so it also reads the UTF-16 that `>` writes in Windows PowerShell.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}
