mod inventory;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use pvepipe_cluster::{Cluster, Ours};
use pvepipe_decide::model::{Mark, Vm};
use pvepipe_filter::cli::{self, Verbosity};
use pvepipe_filter::{EXIT_FAILED, print_line, say};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Phase, Record};
use serde_json::json;

use crate::inventory::{Host, Inventory};

const EXAMPLE: &str = r#"Example:
  pve-inventory --list | jq keys"#;

/// An Ansible dynamic inventory of the VMs that pvepipe has started: ansible -i "$(command -v pve-inventory)" …
///
/// The groups are stack_STACK, tag_TAG and node_NODE. A host is called by its VM's name, or by NAME.STACK where several
/// stacks have that name. A VM on an offline node is left out, with a warning.
#[derive(Parser)]
#[command(name = "pve-inventory", version, after_help = EXAMPLE)]
struct Cli {
    /// Print all groups and hosts; this is the default
    #[arg(long)]
    list: bool,
    /// Print one host's variables
    #[arg(long, value_name = "NAME", conflicts_with = "list")]
    host: Option<String>,
    /// Only the VMs of this stack
    #[arg(long, env = "PVEPIPE_INVENTORY_STACK")]
    stack: Option<String>,
    #[command(flatten)]
    verbosity: Verbosity,
}

pub fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    cli.verbosity.start("pve-inventory");
    let inventory = match hosts(Cluster::get(), cli.stack.as_deref()) {
        Ok(hosts) => Inventory::of(hosts),
        Err(error) => {
            say::problem("", &(&error.failure).into());
            return EXIT_FAILED.into();
        }
    };
    let answer = match &cli.host {
        Some(name) => inventory.host(name).map_or(json!({}), |host| json!(host)),
        None => json!(inventory),
    };
    print_line(&format!("{answer:#}"));
    ExitCode::SUCCESS
}

fn hosts(cluster: &Cluster, stack: Option<&str>) -> Result<Vec<Host>> {
    let Ours { mut vms, hidden } = cluster.ours(|guest| !guest.is_template)?;
    hidden.iter().for_each(|failure| say::warn("", failure));
    vms.retain(|(_, mark)| mark.phase != Phase::New && stack.is_none_or(|stack| stack == mark.stack));
    Ok(parallel_map(&vms, 8, |(vm, mark)| {
        let mut host = Host::of(vm, mark);
        if host.ansible_host.is_none() && vm.is_running() {
            host.ansible_host = ask_agent(cluster, vm, mark);
        }
        host
    }))
}

/// Without an answer, Ansible tries the host's name.
fn ask_agent(cluster: &Cluster, vm: &Vm, mark: &Mark) -> Option<std::net::IpAddr> {
    let record = Record { name: Some(mark.name.clone()), ..Record::default() };
    cluster.await_address_of(&record, vm, Duration::ZERO).ok()?
}
