//! The voter's env file, as systemd reads it.

use pvepipe_record::{Failure, Qfence};

use super::assumptions::Assumptions;
use super::refusal::invalid;

pub fn render(qfence: &Qfence, assumptions: &Assumptions) -> Result<String, Failure> {
    let bind = qfence.bind.clone().or_else(|| qfence.address().map(|address| address.to_string()));
    let values = [
        ("id_key", Some(qfence.id.as_str())),
        ("bind_key", bind.as_deref()),
        ("peers_key", Some(qfence.peers.as_str())),
        ("bootstrap_key", Some(if qfence.bootstrap { "true" } else { "false" })),
        ("data_key", assumptions.get("data_dir")),
        ("keyring_key", assumptions.get("keyring")),
    ];
    let ours = values.into_iter().filter_map(|(name, value)| assumptions.get(name).zip(value));
    let mut lines: Vec<(&str, &str)> = Vec::new();
    for (key, value) in ours.chain(qfence.env.iter().map(|(key, value)| (key.as_str(), value.as_str()))) {
        if lines.iter().any(|(earlier, _)| *earlier == key) {
            let field = if qfence.env.contains_key(key) { "env" } else { "assumptions" };
            return Err(invalid(field, format_args!("the env file would set {key} twice"))
                .hint("pvepipe writes that key itself: set the variable behind it"));
        }
        lines.push((key, value));
    }
    Ok(lines.iter().map(|(key, value)| format!("{key}={}\n", quote(value))).collect())
}

/// systemd and the shell agree on what a backslash does between double quotes.
fn quote(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "=,:./_-[]@+".contains(c)) {
        return value.into();
    }
    let escaped = |c: char| r#"\"$`"#.contains(c).then_some('\\').into_iter().chain([c]);
    format!("\"{}\"", value.chars().flat_map(escaped).collect::<String>())
}
