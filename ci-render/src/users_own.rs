//! Tells what kind of text `cloud_init.user_data` is, and reads it.

use pvepipe_record::{Code, Failure};
use pvepipe_seed::read_yaml;
use pvepipe_seed::yaml::Yaml;

use crate::passwords;

pub enum UsersOwn {
    /// Always a map.
    Config(Yaml),
    Script(String),
}

/// How cloud-init's other formats start. Most would pass for a YAML comment.
const OTHER_FORMATS: [(&str, &str); 8] = [
    ("## template:", "a Jinja template"),
    ("#cloud-boothook", "a boothook"),
    ("#cloud-config-archive", "a cloud-config archive"),
    ("#cloud-config-jsonp", "a JSON patch"),
    ("#include", "an include file"),
    ("#part-handler", "a part handler"),
    ("content-type:", "a MIME archive"),
    ("mime-version:", "a MIME archive"),
];

pub fn read(text: &str) -> Result<UsersOwn, Failure> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let start = text.trim_start();
    if start.starts_with("#!") {
        return Ok(UsersOwn::Script(start.into()));
    }
    let first_line = start.lines().next().unwrap_or_default().to_ascii_lowercase();
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(header, _)| first_line.starts_with(header)) {
        return Err(refusal(format!("is {format}, which cannot be merged"), "give a cloud-config or a #! script"));
    }
    match read_yaml::read(&text).map_err(|cause| refusal(cause, "correct the YAML"))? {
        None => Ok(UsersOwn::Config(Yaml::Map(Vec::new()))),
        Some(config @ Yaml::Map(_)) => match passwords::first_in_plain_text(&config) {
            None => Ok(UsersOwn::Config(config)),
            Some(place) => Err(refusal(
                format!("`{place}` holds a password in plain text, which anyone with the seed could read"),
                "put a hash from `openssl passwd -6` in cloud_init.password_hash, or in a user's `hashed_passwd`",
            )),
        },
        Some(_) => Err(refusal(
            "is neither a cloud-config with keys nor a #! script",
            "give the text itself, not a file's name or base64, as in \"packages: [nginx]\"",
        )),
    }
}

pub fn refusal(cause: impl std::fmt::Display, hint: impl Into<String>) -> Failure {
    Failure::new(Code::InvalidRecord, format!("cloud_init.user_data: {cause}")).hint(hint)
}
