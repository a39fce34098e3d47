//! Public keys as people paste them: several to a string, with options, comments and stray white space.

use ssh_key::{HashAlg, PublicKey};

use crate::short_hash;

/// One key a line, trimmed, without blank lines, comments or repeats.
pub fn lines(entries: &[String]) -> Vec<String> {
    let mut keys = Vec::new();
    for line in entries.iter().flat_map(|entry| entry.lines()) {
        let line = line.trim_start_matches('\u{feff}').trim().to_owned();
        if !line.is_empty() && !line.starts_with('#') && !keys.contains(&line) {
            keys.push(line);
        }
    }
    keys
}

pub fn is_private(text: &str) -> bool {
    text.contains("PRIVATE KEY") || text.contains("PuTTY-User-Key-File")
}

/// Why `entry` is not a list of public keys. The text is never repeated, in case it is a secret.
pub fn check(entry: &str) -> Result<(), String> {
    if is_private(entry) {
        return Err("is a private key: give the public one, from the file that ends in .pub".into());
    }
    if entry.contains("BEGIN SSH2 PUBLIC KEY") {
        return Err("is in RFC 4716 form: convert it with `ssh-keygen -i -f FILE`".into());
    }
    let keys = lines(&[entry.to_owned()]);
    if keys.is_empty() {
        return Err("holds no key: is the file that it came from missing or empty?".into());
    }
    match keys.iter().position(|line| !holds_a_key(line)) {
        None => Ok(()),
        Some(index) => Err(format!(
            "key {} is not an OpenSSH public key: give the whole line, as in `ssh-ed25519 AAAA… you@host`",
            index + 1
        )),
    }
}

fn holds_a_key(line: &str) -> bool {
    !line.contains(|c: char| c.is_control() && c != '\t') && split(line).is_some()
}

/// A line of `authorized_keys`.
pub struct Parts<'a> {
    pub options: &'a str,
    /// The key's type and its base64.
    pub key: String,
    pub comment: Vec<&'a str>,
}

/// Options may stand before the key and hold quoted spaces, so this looks for the key at every word.
pub fn split(line: &str) -> Option<Parts<'_>> {
    let words: Vec<_> = line.split_whitespace().collect();
    let start = words.windows(2).position(|pair| PublicKey::from_openssh(&pair.join(" ")).is_ok())?;
    let (kind, base64) = (words[start], words[start + 1]);
    let options = line.split_once(base64)?.0.trim_end().strip_suffix(kind)?.trim();
    Some(Parts { options, key: format!("{kind} {base64}"), comment: words[start + 2..].to_vec() })
}

/// Tells the key on a line from others, whatever its options and its comment. Marks store it.
pub fn id(line: &str) -> Option<String> {
    Some(short_hash(split(line)?.key)[..8].into())
}

/// As ssh shows it: `SHA256:…`.
pub fn fingerprint(line: &str) -> Option<String> {
    Some(PublicKey::from_openssh(&split(line)?.key).ok()?.fingerprint(HashAlg::Sha256).to_string())
}
