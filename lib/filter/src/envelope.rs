//! A record together with the object that it came in, so that what a tool did not touch goes on exactly as it came.

use pvepipe_record::{Failure, Record, RecordError, Status, ssh_keys};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::say;

pub struct Envelope {
    object: Map<String, Value>,
    /// For an object that is no valid record, this holds only its name and status.
    pub record: Record,
    /// The error came with the record, and has been shown already.
    inherited_error: bool,
}

impl Envelope {
    pub fn open(mut object: Map<String, Value>, tool: &str, dry_run: bool) -> Self {
        let (mut record, invalid) = match Record::from_json(&object) {
            Ok(record) => (record, None),
            Err(failure) => {
                let status = object.get("status").and_then(|status| Status::deserialize(status).ok());
                object.iter_mut().for_each(|(key, value)| withhold_secrets(key, value));
                let name = object.get("name").and_then(Value::as_str).map(str::to_owned);
                (Record { name, status: status.unwrap_or_default(), ..Record::default() }, Some(failure))
            }
        };
        record.status.dry_run |= dry_run;
        record.status.error.take_if(|error| error.tool == tool);
        let mut envelope = Self { object, inherited_error: record.status.error.is_some(), record };
        if let Some(failure) = invalid.filter(|_| !envelope.inherited_error) {
            envelope.fail(tool, &failure);
        }
        envelope
    }

    pub fn has_failed(&self) -> bool {
        self.record.status.error.is_some()
    }

    pub fn fail(&mut self, tool: &str, failure: &Failure) {
        if failure.message.contains("user_data") {
            self.object.iter_mut().for_each(|(key, value)| withhold_secrets(key, value));
        }
        self.record.status.error = Some(RecordError::new(tool, failure));
    }

    /// Shows a new error, and gives the line for stdout.
    pub fn seal(self) -> String {
        let Self { mut object, record, inherited_error } = self;
        if let Some(error) = record.status.error.as_ref().filter(|_| !inherited_error) {
            // A blocked record is only the echo of another's problem.
            let shown = std::iter::once(&error.problem).chain(&error.more).filter(|problem| problem.code != "blocked");
            shown.for_each(|problem| say::problem(&record.label(), problem));
        }
        if let Some(rendered) = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.rendered.as_ref()) {
            object.entry("cloud_init").or_insert(Value::Null)["rendered"] = json!(rendered);
        }
        if record.status != Status::default() || object.contains_key("status") {
            object.insert("status".into(), json!(record.status));
        }
        Value::Object(object).to_string()
    }
}

/// A refused record still goes down the pipe and into saved files, so what may be a secret is taken out of it.
fn withhold_secrets(key: &str, value: &mut Value) {
    let secret_key = ["passw", "token", "secret"].iter().any(|word| key.contains(word));
    match value {
        Value::String(text) => {
            let login_in_url =
                text.starts_with("http") && text.split('/').nth(2).is_some_and(|host| host.contains('@'));
            let may_hold_password = key == "user_data" && text.contains("passw");
            if (secret_key && !text.starts_with('$')) || login_in_url || may_hold_password || ssh_keys::is_private(text)
            {
                *text = "(withheld)".into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| withhold_secrets(key, item)),
        Value::Object(object) if key != "meta" && key != "status" => {
            object.iter_mut().for_each(|(key, value)| withhold_secrets(key, value));
        }
        _ => {}
    }
}
