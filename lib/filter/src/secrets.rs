//! A refused record still goes down the pipe and into saved files, so what may be a secret is taken out of it.

use pvepipe_record::{ssh_keys, url};
use serde_json::{Map, Value};

pub fn withhold_secrets(object: &mut Map<String, Value>) {
    object.iter_mut().for_each(|(key, value)| withhold(key, value));
}

fn withhold(key: &str, value: &mut Value) {
    match value {
        Value::String(text) if may_be_secret(&key.to_ascii_lowercase(), text) => *text = "(withheld)".into(),
        Value::Array(items) => items.iter_mut().for_each(|item| withhold(key, item)),
        Value::Object(object) if key != "meta" && key != "status" => withhold_secrets(object),
        _ => {}
    }
}

fn may_be_secret(key: &str, text: &str) -> bool {
    let is_hash = text.starts_with('$');
    let is_named_so = ["passw", "token", "secret"].iter().any(|word| key.contains(word));
    let is_document = key == "user_data" || text.contains([':', '\n']);
    let is_url = text.contains("://") && !text.contains('\n');
    (is_named_so && !is_hash)
        || (is_document && text.contains("passw"))
        || (is_url && text.split([',', '|']).chain([text]).any(url::holds_credential))
        || ssh_keys::is_private(text)
}
