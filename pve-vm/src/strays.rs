//! `pve-vm strays`: passes the records on, and adds one for each thing of ours that none of them names.

use std::process::ExitCode;

use clap::Args;
use pvepipe_cluster::Cluster;
use pvepipe_filter::{EXIT_FAILED, Filter, print_line, say};
use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Failure, Record};
use pvepipe_stages::strays::{self, Scope};

#[derive(Args)]
#[group(id = "strays")]
pub struct Options {
    /// Look in this stack too, besides the records' own; may be repeated
    #[arg(long = "stack", value_name = "STACK")]
    stacks: Vec<String>,
    /// The records describe all of this stack; may be repeated
    #[arg(long = "whole-stack", value_name = "STACK")]
    whole_stacks: Vec<String>,
    /// A VM that another run describes, and that is no stray; may be repeated
    #[arg(long = "named", value_name = "NAME")]
    named: Vec<String>,
    /// Add the images of ours that no VM or template of any stack was built from
    #[arg(long)]
    images: bool,
    /// Add no VM
    #[arg(long)]
    no_vms: bool,
}

#[derive(Default)]
pub struct Found {
    pub strays: Vec<Record>,
    /// The reasons why there may be more.
    problems: Vec<Failure>,
}

pub fn run(filter: Filter, options: &Options) -> ExitCode {
    add(filter, |records| if are_all_readable(records) { find(records, options) } else { Found::default() })
}

/// A record that cannot be read might name any VM.
pub fn are_all_readable(records: &[Record]) -> bool {
    records.iter().all(|record| record.status.error.is_none())
}

/// Prints the records, and after them what `job` has found.
pub fn add(filter: Filter, job: impl FnOnce(&mut [Record]) -> Found) -> ExitCode {
    let mut found = Found::default();
    let exit = filter.even_without_records(|records| {
        found = job(records);
        None
    });
    let Found { strays, problems } = found;
    for stray in &strays {
        stray.status.error.iter().for_each(|error| say::problem(&stray.label(), &error.problem));
        print_line(&serde_json::json!(stray).to_string());
    }
    problems.iter().for_each(|problem| say::problem("", &problem.into()));
    if problems.is_empty() && are_all_readable(&strays) { exit } else { EXIT_FAILED.into() }
}

pub fn find(records: &mut [Record], options: &Options) -> Found {
    search(records, options).unwrap_or_else(|error| Found { strays: Vec::new(), problems: vec![error.failure] })
}

fn search(records: &mut [Record], options: &Options) -> Result<Found> {
    let cluster = Cluster::get();
    records.iter_mut().try_for_each(|record| Cluster::for_record(record).map(drop))?;
    let own: Vec<_> =
        records.iter().filter(|record| record.name.is_some()).map(|record| record.stack().to_owned()).collect();
    if let Some(stack) = options.whole_stacks.iter().find(|stack| !own.is_empty() && !own.contains(stack)) {
        let failure =
            Failure::new(Code::InvalidRecord, format!("no record is in the stack {stack}, so all its VMs would go"));
        return Err(failure.hint("name the records' own stack; to empty another, give [] as the records").into());
    }
    let stacks = own.iter().chain(&options.stacks).chain(&options.whole_stacks).cloned().collect();
    let scope = Scope { records, stacks, whole_stacks: &options.whole_stacks, named_elsewhere: &options.named };
    let (mut found, problems) = if options.no_vms { Default::default() } else { strays::vms(cluster, &scope)? };
    found.extend(strays::seeds(cluster, &scope)?);
    if options.images {
        found.extend(strays::images(cluster, records)?);
    }
    found.iter_mut().try_for_each(|record| Cluster::for_record(record).map(drop))?;
    Ok(Found { strays: found, problems })
}
