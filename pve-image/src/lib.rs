use std::process::ExitCode;

use clap::Parser;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_stages::{ImageStage, Stage};

const EXAMPLE: &str = r#"Example:
  echo '{"node":"pve1","image":{"url":"https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2"}}' |
    pve-image | jq -r .status.image"#;

/// Make sure that each record's cloud image is on a storage, as `import` content.
///
/// The node downloads a URL where it can and may. Otherwise, and for a local or a compressed file, this machine
/// verifies, unpacks and uploads it. An image is transferred once, and no file is ever overwritten.
#[derive(Parser)]
#[command(name = "pve-image", version, after_help = EXAMPLE)]
struct Cli {
    /// Provide the image even for a VM that has booted, as `replace` needs
    #[arg(long)]
    always: bool,
    /// Provide the image only for the record of this NAME or STACK/NAME, and pass the others on; may be repeated
    #[arg(long = "target", value_name = "NAME")]
    targets: Vec<String>,
    /// Pass a record on once its image is arriving, so that the VM is made meanwhile; --finish must come before pve-disk
    #[arg(long)]
    no_wait: bool,
    /// Only see through the downloads that --no-wait has left under way
    #[arg(long, conflicts_with = "no_wait")]
    finish: bool,
    #[command(flatten)]
    common: Common,
}

pub fn main() -> ExitCode {
    let Cli { always, targets, no_wait, finish, common } = cli::parse();
    let stage = if always { ImageStage::for_all_vms() } else { ImageStage::for_new_vms() };
    let stage = stage.leave_downloads_running(no_wait);
    let mut filter = Filter::new("pve-image", EXAMPLE, &common);
    if finish {
        filter = filter.without_retrying();
    }
    filter.each(|record| {
        let is_chosen = targets.is_empty() || record.is_among(&targets);
        let has_work = !finish || record.status.download.is_some();
        if is_chosen && has_work { stage.run(record) } else { Ok(()) }
    })
}
