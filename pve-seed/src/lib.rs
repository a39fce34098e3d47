use std::process::ExitCode;

use clap::{Parser, Subcommand};
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::{EjectStage, SeedStage, Stage, UntieStage, expect_work};

const EXAMPLE: &str = r##"Example:
  echo '{"name":"web2","node":"pve1","template":9000,"cloud_init":{"user_data":"#cloud-config\npackages: [nginx]"}}' |
    ci-render | pve-clone | pve-seed | pve-vm start | jq .status.changes"##;

/// Deliver each record's cloud-init to its VM, before the first boot.
///
/// `native` uses Proxmox's own settings, `iso` uploads and attaches a NoCloud ISO, and `snippet` writes files for
/// `cicustom`. Once a VM has booted, a difference is only a note.
#[derive(Parser)]
#[command(name = "pve-seed", version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Verb {
    /// Take the seed ISO out of a VM that has booted, and remove it, so that the VM can migrate
    Eject {
        /// Only where it is on unshared storage, and this pipeline has started the first boot and seen it finish
        #[arg(long)]
        after_first_boot: bool,
    },
}

pub fn main() -> ExitCode {
    let Cli { verb, common } = cli::parse();
    let (tool, stage): (_, &dyn Stage) = match verb {
        None => ("pve-seed", &SeedStage),
        Some(Verb::Eject { after_first_boot: false }) => ("pve-seed eject", &EjectStage),
        Some(Verb::Eject { after_first_boot: true }) => ("pve-seed eject", &UntieStage),
    };
    Filter::new(tool, EXAMPLE, &common).preparing(expect_work).each(|record| stage.run(record))
}
