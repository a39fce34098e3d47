mod describe;
mod list;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::{DestroyStage, EnsureStage, SHUTDOWN_SECONDS, Stage, StartStage, StopStage, TemplateStage};

const EXAMPLE: &str = r#"Example:
  echo '{"name":"web1","node":"pve1","template":9000,"cores":4}' | pve-clone | pve-vm ensure | pve-vm start
  pve-vm list | jq '.memory_mib = 8192' | pve-vm ensure --dry-run | jq .status.changes"#;

/// Create, configure, start, stop, list and destroy Proxmox VMs.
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
    /// Print existing VMs as records; reads no input
    List(list::Selection),
}

#[derive(Args)]
struct Shutdown {
    /// How long the guest gets to shut down
    #[arg(long = "shutdown-timeout", value_name = "SECONDS", default_value_t = SHUTDOWN_SECONDS)]
    seconds: u32,
}

fn main() -> ExitCode {
    let Cli { verb, common } = cli::parse();
    let run = |tool, stage: &dyn Stage| Filter::new(tool, EXAMPLE, &common).each(|record| stage.run(record));
    match verb {
        Verb::Ensure { adopt } => run("pve-vm ensure", &EnsureStage { adopt }),
        Verb::Start { first_boot_only } => run("pve-vm start", &StartStage { first_boot_only }),
        Verb::Stop(Shutdown { seconds }) => run("pve-vm stop", &StopStage { seconds }),
        Verb::Template => run("pve-vm template", &TemplateStage),
        Verb::Destroy(Shutdown { seconds }) => run("pve-vm destroy", &DestroyStage { shutdown_seconds: seconds }),
        Verb::List(selection) => list::run(&selection, &common),
    }
}
