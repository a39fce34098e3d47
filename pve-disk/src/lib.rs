use std::process::ExitCode;

use clap::Parser;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::{DiskStage, Stage, expect_work};

const EXAMPLE: &str = r#"Example:
  echo '{"name":"db1","node":"pve1","template":9000,
         "disks":[{"size_gib":20},{"interface":"scsi1","storage":"local-lvm","size_gib":100}]}' | pve-clone | pve-disk"#;

/// Make sure that each record's disks exist: import the image, attach blank disks, grow them, set the boot order.
///
/// A disk is never shrunk, moved or removed: such a difference becomes a note. A disk without an `interface` is the
/// VM's boot disk.
#[derive(Parser)]
#[command(name = "pve-disk", version, after_help = EXAMPLE)]
struct Cli {
    /// Upload a new VM's seed ISO meanwhile; pve-seed must follow, to attach it
    #[arg(long)]
    upload_seed: bool,
    #[command(flatten)]
    common: Common,
}

pub fn main() -> ExitCode {
    let Cli { upload_seed, common } = cli::parse();
    Filter::new("pve-disk", EXAMPLE, &common)
        .preparing(expect_work)
        .each(|record| DiskStage { uploads_seed: upload_seed }.run(record))
}
