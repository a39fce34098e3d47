use std::process::ExitCode;

use clap::Parser;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::{CloneStage, Stage, expect_work};

const EXAMPLE: &str = r#"Example:
  echo '{"name":"web1","node":"pve1","template":9000}' | pve-clone | pve-vm start | jq .status"#;

/// Make sure that each record's VM exists as a clone of its template, on its node.
///
/// The template is found by VMID or name, wherever it lives. Another node is reached directly on shared storage, and
/// by a migration otherwise. A VM that has booted is never moved. A record without a template passes through.
#[derive(Parser)]
#[command(name = "pve-clone", version, after_help = EXAMPLE)]
struct Cli {
    /// Take over a VM that has the record's name, but no mark
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    common: Common,
}

pub fn main() -> ExitCode {
    let Cli { adopt, common } = cli::parse();
    Filter::new("pve-clone", EXAMPLE, &common).preparing(expect_work).each(|record| CloneStage { adopt }.run(record))
}
