//! Tells what kind of text `cloud_init.user_data` is, and reads it.

use pvepipe_record::text::without_bom_and_cr;
use pvepipe_record::{Code, Failure};
use pvepipe_seed::read_yaml;
use pvepipe_seed::yaml::Yaml;

use crate::{other_formats, passwords};

pub enum UsersOwn {
    /// Always a map.
    Config(Yaml),
    Script(String),
}

pub fn is_another_format(text: &str) -> bool {
    let text = without_bom_and_cr(text);
    other_formats::by_first_line(text.trim_start()).is_some()
        || read_yaml::read(&text).ok().flatten().and_then(|config| other_formats::by_keys(&config)).is_some()
}

pub fn read(text: &str) -> Result<UsersOwn, Failure> {
    let text = without_bom_and_cr(text);
    let start = text.trim_start();
    if let Some(format) = other_formats::by_first_line(start) {
        return Err(other_format(format));
    }
    if start.starts_with("#!") {
        return Ok(UsersOwn::Script(start.into()));
    }
    let unreadable = |cause| match other_formats::by_first_document(&text) {
        Some(format) => other_format(format),
        None => refusal(cause, syntax_hint(&text)),
    };
    match read_yaml::read(&text).map_err(unreadable)? {
        None => Ok(UsersOwn::Config(Yaml::Map(Vec::new()))),
        Some(config @ Yaml::Map(_)) => check(&config).map(|()| UsersOwn::Config(config)),
        Some(_) => Err(refusal(
            "is neither a cloud-config with keys nor a #! script",
            "give the text itself, not a file's name or base64, as in \"packages: [nginx]\"",
        )),
    }
}

/// Pasted text brings flaws that cannot be seen, and that the parser does not name.
fn syntax_hint(text: &str) -> &'static str {
    if text.trim_start().starts_with("```") {
        "take out the ``` lines around the YAML"
    } else if text.contains('\u{a0}') {
        "correct the YAML; it holds a no-break space, which YAML does not take for a space"
    } else if text.contains("\n\t") {
        "correct the YAML, and indent it with spaces, not tabs"
    } else {
        "correct the YAML"
    }
}

fn check(config: &Yaml) -> Result<(), Failure> {
    if let Some(format) = other_formats::by_keys(config) {
        return Err(other_format(format));
    }
    match passwords::first_in_plain_text(config) {
        None => Ok(()),
        Some(place) => Err(refusal(
            format!("`{place}` holds a password in plain text, which anyone with the seed could read"),
            "put a hash from `openssl passwd -6` in cloud_init.password_hash, or in a user's `hashed_passwd`",
        )),
    }
}

fn other_format(format: &str) -> Failure {
    refusal(
        format!("is {format}, which cannot be merged into a cloud-config"),
        "give a cloud-config or a #! script; to deliver this file as it is, set cloud_init.verbatim to true",
    )
}

pub fn refusal(cause: impl std::fmt::Display, hint: impl Into<String>) -> Failure {
    Failure::new(Code::InvalidRecord, format!("cloud_init.user_data: {cause}")).hint(hint)
}
