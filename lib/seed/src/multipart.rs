//! User-data as a MIME archive: the user's own, which only the guest can work out, and then our cloud-config.
//!
//! cloud-init merges each part into the earlier ones by that part's own rule, and the usual rule replaces whole lists.
//! So ours comes last, with a rule under which neither side loses an entry.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pvepipe_record::text::without_bom_and_cr;
use pvepipe_record::{GuestFormat, short_hash};

/// Our entries go before theirs in each list, maps are merged key by key, and any other value of theirs stands.
const OUR_HEADERS: &str = "Content-Type: text/cloud-config; charset=utf-8
Content-Disposition: attachment; filename=pvepipe
Merge-Type: dict(no_replace,recurse_list)+list(prepend)
";

/// Scripts run in the order of their names, and ours is called `runcmd`.
const THEIR_NAME: &str = "Content-Disposition: attachment; filename=user-data\n";

const IN_BASE64: &str = "Content-Transfer-Encoding: base64\n";

/// What fills a line of 76 characters, the most that MIME allows.
const BYTES_A_LINE: usize = 57;

pub fn join(format: GuestFormat, theirs: &str, ours: &str) -> String {
    let theirs = without_bom_and_cr(theirs);
    let theirs = theirs.trim_start();
    let their_part = match format {
        GuestFormat::Jinja => part(&format!("Content-Type: text/jinja2; charset=utf-8\n{THEIR_NAME}"), theirs),
        GuestFormat::Include => part("Content-Type: text/x-include-url; charset=utf-8\n", theirs),
        // It has its own headers, and cloud-init reads an archive inside another.
        GuestFormat::Mime => theirs.into(),
    };
    // No text holds its own hash.
    let boundary = format!("pvepipe-{}", short_hash([theirs, ours].concat()));
    let headers = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n");
    let our_part = part(OUR_HEADERS, ours);
    format!("{headers}\n--{boundary}\n{their_part}\n--{boundary}\n{our_part}\n--{boundary}--\n")
}

/// The cloud-config that [`join`] was given.
pub(crate) fn our_config(archive: &str) -> Option<String> {
    let (parts, closing) = archive.trim_end().rsplit_once('\n')?;
    let opening = format!("\n{}\n{OUR_HEADERS}", closing.strip_suffix("--")?);
    let (_, rest) = parts.rsplit_once(&opening)?;
    match rest.strip_prefix(IN_BASE64) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded.replace('\n', "")).ok()?).ok(),
        None => rest.strip_prefix('\n').map(String::from),
    }
}

/// cloud-init garbles all but ASCII in a part that is not encoded. ASCII is left readable.
fn part(headers: &str, body: &str) -> String {
    if body.is_ascii() {
        return format!("{headers}\n{body}");
    }
    let lines: Vec<_> = body.as_bytes().chunks(BYTES_A_LINE).map(|bytes| BASE64_STANDARD.encode(bytes)).collect();
    format!("{headers}{IN_BASE64}\n{}", lines.join("\n"))
}
