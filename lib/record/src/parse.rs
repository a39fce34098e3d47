//! From a JSON object to a checked record.

use serde_json::{Map, Value};

use crate::{Code, Failure, Record};

impl Record {
    /// Reads and checks a record. A `null` is the same as a field left out.
    pub fn from_json(object: &Map<String, Value>) -> Result<Self, Failure> {
        let without_meta = object.iter().filter(|(key, _)| *key != "meta");
        let mut value = Value::Object(without_meta.map(|(key, value)| (key.clone(), value.clone())).collect());
        drop_nulls(&mut value);
        let mut record: Self = serde_path_to_error::deserialize(value).map_err(|error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            match unknown_name(&cause) {
                Some((what, hint)) => Failure::new(Code::InvalidRecord, format!("{path}: {what}")).hint(hint),
                None if crate::ssh_keys::is_private(&cause) => {
                    Failure::new(Code::InvalidRecord, format!("{path}: holds a private key, which has no place here"))
                }
                None => Failure::new(Code::InvalidRecord, format!("{path}: {cause}")),
            }
        })?;
        record.meta = object.get("meta").cloned();
        match crate::validate::problems(&record) {
            problems if problems.is_empty() => Ok(record),
            problems => Err(Failure::new(Code::InvalidRecord, problems.join("; "))),
        }
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(object) => {
            object.retain(|_, value| !value.is_null());
            object.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a short cause and a suggestion.
fn unknown_name(cause: &str) -> Option<(&str, String)> {
    let (what, expected) = cause.split_once(", expected ").filter(|_| cause.starts_with("unknown "))?;
    let typed = what.split('`').nth(1)?;
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let hint = match suggestion(typed, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.contains(&"meta") => "your own data goes under `meta`; `pve-vm --schema` lists the fields".into(),
        None => format!("use one of: {}", known.join(", ")),
    };
    Some((what, hint))
}

/// The known name that `typed` is most likely a slip for.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_ascii_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.82).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
