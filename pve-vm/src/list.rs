//! `pve-vm list`: finds existing VMs, and prints them as records.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;
use pvepipe_cluster::{Cluster, Guest, status};
use pvepipe_filter::cli::Common;
use pvepipe_filter::table::{self, cell};
use pvepipe_filter::{EXIT_FAILED, print_line, say};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::Record;

use crate::describe::describe;

#[derive(Args)]
pub struct Selection {
    /// Only the VMs of this stack
    #[arg(long)]
    stack: Option<String>,
    /// Only the VMs with this name; may be repeated
    #[arg(long = "name", value_name = "NAME")]
    names: Vec<String>,
    /// Also the VMs that pvepipe did not make
    #[arg(long, conflicts_with = "stack")]
    all: bool,
}

pub fn run(selection: &Selection, common: &Common) -> ExitCode {
    common.start("pve-vm list");
    match list(selection) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => EXIT_FAILED.into(),
        Err(error) => {
            say::problem("", &(&error.failure).into());
            EXIT_FAILED.into()
        }
    }
}

/// Gives whether the list is known to be whole.
fn list(selection: &Selection) -> Result<bool> {
    let cluster = Cluster::get();
    let survey = cluster.survey(Age::Any)?;
    cluster.permissions()?.require_vm_audit(cluster.api.principal())?;
    // One of ours may have been renamed, but then it still has its stack's tag.
    let may_be_named = |guest: &&Guest| {
        selection.names.is_empty()
            || guest.name.iter().any(|name| selection.names.contains(name))
            || guest.has_a_stack_tag()
    };
    let (readable, hidden): (Vec<_>, Vec<_>) =
        survey.vms().filter(may_be_named).partition(|guest| survey.is_online(&guest.node));
    let read = parallel_map(readable, 8, |guest| read(cluster, guest, selection));
    let mut records: Vec<_> = read.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    records.sort_by(|a, b| (a.stack(), &a.name, a.vmid).cmp(&(b.stack(), &b.name, b.vmid)));
    if io::stdout().is_terminal() {
        as_table(&records).iter().for_each(|line| print_line(line));
    } else {
        records.iter().for_each(|record| print_line(&serde_json::json!(record).to_string()));
    }

    let has_all_names = !selection.names.is_empty()
        && selection.names.iter().all(|name| records.iter().any(|record| record.label() == *name));
    let missed: Vec<_> =
        hidden.iter().filter(|guest| !has_all_names && (selection.all || guest.has_a_stack_tag())).collect();
    for Guest { vmid, node, .. } in &missed {
        say::error("", format_args!("VM {vmid} is not listed, as its node {node} is offline"));
    }
    Ok(missed.is_empty())
}

fn as_table(records: &[Record]) -> Vec<String> {
    let header = ["NAME", "STACK", "NODE", "VMID", "POWER", "CORES", "MEMORY", "ADDRESS"].map(String::from);
    let row = |record: &Record| {
        [
            cell(record.name.as_ref()),
            cell(record.stack.as_ref()),
            cell(record.status.node.as_ref()),
            cell(record.status.vmid),
            cell(record.status.power),
            cell(record.cores),
            cell(record.memory_mib.map(|mib| format!("{mib} MiB"))),
            cell(record.address()),
        ]
    };
    table::lines(&Vec::from_iter([header].into_iter().chain(records.iter().map(row))))
}

fn read(cluster: &Cluster, guest: &Guest, selection: &Selection) -> Result<Option<Record>> {
    let Some(mut vm) = cluster.read(&guest.node, guest.vmid)? else { return Ok(None) };
    vm.power = guest.power;
    let mark = vm.mark().unwrap_or_else(|failure| {
        say::warn("", failure);
        None
    });
    let mut record = Record { pool: guest.pool.clone(), ..describe(&vm, mark.as_ref()) };
    let is_wanted = (selection.all || mark.is_some_and(|mark| !mark.spare))
        && selection.stack.as_ref().is_none_or(|stack| stack == record.stack())
        && (selection.names.is_empty() || selection.names.contains(&record.label()));
    Cluster::for_record(&mut record)?;
    status::update(&mut record, &vm);
    Ok(is_wanted.then_some(record))
}
