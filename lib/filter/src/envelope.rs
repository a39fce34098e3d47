//! A record together with the object that it came in, so that what a tool did not touch goes on exactly as it came.

use pvepipe_record::{Code, Failure, Record, RecordError, Status};
use serde_json::{Map, Value, json};

use crate::say;
use crate::secrets::withhold_secrets;

pub struct Envelope {
    object: Map<String, Value>,
    /// For an object that is no valid record, this holds only its name and status.
    pub record: Record,
    /// The error came with the record, and has been shown already.
    inherited_error: bool,
}

impl Envelope {
    pub fn open(mut object: Map<String, Value>, tool: &str, dry_run: bool, retries: bool) -> Self {
        let (mut record, invalid) = match Record::from_json(&object) {
            Ok(record) => (record, None),
            Err(failure) => {
                withhold_secrets(&mut object);
                (Record::remains_of(&object), Some(failure))
            }
        };
        record.status.dry_run |= dry_run;
        record.status.error.take_if(|error| retries && error.tool == tool);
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
            withhold_secrets(&mut self.object);
        }
        self.record.status.error = Some(RecordError::new(tool, failure));
    }

    /// Shows a new error, and gives the line for stdout.
    pub fn seal(self) -> String {
        let Self { mut object, record, inherited_error } = self;
        if let Some(error) = record.status.error.as_ref().filter(|_| !inherited_error) {
            // A blocked record is only the echo of another's problem.
            let shown = std::iter::once(&error.problem).chain(&error.more).filter(|problem| !problem.is(Code::Blocked));
            shown.for_each(|problem| say::problem(&record.label(), problem));
        }
        if let Some(rendered) = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.rendered.as_ref()) {
            match object.entry("cloud_init").or_insert(Value::Null) {
                Value::Object(cloud_init) => drop(cloud_init.insert("rendered".into(), json!(rendered))),
                empty => *empty = json!({"rendered": rendered}),
            }
        }
        if record.status != Status::default() || object.contains_key("status") {
            object.insert("status".into(), json!(record.status));
        }
        Value::Object(object).to_string()
    }
}
