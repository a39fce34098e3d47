//! Finds an image's digest in the text of a SUMS file, in the forms that publishers and their tools write.

use pvepipe_record::Failure;

use crate::digest::{Checksum, WHAT_IS_ACCEPTED};
use crate::failure::failed;

struct Entry {
    /// With `/` between its folders. It is empty for a digest that stands alone.
    path: String,
    checksum: Checksum,
}

/// `path` leads from the SUMS file's folder to the image, where one holds the other.
pub(crate) fn look_up(sums: &str, name: &str, path: Option<&str>) -> Result<Checksum, Failure> {
    let entries = entries(sums);
    // A file about one image may call it by its build, while the URL calls it `latest`. A wrong digest still fails.
    let is_about_one_image = entries.iter().all(|entry| entry.path == entries[0].path);
    let surest_first: [&dyn Fn(&str) -> bool; 4] = [
        &|listed| Some(listed) == path,
        &|listed| listed == name,
        &|listed| listed.rsplit('/').next() == Some(name),
        &|_| is_about_one_image,
    ];
    for is_the_image in surest_first {
        let found = || entries.iter().filter(|entry| is_the_image(&entry.path)).map(|entry| &entry.checksum);
        let Some(strongest) = found().max_by_key(|checksum| checksum.algorithm) else { continue };
        if found().any(|other| other.algorithm == strongest.algorithm && other != strongest) {
            return Err(failed(format!("it has different digests for {name}")).hint("give the digest itself"));
        }
        return Ok(strongest.clone());
    }
    Err(failed(format!("it has no SHA-256 or SHA-512 for {name}")).hint(WHAT_IS_ACCEPTED))
}

fn entries(sums: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut heading = None;
    for line in sums.split(['\n', '\r']).map(str::trim) {
        // Gentoo and Flatcar name each hash in a heading. Only that tells a BLAKE2B digest from a SHA-512.
        heading = line.strip_prefix("# ").and_then(|rest| rest.strip_suffix(" HASH")).or(heading);
        if let Some((path, checksum)) = gnu(line, heading).or_else(|| bsd(line)).or_else(|| tag_first(line)) {
            entries.push(Entry { path: path.replace('\\', "/").trim_start_matches("./").into(), checksum });
        }
    }
    entries
}

/// `DIGEST  NAME`, `DIGEST *NAME`, or a digest alone.
fn gnu<'a>(line: &'a str, tag: Option<&str>) -> Option<(&'a str, Checksum)> {
    let (digits, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    Some((name.trim_start().trim_start_matches('*'), Checksum::new(tag, digits)?))
}

/// `TAG (NAME) = DIGEST`. OpenSSL leaves out the spaces, and for a pipe the tag too.
fn bsd(line: &str) -> Option<(&str, Checksum)> {
    let (tag, rest) = line.split_once('(')?;
    let (name, digits) = rest.rsplit_once('=')?;
    let tag = Some(tag.trim()).filter(|tag| !tag.is_empty());
    Some((name.trim_end().strip_suffix(')')?, Checksum::new(tag, digits.trim())?))
}

/// `sha256:DIGEST`, or `SHA256  DIGEST  NAME` as PowerShell's `Get-FileHash` prints it.
fn tag_first(line: &str) -> Option<(&str, Checksum)> {
    let (tag, rest) = line.split_once([':', ' '])?;
    gnu(rest.trim_start(), Some(tag))
}
