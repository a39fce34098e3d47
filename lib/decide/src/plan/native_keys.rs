//! SSH keys in the `sshkeys` setting.
//!
//! Proxmox writes each into the guest's YAML without quotes. A key with `: ` in it is then read as a map, and cloud-init
//! installs no key at all.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pvepipe_record::{Code, Failure, ssh_keys};

/// Proxmox wants the keys percent-encoded once more inside the form.
pub fn encode(keys: &[String]) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let lines: Vec<_> = keys.iter().map(|key| cleaned(key)).collect();
    utf8_percent_encode(&lines.join("\n"), ESCAPED).to_string()
}

pub fn decode(encoded: &str) -> Vec<String> {
    ssh_keys::lines(&[percent_decode_str(encoded).decode_utf8_lossy().into_owned()])
}

/// Whether YAML reads this as the text that it is, given that more text may follow.
fn is_plain_yaml(text: &str) -> bool {
    let is_other_space = |c: char| c.is_whitespace() && c != ' ';
    !(text.contains(": ") || text.ends_with(':') || text.contains(is_other_space))
}

/// The key, with a comment that YAML reads as text.
pub fn cleaned(line: &str) -> String {
    let Some(parts) = ssh_keys::split(line).filter(|_| !is_plain_yaml(line)) else { return line.into() };
    let comment = parts.comment.iter().map(|word| word.trim_end_matches(':'));
    let words: Vec<_> =
        [parts.options, &parts.key].into_iter().chain(comment).filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

/// A key's options say what it may do, so they cannot be cleaned as its comment is.
pub fn check(encoded: &str) -> Result<(), Failure> {
    // YAML would cut the line off at ` #`.
    let is_unfit = |options: &str| !is_plain_yaml(options) || options.contains(" #");
    let has_unfit_options = |line: &String| ssh_keys::split(line).is_some_and(|parts| is_unfit(parts.options));
    let Some(index) = decode(encoded).iter().position(has_unfit_options) else { return Ok(()) };
    let message = format!(
        "the options of SSH key {} hold `: `, ` #` or a tab, which `native` delivery cannot pass to the guest",
        index + 1
    );
    Err(Failure::new(Code::InvalidRecord, message).hint(r#"set cloud_init.delivery to "iso""#))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX";

    #[test]
    fn only_a_comment_that_yaml_would_misread_is_changed() {
        for (comment, expected) in [
            (" work: laptop", " work laptop"),
            (" me@host:", " me@host"),
            (" a:: b : c", " a b c"),
            ("\tme", " me"),
            (" SHA256:abc  two spaces", " SHA256:abc  two spaces"),
            ("", ""),
        ] {
            assert_eq!(cleaned(&format!("{KEY}{comment}")), format!("{KEY}{expected}"));
        }
    }

    #[test]
    fn options_are_kept_as_they_are_or_refused() {
        let with = |options: &str| encode(&[format!("{options} {KEY} x: y")]);
        let fit = r#"from="fd00::1",command="echo  hi""#;
        assert_eq!((decode(&with(fit)), check(&with(fit))), (vec![format!("{fit} {KEY} x y")], Ok(())));
        for unfit in [r#"command="echo a: b""#, r#"command="true # no""#] {
            assert_eq!(check(&with(unfit)).unwrap_err().code, Code::InvalidRecord);
        }
    }
}
