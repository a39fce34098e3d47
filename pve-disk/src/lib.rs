use std::process::ExitCode;

use clap::Parser;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::{DiskStage, Stage};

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
    #[command(flatten)]
    common: Common,
}

pub fn main() -> ExitCode {
    let Cli { common } = cli::parse();
    Filter::new("pve-disk", EXAMPLE, &common).each(|record| DiskStage.run(record))
}
