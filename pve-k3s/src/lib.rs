//! Installs k3s on booted nodes over SSH, and looks after their cluster while they are rolled.
//!
//! Each verb probes every node (`survey`), decides in a pure function (`decide`), and then acts (`verbs`).

mod cluster;
mod decide;
mod files;
mod guest;
mod host;
mod install;
mod kubernetes;
mod release;
mod removal;
mod server;
mod survey;
mod turn;
mod verbs;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, Subcommand};
use pvepipe_filter::cli::{self, Common};
use pvepipe_filter::input::Objects;
use pvepipe_filter::{EXIT_FAILED, EXIT_USAGE, Filter, print_line, say};
use pvepipe_record::{Code, Failure, Record, targets};
use pvepipe_roll::hooks::Hooks;

use crate::cluster::State;
use crate::decide::leave::Occasion;
use crate::survey::Limits;
use crate::verbs::Run;

const EXAMPLE: &str = "Example:
  pve-wait < nodes.json | pve-k3s found | pve-vm mark-k3s | pve-k3s apply --kubeconfig lab.kubeconfig";

/// Install k3s on booted nodes, and take them out of their cluster and back in
///
/// The records are the nodes of one cluster, each with its `k3s`. All of them are probed over SSH before anything is
/// decided, and a node that does not answer never counts as blank. The login user is root, or may use sudo.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    /// A file with the records of the cluster's other nodes, which are probed and not passed on
    #[arg(long, global = true, value_name = "FILE")]
    peers: Option<PathBuf>,
    /// How long to wait for a join, a drain or a node's health
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Verb {
    /// Check that the records' files are on this machine; reaches no node
    Check,
    /// Found the cluster if all nodes are blank, and report its hash, for the marks
    Found {
        /// Take over a cluster that others have installed
        #[arg(long)]
        adopt: bool,
    },
    /// Found the cluster if need be, and join the blank nodes; restarts no member
    Apply {
        /// Take over a cluster that others have installed
        #[arg(long)]
        adopt: bool,
        /// Keep a kubeconfig in this file
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
    },
    /// Only read, and report each node's version and membership, and what differs
    Status,
    /// Take a backup, then give the members the records' release and files, one at a time; this does not ask
    Upgrade {
        /// Upgrade only this NAME; may be repeated
        #[arg(long = "target", value_name = "NAME")]
        targets: Vec<String>,
        /// The folder for the backup
        #[arg(long, value_name = "DIR")]
        backups: PathBuf,
        #[command(flatten)]
        hooks: Hooks,
    },
    /// Make the nodes ready to be stopped, unless their cluster cannot spare them; this does not ask
    Leave {
        occasion: Occasion,
        /// Take only the nodes to which a dry run of pve-roll has given a turn
        #[arg(long)]
        as_planned: bool,
    },
    /// Bring the nodes back after `leave`, and wait until they are healthy
    Rejoin { occasion: Occasion },
    /// Copy off an archive with an etcd snapshot and the tokens
    Backup {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// It is no error that there is no cluster yet
        #[arg(long)]
        before_a_replace: bool,
        /// A node that is about to be replaced, and so is asked only if no other can be; may be repeated
        #[arg(long = "target", value_name = "NAME", requires = "before_a_replace")]
        targets: Vec<String>,
    },
    /// Print a kubeconfig instead of the records
    Kubeconfig,
}

impl Verb {
    fn tool(&self) -> &'static str {
        match self {
            Self::Check => "pve-k3s check",
            Self::Found { .. } => "pve-k3s found",
            Self::Apply { .. } => "pve-k3s apply",
            Self::Status => "pve-k3s status",
            Self::Upgrade { .. } => "pve-k3s upgrade",
            Self::Leave { .. } => "pve-k3s leave",
            Self::Rejoin { .. } => "pve-k3s rejoin",
            Self::Backup { .. } => "pve-k3s backup",
            Self::Kubeconfig => "pve-k3s kubeconfig",
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { verb, peers, timeout, common } = cli::parse();
    let filter = Filter::new(verb.tool(), EXAMPLE, &common);
    if matches!(verb, Verb::Check) {
        return filter.in_order(check_files);
    }
    let limits = Limits { jobs: common.jobs.get(), timeout: Duration::from_secs(timeout.into()) };
    let peers = peers.as_deref().map_or(Ok(Vec::new()), read_peers).unwrap_or_else(|error| give_up(error));
    filter.all(|records| {
        // The nodes share one cluster, so one cannot be dry alone.
        let dry_run = records.iter().any(|record| record.status.dry_run);
        records.iter_mut().for_each(|record| record.status.dry_run = dry_run);
        let mut run = Run { records, peers: &peers, limits, dry_run };
        match check_one_stack(&run) {
            Ok(()) => perform(&verb, &mut run),
            Err(failure) => run.fail_all(&run.all(), &failure),
        }
        None
    })
}

fn perform(verb: &Verb, run: &mut Run) {
    match verb {
        Verb::Check => {}
        Verb::Found { adopt } => verbs::apply::found(run, *adopt),
        Verb::Apply { adopt, kubeconfig } => verbs::apply::apply(run, *adopt, kubeconfig.as_deref()),
        Verb::Status => verbs::status::status(run),
        Verb::Upgrade { targets: names, backups, hooks } => {
            targets::check_known(&Vec::from_iter(&*run.records), names).unwrap_or_else(|error| give_up(error));
            verbs::upgrade::upgrade(run, names, hooks, backups);
        }
        Verb::Leave { occasion, as_planned } => verbs::leave::leave(run, *occasion, *as_planned),
        Verb::Rejoin { occasion } => verbs::rejoin::rejoin(run, *occasion),
        Verb::Backup { folder, before_a_replace, targets } => {
            verbs::backup::backup(run, folder, before_a_replace.then_some(targets));
        }
        Verb::Kubeconfig => print_kubeconfig(run),
    }
}

fn print_kubeconfig(run: &Run) -> ! {
    match verbs::kubeconfig::fetch(&run.survey(|_| false), run.records[0].stack()) {
        Ok(kubeconfig) => print_line(kubeconfig.text.trim_end()),
        Err(failure) => {
            say::problem("", &(&failure).into());
            process::exit(EXIT_FAILED.into());
        }
    }
    process::exit(0)
}

fn check_files(record: &mut Record) -> Result<(), Failure> {
    let Some(k3s) = &record.k3s else { return Ok(()) };
    release::check_folder(k3s)?;
    files::wanted(&survey::node_of(record, true, State::Missing), k3s).map(drop)
}

fn check_one_stack(run: &Run) -> Result<(), Failure> {
    let mut stacks = run.records.iter().chain(run.peers).filter(|record| record.k3s.is_some()).map(Record::stack);
    let first = stacks.next().unwrap_or_default();
    let Some(other) = stacks.find(|stack| *stack != first) else { return Ok(()) };
    let message = format!("the records are of the stacks {first} and {other}, and a cluster is one stack");
    Err(Failure::new(Code::InvalidRecord, message).hint("give it one cluster's records at a time"))
}

fn read_peers(path: &Path) -> anyhow::Result<Vec<Record>> {
    let read = || Objects::new(File::open(path)?).map(|object| Ok(Record::from_json(&object?)?)).collect();
    let peers: anyhow::Result<_> = read();
    peers.with_context(|| path.display().to_string())
}

fn give_up(error: anyhow::Error) -> ! {
    say::error("", format_args!("{error:#}"));
    process::exit(EXIT_USAGE.into())
}
