//! Refuses Jinja, `#include` and MIME that cloud-init would pass over, with at most a line in the guest's log.

use pvepipe_record::text::without_bom_and_cr;
use pvepipe_record::{Failure, GuestFormat};

use crate::users_own::refusal;

pub fn check(format: GuestFormat, text: &str) -> Result<(), Failure> {
    let text = without_bom_and_cr(text).trim_start().to_ascii_lowercase();
    match format {
        GuestFormat::Jinja if !says_what_it_makes(&text) => Err(refusal(
            "is a Jinja template that does not say what it makes",
            "put #cloud-config, or a script's #! line, on its second line",
        )),
        GuestFormat::Include if !lists_only_urls(&text) => Err(refusal(
            "is an include file, and not a list of URLs",
            "put one URL on each line after #include; if that line is a comment, put #cloud-config above it",
        )),
        GuestFormat::Mime if !has_parts(&text) => Err(refusal(
            "is a MIME archive in which no part can be found",
            "give the whole file, as `cloud-init devel make-mime` writes it",
        )),
        _ => Ok(()),
    }
}

/// A Jinja tag may give the header, so that is let through.
fn says_what_it_makes(template: &str) -> bool {
    let body = template.split_once('\n').map_or("", |(_, body)| body.trim_start());
    ["#cloud-config", "#!", "#cloud-boothook", "{%", "{#", "{{"].iter().any(|start| body.starts_with(start))
}

/// A URL may stand on the `#include` line too, and may be a path in the guest.
fn lists_only_urls(text: &str) -> bool {
    let entries =
        text.lines().map(|line| line.trim_start_matches("#include-once").trim_start_matches("#include").trim());
    let urls: Vec<_> = entries.filter(|entry| !entry.is_empty() && !entry.starts_with('#')).collect();
    !urls.is_empty() && urls.iter().all(|url| url.contains("://") || url.starts_with('/'))
}

fn has_parts(archive: &str) -> bool {
    let Some((headers, body)) = archive.split_once("\n\n") else { return false };
    if !headers.contains("multipart/") {
        return !body.trim().is_empty();
    }
    let Some((_, rest)) = headers.split_once("boundary=") else { return false };
    let boundary = rest.trim_start_matches('"').split(['"', ';', '\n']).next().unwrap_or_default();
    body.lines().any(|line| line.trim_end().strip_prefix("--") == Some(boundary.trim_end()))
}
