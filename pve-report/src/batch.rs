//! All of the input: each record with the text that it goes on as, so that nothing that we do not know is lost.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, IsTerminal, Read};

use anyhow::{anyhow, bail};
use pvepipe_filter::input::Objects;
use pvepipe_filter::{print_line, say};
use pvepipe_record::{CloudInit, Failure, Record, RecordError, Seed};
use serde_json::{Map, Value};

pub const MAX_BYTES: usize = 32 << 20;

pub const EXAMPLE: &str = r#"Example:
  echo '{"name": "web1", "node": "pve1", "template": 9000}' | pve-clone --dry-run | pve-report plan"#;

pub type Object = Map<String, Value>;

pub struct Item {
    /// Empty for an invalid record, which may hold a secret in the wrong place.
    line: String,
    /// Without the bulky fields that no report reads.
    pub record: Record,
}

#[derive(Default)]
pub struct Batch {
    pub items: Vec<Item>,
    bytes: usize,
}

impl Batch {
    /// Adds the records of a file, or of stdin for `-`, each changed by `edit` first. Gives whether it was blank.
    pub fn read(&mut self, file: &str, edit: impl Fn(&mut Object)) -> anyhow::Result<bool> {
        let (name, source) = open(file)?;
        let mut objects = Objects::new(source);
        for object in objects.by_ref() {
            let mut object = object.map_err(|cause| anyhow!("{name}: {cause}"))?;
            edit(&mut object);
            let checked = Record::from_json(&object);
            self.add(name, object, checked)?;
        }
        Ok(objects.is_blank())
    }

    /// Adds an object of the file `name`, with the record that it is, or the reason why it is none.
    pub fn add(&mut self, name: &str, object: Object, checked: Result<Record, Failure>) -> anyhow::Result<()> {
        let item = Item::new(object, checked);
        self.bytes += item.line.len();
        if self.bytes > MAX_BYTES {
            bail!("{name}: more than 32 MiB of records: split the input");
        }
        self.items.push(item);
        Ok(())
    }

    pub fn sort(&mut self) {
        self.items.sort_by_cached_key(|item| (Natural(item.record.label()), item.record.stack().to_owned()));
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.items.iter().map(|item| &item.record)
    }

    pub fn into_records(self) -> Vec<Record> {
        self.items.into_iter().map(|item| item.record).collect()
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.items.iter().map(|item| item.line.as_str()).filter(|line| !line.is_empty())
    }

    pub fn print(&self) {
        self.lines().for_each(print_line);
    }

    /// Shows the errors that no earlier stage has.
    pub fn show_invalid(&self) {
        for item in self.items.iter().filter(|item| item.line.is_empty()) {
            item.record.status.error.iter().for_each(|error| say::problem(&item.record.label(), &error.problem));
        }
    }
}

/// A file, or stdin for `-`, with its name for messages.
pub fn open(file: &str) -> anyhow::Result<(&str, Box<dyn Read>)> {
    Ok(match file {
        "-" if io::stdin().is_terminal() => bail!("expected records on stdin\n{EXAMPLE}"),
        "-" => ("stdin", Box::new(io::stdin())),
        _ => (file, Box::new(File::open(file).map_err(|error| anyhow!("{file}: {error}"))?)),
    })
}

impl Item {
    fn new(object: Object, checked: Result<Record, Failure>) -> Self {
        match checked {
            Ok(record) => Self {
                line: Value::Object(object).to_string(),
                record: Record { meta: None, cloud_init: record.cloud_init.as_ref().map(without_content), ..record },
            },
            Err(failure) => {
                let mut record = Record::remains_of(&object);
                // A tool that refused the record has already taken the secrets out of it.
                let line =
                    if record.status.error.is_some() { Value::Object(object).to_string() } else { String::new() };
                record.status.error.get_or_insert_with(|| RecordError::new("pve-report", &failure));
                Self { line, record }
            }
        }
    }
}

/// A report needs to know only whether the seed may be ejected.
fn without_content(cloud_init: &CloudInit) -> CloudInit {
    CloudInit { seed: Seed { keep: cloud_init.keeps_its_seed(), ..Seed::default() }, ..CloudInit::default() }
}

/// What one stage tells another within a run, and what must not steer a later one.
pub const WITHIN_A_RUN: [&str; 5] = ["preview", "uploaded_seed", "holder", "claims", "accepted"];

/// Removes these fields from a record's status.
pub fn forget(object: &mut Object, fields: &[&str]) {
    if let Some(Value::Object(status)) = object.get_mut("status") {
        status.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

/// A name that sorts as people expect: node-2 before node-10.
#[derive(PartialEq, Eq)]
struct Natural(String);

impl Natural {
    fn parts(&self) -> impl Iterator<Item = (u8, usize, &[u8])> {
        let runs = self.0.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { b'0' } else { run[0] }, run.len(), run))
    }
}

impl Ord for Natural {
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts().cmp(other.parts())
    }
}

impl PartialOrd for Natural {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
