//! Variables in, one entry per raft voter out.

mod advice;
#[cfg(test)]
mod tests;
mod topology;
mod variables;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use pvepipe_filter::input::Objects;
use pvepipe_filter::{EXIT_FAILED, EXIT_USAGE, cli, print_line, say};
use pvepipe_record::Record;
use serde_json::{Map, Value, json};

use topology::Topology;
use variables::Variables;

const EXAMPLE: &str = r#"Example:
  echo '{"sites": {"dc1": "10.0.0.1/24", "dc2": "10.0.0.2/24"}, "witness_peer": "witness=10.0.0.5:7000"}' |
    qfence-peers | jq -r .peers"#;

/// Compute qfence's raft peer list, and print one entry per voter (offline)
///
/// It reads the variables of the site, witness or qfence flow, as one JSON object. Entries come sorted by id. Each has
/// id, voter (site or witness), name (the VM's), ip, peer (id=ip:port), peers (the whole list), create (whether these
/// variables make its VM), address, node, bind and ssh_endpoint (each null where not given), and the variables.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    /// Which warnings to give
    #[arg(long, value_enum, default_value = "all")]
    warn_of: Warnings,
    /// This VM is on this node, whatever the variables say; for the warning, and may be repeated
    #[arg(long, value_name = "NAME=NODE", value_parser = name_and_node)]
    found: Vec<(String, String)>,
    /// The same for each record in this file whose `status` names a node
    #[arg(long, value_name = "FILE", value_parser = nodes_in)]
    found_in: Option<BTreeMap<String, String>>,
    #[command(flatten)]
    verbosity: cli::Verbosity,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Warnings {
    All,
    /// Only voters that share a node
    Nodes,
    /// Everything else
    Others,
}

fn name_and_node(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, node)| (name.into(), node.into())).ok_or("must be NAME=NODE")
}

fn nodes_in(path: &str) -> Result<BTreeMap<String, String>, String> {
    let mut nodes = BTreeMap::new();
    for object in Objects::new(File::open(path).map_err(|error| error.to_string())?) {
        let record = Record::remains_of(&object.map_err(|error| error.to_string())?);
        nodes.extend(record.name.zip(record.status.node));
    }
    Ok(nodes)
}

fn main() -> ExitCode {
    let Cli { warn_of, found, found_in, verbosity } = cli::parse();
    verbosity.start("qfence-peers");
    let found = BTreeMap::from_iter(found_in.into_iter().flatten().chain(found));
    if io::stdin().is_terminal() {
        eprintln!("qfence-peers reads variables, as JSON, from stdin. `--help` says more.\n\n{EXAMPLE}");
        return EXIT_USAGE.into();
    }
    let mut exit = ExitCode::SUCCESS;
    for object in Objects::new(io::stdin()) {
        match object.map(|object| print_entries(object, warn_of, &found)) {
            Ok(Ok(())) => {}
            Ok(Err(problems)) => {
                problems.iter().for_each(|problem| say::error("", problem));
                exit = EXIT_FAILED.into();
            }
            Err(cause) => {
                say::error("stdin", cause);
                return EXIT_USAGE.into();
            }
        }
    }
    exit
}

fn print_entries(
    mut object: Map<String, Value>,
    warn_of: Warnings,
    found: &BTreeMap<String, String>,
) -> Result<(), Vec<String>> {
    // Connection settings never go down the pipe.
    object.retain(|name, value| !name.starts_with("proxmox_") && !value.is_null());
    let variables = Variables::from_json(&object).map_err(|problem| vec![problem.to_string()])?;
    let topology = Topology::new(&variables)?;
    let nodes = (warn_of != Warnings::Others).then(|| advice::shared_nodes(&topology, found));
    let others = (warn_of != Warnings::Nodes).then(|| advice::warnings(&topology, &variables));
    nodes.into_iter().chain(others).flatten().for_each(|warning| say::warn("", warning));
    let peers = topology.peers();
    for member in &topology.members {
        let entry = json!({
            "id": member.id,
            "voter": member.voter,
            "name": member.name(),
            "ip": member.raft.ip(),
            "peer": member.peer(),
            "peers": peers,
            "create": member.create,
            "address": member.address,
            "node": member.node,
            "bind": member.bind,
            "ssh_endpoint": member.ssh_endpoint,
            "variables": object,
        });
        print_line(&entry.to_string());
    }
    Ok(())
}
