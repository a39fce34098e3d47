//! From a JSON object to a checked record.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Code, Failure, Record, Status};

impl Record {
    /// Reads and checks a record. A `null` is the same as a field left out.
    pub fn from_json(object: &Map<String, Value>) -> Result<Self, Failure> {
        let without_meta = object.iter().filter(|(key, _)| *key != "meta");
        let mut value = Value::Object(without_meta.map(|(key, value)| (key.clone(), value.clone())).collect());
        drop_nulls(&mut value);
        if let Some(field) = list_for_object(&value) {
            return Err(Failure::new(Code::InvalidRecord, format!("{field}: expected an object, not a list")));
        }
        let mut record: Self = serde_path_to_error::deserialize(value).map_err(|error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            match unknown_name(&cause) {
                Some((what, hint)) => Failure::new(Code::InvalidRecord, format!("{path}: {what}")).hint(hint),
                None => Failure::new(Code::InvalidRecord, format!("{path}: {}", without_value(&cause))),
            }
        })?;
        record.meta = object.get("meta").cloned();
        match crate::validate::problems(&record) {
            problems if problems.is_empty() => Ok(record),
            problems => Err(Failure::new(Code::InvalidRecord, problems.join("; "))),
        }
    }

    /// For an object that is no valid record: its name, and each part of its status that can be read.
    pub fn remains_of(object: &Map<String, Value>) -> Self {
        let mut fields = object.get("status").and_then(Value::as_object).cloned().unwrap_or_default();
        // However it was spelled, a dry run must not turn into a real one.
        let dry_run = fields.get("dry_run").is_some_and(|flag| !flag.is_null() && *flag != false);
        fields.retain(|key, value| Status::deserialize(json!({key: value})).is_ok());
        let status = Status { dry_run, ..Status::deserialize(Value::Object(fields)).unwrap_or_default() };
        Self { name: object.get("name").and_then(Value::as_str).map(str::to_owned), status, ..Self::default() }
    }
}

/// serde would fill an object's fields from a list, by position.
fn list_for_object(record: &Value) -> Option<&'static str> {
    const OBJECTS: [&str; 14] = [
        "cdrom",
        "clone",
        "cloud_init",
        "cloud_init.qfence",
        "cloud_init.qfence.mirrors",
        "cloud_init.qfence.repo",
        "cloud_init.rendered",
        "cloud_init.seed",
        "cloud_init.snippet",
        "image",
        "k3s",
        "status",
        "status.error",
        "vmid_range",
    ];
    let is_list = |value: &Value| value.as_array().is_some_and(|items| !items.is_empty());
    let items = |field: &str| record[field].as_array().into_iter().flatten();
    let has_a_list_for_a_route = |nic: &Value| nic["routes"].as_array().into_iter().flatten().any(is_list);
    let own = OBJECTS.into_iter().find(|path| is_list(path.split('.').fold(record, |value, key| &value[key])));
    own.or_else(|| items("nics").any(is_list).then_some("nics[]"))
        .or_else(|| items("nics").any(has_a_list_for_a_route).then_some("nics[].routes[]"))
        .or_else(|| items("disks").any(is_list).then_some("disks[]"))
        .or_else(|| items("disks").any(|disk| is_list(&disk["mount"])).then_some("disks[].mount"))
}

/// One of serde's complaints, without the text that it quotes if that may be a secret in the wrong place.
pub fn without_value(cause: &str) -> String {
    match cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid type: string")) {
        _ if crate::ssh_keys::is_private(cause) => "holds a private key, which has no place here".into(),
        Some((_, expected)) => format!("expected {expected}, not text"),
        None if cause.contains("\\n") => "cannot hold text of several lines".into(),
        None => cause.into(),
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
        _ if ["ssh_keys_file", "user_data_file"].contains(&typed) => {
            "it goes under `cloud_init`, and `pve-report records` reads it: pass the record through that first".into()
        }
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.contains(&"meta") => "your own data goes under `meta`; `pve-vm --schema` lists the fields".into(),
        None => format!("use one of: {}", known.join(", ")),
    };
    Some((what, hint))
}

/// The known name that `typed` is most likely a slip for. Between equals there is no guess.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_ascii_lowercase()), name));
    let close: Vec<_> = scored.filter(|(score, _)| *score > 0.82).collect();
    let &(best, name) = close.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    close.iter().all(|&(score, other)| score < best || other == name).then_some(name)
}
