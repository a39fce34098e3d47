//! The gate between a flow's two halves: all records are good and are printed in order, or none is.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use clap::Args;
use pvepipe_filter::{EXIT_FAILED, say};
use pvepipe_record::Record;
use serde_json::Value;

use crate::batch::{Batch, Object, forget};

#[derive(Args)]
pub struct Options {
    /// Files of records; stdin by default, or as -
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Print only this VM's record; one that matches nothing is an error
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// The stack for records that name none
    #[arg(long)]
    stack: Option<String>,
    /// Forget an earlier run's changes, notes and error
    #[arg(long)]
    fresh: bool,
    /// Mark the records, so that every later stage only reads
    #[arg(long)]
    dry_run: bool,
}

pub fn run(options: &Options) -> Result<u8, String> {
    let mut batch = Batch::default();
    let stdin = ["-".to_owned()];
    let on_terminal = io::stdout().is_terminal();
    for file in if options.files.is_empty() { &stdin[..] } else { &options.files } {
        let before = batch.items.len();
        batch.read(file, |object| edit(object, options, on_terminal))?;
        if file != "-" && batch.items.len() == before {
            say::warn("", format_args!("{file} holds no records: did the command that wrote it fail?"));
        }
    }
    batch.sort();
    for record in batch.records() {
        record.status.error.iter().for_each(|error| say::problem(&record.label(), &error.problem));
    }
    let problems = problems(&batch.records().collect::<Vec<_>>(), &options.target);
    problems.iter().for_each(|problem| say::error("", problem));
    if !problems.is_empty() || batch.records().any(|record| record.status.error.is_some()) {
        return Ok(EXIT_FAILED);
    }
    batch.items.retain(|item| options.target.is_empty() || options.target.contains(&item.record.label()));
    batch.print();
    Ok(0)
}

fn edit(object: &mut Object, options: &Options, on_terminal: bool) {
    if options.fresh {
        forget(object, &["changes", "notes", "error", "preview", "rolling", "download", "first_boot"]);
    }
    if let Some(stack) = options.stack.as_deref().filter(|_| object.get("stack").is_none_or(Value::is_null)) {
        object.insert("stack".into(), stack.into());
    }
    if options.dry_run
        && let status @ (Value::Null | Value::Object(_)) = object.entry("status").or_insert(Value::Null)
    {
        status["dry_run"] = true.into();
    }
    // Pages of escaped YAML would bury the settings that the reader came for.
    if let Some(Value::Object(cloud_init)) = object.get_mut("cloud_init").filter(|_| on_terminal) {
        cloud_init.shift_remove("rendered");
    }
}

fn problems(records: &[&Record], targets: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let named = records.iter().filter_map(|record| Some((record.stack(), record.name.as_deref()?)));
    let repeated = named.filter(|&vm| !seen.insert(vm));
    let mut problems: Vec<_> = repeated
        .map(|(stack, name)| format!("two records name the VM {name} of the stack {stack}: keep one"))
        .collect();
    problems.extend(Record::check_targets(records.iter().copied(), targets).err());
    problems
}
