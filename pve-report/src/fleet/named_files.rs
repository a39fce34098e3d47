//! Puts what `ssh_keys_file` and `user_data_file` name into the record, in place of those two fields.

use std::fs::File;

use anyhow::anyhow;
use pvepipe_record::{CloudInit, Code, Failure, ssh_keys};
use serde_json::Value;

use super::paths::Folder;
use super::text;
use crate::batch::Object;

const KEYS_FILE: &str = "ssh_keys_file";
const USER_DATA_FILE: &str = "user_data_file";

pub fn read_into(record: &mut Object, folder: &Folder) -> Result<(), Failure> {
    let Some(Value::Object(cloud_init)) = record.get_mut("cloud_init") else { return Ok(()) };
    if let Some(path) = take_path(cloud_init, KEYS_FILE)? {
        let keys = read(folder, KEYS_FILE, &path, public_keys)?;
        add_keys(cloud_init, keys);
    }
    if let Some(path) = take_path(cloud_init, USER_DATA_FILE)? {
        if cloud_init.get("user_data").is_some_and(|text| !text.is_null()) {
            let hint = "keep one of them; null takes a default away";
            return Err(refusal(USER_DATA_FILE, "is given together with `user_data`").hint(hint));
        }
        let convert = if is_verbatim(cloud_init) { exact_text } else { text::decode };
        let user_data = read(folder, USER_DATA_FILE, &path, convert)?;
        cloud_init.insert("user_data".into(), user_data.into());
    }
    Ok(())
}

fn take_path(cloud_init: &mut Object, key: &str) -> Result<Option<String>, Failure> {
    // A path is shown in messages, so a file's contents must not pass for one.
    let is_a_path = |text: &str| !text.is_empty() && !text.contains('\n') && !ssh_keys::is_private(text);
    match cloud_init.shift_remove(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(path)) if is_a_path(&path) => Ok(Some(path)),
        Some(_) => {
            let hint = format!("name one file; the text itself goes in `{}`", key.trim_end_matches("_file"));
            Err(refusal(key, "is not a file's path").hint(hint))
        }
    }
}

fn read<T>(folder: &Folder, key: &str, path: &str, convert: fn(&[u8]) -> anyhow::Result<T>) -> Result<T, Failure> {
    let path = folder.resolve(&format!("cloud_init.{key}"), path)?;
    let blame = |cause: String, hint: &str| refusal(key, &format!("{}: {cause}", path.display())).hint(hint);
    let unusable = |cause: anyhow::Error| blame(cause.to_string(), "correct that file, or name another");
    let file = File::open(&path).map_err(|error| {
        blame(
            format!("cannot be read: {error}"),
            "a path starts from the file that names it, or with ~/ from your home",
        )
    })?;
    let bytes = text::read_bytes(file, CloudInit::MAX_USER_DATA_BYTES).map_err(unusable)?;
    if bytes.trim_ascii().is_empty() {
        return Err(unusable(anyhow!("is empty: did the command that writes it fail?")));
    }
    convert(&bytes).map_err(unusable)
}

fn public_keys(bytes: &[u8]) -> anyhow::Result<Vec<String>> {
    let text = text::decode(bytes)?;
    ssh_keys::check(&text).map_err(|cause| anyhow!(cause))?;
    Ok(ssh_keys::lines(&[text]))
}

/// With its byte order mark and its line endings. A record is JSON, and can hold only UTF-8 unchanged.
fn exact_text(bytes: &[u8]) -> anyhow::Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| anyhow!("is not UTF-8, which `verbatim` needs: save it as UTF-8"))
}

/// They follow the record's own. If those are no list, the record's check will say so.
fn add_keys(cloud_init: &mut Object, keys: Vec<String>) {
    match cloud_init.entry("ssh_keys").or_insert(Value::Null) {
        Value::Array(own) => own.extend(keys.into_iter().map(Value::from)),
        none @ Value::Null => *none = keys.into(),
        _ => {}
    }
}

/// As everywhere in a record, a boolean may be quoted.
fn is_verbatim(cloud_init: &Object) -> bool {
    cloud_init.get("verbatim").is_some_and(|flag| *flag == true || flag.as_str().map(str::trim) == Some("true"))
}

fn refusal(key: &str, cause: &str) -> Failure {
    Failure::new(Code::InvalidRecord, format!("cloud_init.{key}: {cause}"))
}
