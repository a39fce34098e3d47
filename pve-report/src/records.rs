//! The gate between a flow's two halves: all records are good and are printed in order, or none is.

use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use pvepipe_filter::{EXIT_FAILED, say};
use pvepipe_record::{Record, targets};
use serde_json::{Value, json};

use crate::batch::{Batch, Object, WITHIN_A_RUN, forget};

#[derive(Args)]
pub struct Options {
    /// Files of records, in JSON or as .yaml or .yml; stdin by default, or as -
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Print only the record of this NAME or STACK/NAME; one that matches nothing is an error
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
    /// Also refuse what is plainly a slip for this verb: a blank file, a plan's records, a target in doubt
    #[arg(long)]
    verb: Option<Verb>,
    /// Bind the records to the plan in this file: later stages stop and free only what it showed
    #[arg(long, value_name = "FILE")]
    accept: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Verb {
    Plan,
    Apply,
    Destroy,
    Replace,
    Restart,
    Status,
    Sync,
    Prune,
    Upgrade,
    Snapshot,
    Rollback,
}

/// What a plan has put at stake, by each record's full name.
type Stakes = HashMap<String, Vec<String>>;

pub fn run(options: &Options) -> anyhow::Result<u8> {
    let accepted = options.accept.as_deref().map(read_stakes).transpose()?;
    let (mut batch, mut problems) = (Batch::default(), Vec::new());
    let stdin = ["-".to_owned()];
    let on_terminal = io::stdout().is_terminal();
    for file in if options.files.is_empty() { &stdin[..] } else { &options.files } {
        let is_blank =
            crate::fleet::read(&mut batch, file, |object| edit(object, options, accepted.as_ref(), on_terminal))?;
        let name = if file == "-" { "stdin" } else { file };
        let slip = format!("{name} holds no records: did the command that wrote it fail? For none, put [] in it");
        match options.verb {
            // With no record, all that these two verbs see is unnamed, and nothing differs.
            Some(Verb::Status | Verb::Prune) if is_blank && options.fresh => problems.push(slip),
            _ if !is_blank || file == "-" || file == "/dev/null" => {}
            None | Some(Verb::Plan) => say::warn("", slip),
            Some(_) => problems.push(slip),
        }
    }
    if options.verb == Some(Verb::Status) && options.fresh && options.stack.is_none() && batch.items.is_empty() {
        problems.push("with no record, there is no stack to look at: name it with -var stack=NAME".into());
    }
    batch.sort();
    for record in batch.records() {
        record.status.error.iter().for_each(|error| say::problem(&record.label(), &error.problem));
    }
    problems.extend(problems_of(&batch.records().collect::<Vec<_>>(), options));
    problems.iter().for_each(|problem| say::error("", problem));
    if !problems.is_empty() || batch.records().any(|record| record.status.error.is_some()) {
        return Ok(EXIT_FAILED);
    }
    batch.items.retain(|item| options.target.is_empty() || item.record.is_among(&options.target));
    batch.print();
    Ok(0)
}

fn read_stakes(file: &str) -> anyhow::Result<Stakes> {
    let mut plan = Batch::default();
    plan.read(file, |_| {})?;
    let mut stakes = Stakes::new();
    // One image can be on several nodes, each with a record of the same name.
    for record in plan.into_records() {
        stakes.entry(record.full_name()).or_default().extend(record.status.at_stake);
    }
    Ok(stakes)
}

fn edit(object: &mut Object, options: &Options, accepted: Option<&Stakes>, on_terminal: bool) {
    if options.fresh {
        forget(object, &["changes", "notes", "error", "rolling", "download", "first_boot", "at_stake"]);
        forget(object, &["planned", "stray", "snapshots", "missing", "k3s"]);
        forget(object, &WITHIN_A_RUN);
    }
    if let Some(stack) = options.stack.as_deref().filter(|_| object.get("stack").is_none_or(Value::is_null)) {
        object.insert("stack".into(), stack.into());
    }
    if options.dry_run {
        set_status(object, "dry_run", true.into());
    }
    if let Some(accepted) = accepted
        && let Ok(record) = Record::from_json(object)
    {
        set_status(object, "accepted", json!(accepted.get(&record.full_name()).cloned().unwrap_or_default()));
    }
    // Pages of escaped YAML would bury the settings that the reader came for.
    if let Some(Value::Object(cloud_init)) = object.get_mut("cloud_init").filter(|_| on_terminal) {
        cloud_init.shift_remove("rendered");
    }
}

fn set_status(object: &mut Object, field: &str, value: Value) {
    if let status @ (Value::Null | Value::Object(_)) = object.entry("status").or_insert(Value::Null) {
        status[field] = value;
    }
}

fn problems_of(records: &[&Record], options: &Options) -> Vec<String> {
    let mut seen = HashSet::new();
    let named = records.iter().filter_map(|record| Some((record.stack(), record.name.as_deref()?)));
    let repeated = named.filter(|&vm| !seen.insert(vm));
    let mut problems: Vec<_> = repeated
        .map(|(stack, name)| format!("two records name the VM {name} of the stack {stack}: keep one"))
        .collect();
    problems.extend(targets::check_known(records, &options.target).err().map(|error| error.to_string()));
    problems.extend(targets::rename_clashes(records).into_iter().map(|(_, clash)| clash));
    if options.verb.is_some_and(|verb| ![Verb::Plan, Verb::Apply, Verb::Status].contains(&verb)) {
        problems.extend(
            targets::check_beyond_doubt(records, &options.target, options.stack.as_deref())
                .err()
                .map(|error| error.to_string()),
        );
    }
    let writes = options.verb.is_some_and(|verb| verb != Verb::Plan && verb != Verb::Status);
    if let Some(dry) = records.iter().find(|record| writes && record.status.dry_run) {
        let remedy = "use the records that the plan was made from, or reset these with jq 'del(.status)'";
        problems.push(format!("{} is from a plan or a dry run, so nothing would be done: {remedy}", dry.label()));
    }
    problems
}
