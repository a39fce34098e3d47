mod describe;
mod list;
mod status;
mod strays;
mod together;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use pvepipe_decide::plan::snapshots::check_name;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::snapshot::SnapshotStage;
use pvepipe_stages::{
    DestroyStage, EnsureStage, KeysStage, LocateIfThereStage, LocateStage, MarkK3sStage, PruneStage, SHUTDOWN_SECONDS,
    Stage, StartStage, StopStage, SyncStage, TemplateStage, expect_work,
};

use crate::together::Together;

const EXAMPLE: &str = r#"Example:
  echo '{"name":"web1","node":"pve1","template":9000,"cores":4}' | pve-clone | pve-vm ensure | pve-vm start
  pve-vm list | jq '.memory_mib = 8192' | pve-vm ensure --dry-run | jq .status.changes"#;

/// Create, configure, start, stop, compare, move, list and destroy Proxmox VMs.
#[derive(Parser)]
#[command(name = "pve-vm", version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Verb {
    /// Create the VM if it is blank and missing, then give it the record's settings
    Ensure {
        /// Take over a VM that has the record's name, but no mark
        #[arg(long)]
        adopt: bool,
    },
    /// Start the VM; a first start is refused until its disks and its seed are in place
    Start {
        /// Leave a VM that has booted before as its owner left it
        #[arg(long)]
        first_boot_only: bool,
    },
    /// Shut the VM down, and stop it if the guest does not obey in time
    Stop(Shutdown),
    /// Turn a VM that is not running into a template
    Template,
    /// Stop the VM and remove it, with its disks, its seeds and its entries in HA and backup jobs; this does not ask
    Destroy(Shutdown),
    /// Print existing VMs as records, or on a terminal as a table; reads no input
    List(list::Selection),
    /// Say in `status` where the VM is, and how to reach its guest
    Locate {
        /// Say instead whether it exists and whether it runs; a VM that is missing is no error
        #[arg(long)]
        if_there: bool,
    },
    /// Note in the mark the cluster that `pve-k3s found` has reported
    MarkK3s,
    /// Only read, and note each way in which the VM differs from its record, with the verb that settles it
    #[command(mut_group("strays", |options| options.requires("with_strays")))]
    Status(status::Options),
    /// Move, change and take off what `ensure` and pve-disk leave alone, keeping every disk's contents; this does not ask
    Sync {
        /// Leave out what a running guest could notice, for `pve-roll sync` to do one VM at a time
        #[arg(long)]
        without_interrupting: bool,
        #[command(flatten)]
        only: Only,
    },
    /// Give a running guest the record's SSH keys, and remove our others once one of those has logged in
    Keys(Only),
    /// Make the VM an HA resource if its record says `ha`, and keep each `spread` group apart with a rule
    Ha,
    /// Pass the records on, and add one for each VM or seed of their stacks that none of them names
    Strays(strays::Options),
    /// Free the volumes that `sync` left, remove unused seeds, and remove what `strays` has added; this does not ask
    Prune {
        /// Destroy the stray VMs of this stack; may be repeated
        #[arg(long = "whole-stack", value_name = "STACK")]
        whole_stacks: Vec<String>,
        /// Destroy the stray VM of this NAME or STACK/NAME; may be repeated
        #[arg(long = "target", value_name = "NAME")]
        targets: Vec<String>,
    },
    /// Take a snapshot of every VM, or of none; without a name, list them in `status.snapshots`
    Snapshot {
        #[arg(value_parser = snapshot_name)]
        name: Option<String>,
        /// Remove the snapshot instead
        #[arg(long, requires = "name")]
        delete: bool,
    },
    /// Stop all the VMs, take them back to a snapshot, and start them again; this does not ask
    Rollback {
        #[arg(value_parser = snapshot_name)]
        name: String,
    },
}

#[derive(Args)]
struct Only {
    /// Work only on this NAME or STACK/NAME, and pass the other records on; may be repeated
    #[arg(long = "target", value_name = "NAME")]
    targets: Vec<String>,
}

fn snapshot_name(name: &str) -> Result<String, &'static str> {
    check_name(name).map(|()| name.into())
}

#[derive(Args)]
struct Shutdown {
    /// How long the guest gets to shut down
    #[arg(long = "shutdown-timeout", value_name = "SECONDS", default_value_t = SHUTDOWN_SECONDS)]
    seconds: u32,
}

pub fn main() -> ExitCode {
    let Cli { verb, common } = cli::parse();
    let run = |tool, stage: &dyn Stage| {
        Filter::new(tool, EXAMPLE, &common).preparing(expect_work).each(|record| stage.run(record))
    };
    let run_on = |tool, stage: &dyn Stage, Only { targets }| {
        let filter = Filter::new(tool, EXAMPLE, &common);
        filter.each(|record| if targets.is_empty() || record.is_among(&targets) { stage.run(record) } else { Ok(()) })
    };
    let together = |tool, job: &dyn Fn(Together)| {
        Filter::new(tool, EXAMPLE, &common).all(|records| {
            job(Together { records, jobs: common.jobs.get() });
            None
        })
    };
    match verb {
        Verb::Ensure { adopt } => run("pve-vm ensure", &EnsureStage { adopt }),
        Verb::Start { first_boot_only } => run("pve-vm start", &StartStage { first_boot_only }),
        Verb::Stop(Shutdown { seconds }) => run("pve-vm stop", &StopStage { seconds }),
        Verb::Template => run("pve-vm template", &TemplateStage),
        Verb::Destroy(Shutdown { seconds }) => run("pve-vm destroy", &DestroyStage { shutdown_seconds: seconds }),
        Verb::List(selection) => list::run(&selection, &common),
        Verb::Locate { if_there: false } => run("pve-vm locate", &LocateStage),
        Verb::Locate { if_there: true } => run("pve-vm locate", &LocateIfThereStage),
        Verb::MarkK3s => run("pve-vm mark-k3s", &MarkK3sStage),
        Verb::Status(options) => {
            status::run(Filter::new("pve-vm status", EXAMPLE, &common), &options, common.jobs.get())
        }
        Verb::Sync { without_interrupting: true, only } => {
            run_on("pve-vm sync", &SyncStage::without_interrupting(), only)
        }
        Verb::Sync { only, .. } => run_on("pve-vm sync", &SyncStage::whole(), only),
        Verb::Keys(only) => run_on("pve-vm keys", &KeysStage, only),
        Verb::Ha => together("pve-vm ha", &|all| all.ha()),
        Verb::Strays(options) => strays::run(Filter::new("pve-vm strays", EXAMPLE, &common), &options),
        Verb::Prune { whole_stacks, targets } => {
            run("pve-vm prune", &PruneStage { whole_stacks: &whole_stacks, targets: &targets })
        }
        Verb::Snapshot { name: None, .. } => run("pve-vm snapshot", &SnapshotStage::List),
        Verb::Snapshot { name: Some(name), delete: true } => run("pve-vm snapshot", &SnapshotStage::Remove(&name)),
        Verb::Snapshot { name: Some(name), .. } => {
            together("pve-vm snapshot", &|all| all.all_or_none(&[&SnapshotStage::Take(&name)]))
        }
        Verb::Rollback { name } => together("pve-vm rollback", &|all| {
            all.all_or_none(&[
                &SnapshotStage::StopToRollBack(&name),
                &SnapshotStage::RollBack(&name),
                &SnapshotStage::StartAgain,
            ]);
        }),
    }
}
