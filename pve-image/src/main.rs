mod transfer;

use std::process::ExitCode;

use clap::Parser;
use pvepipe_cluster::Cluster;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo};
use pvepipe_record::{Action, Change, Code, Failure, Image, Phase, Record};

const EXAMPLE: &str = r#"Example:
  echo '{"node":"pve1","image":{"url":"https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2"}}' |
    pve-image | jq -r .status.image"#;

/// Make sure that each record's cloud image is on a storage, as `import` content.
///
/// The node downloads a URL where it can and may. Otherwise, and for a local or a compressed file, this machine
/// verifies, unpacks and uploads it. An image is known by its file name: it is transferred once, and never overwritten.
#[derive(Parser)]
#[command(name = "pve-image", version, after_help = EXAMPLE)]
struct Cli {
    /// Provide the image even for a VM that has booted, as `replace` needs
    #[arg(long)]
    always: bool,
    #[command(flatten)]
    common: Common,
}

/// An image that is on its storage, or in a dry run would be.
struct Stored {
    image: Image,
    volume: String,
    was_missing: bool,
}

fn main() -> ExitCode {
    let Cli { always, common } = cli::parse();
    let stored = Memo::default();
    Filter::new("pve-image", EXAMPLE, &common).each(|record| Ok(ensure_image(record, always, &stored)?))
}

fn ensure_image(record: &mut Record, always: bool, stored: &Memo<(String, String, bool), Stored>) -> Result<()> {
    let has_booted = record.status.phase.is_some_and(|phase| phase != Phase::New);
    let Some(image) = record.image.clone().filter(|_| always || !has_booted) else { return Ok(()) };
    let cluster = Cluster::for_record(record)?;
    let node = record.status.node.as_deref().filter(|_| has_booted).map_or_else(|| record.node(), Ok)?.to_owned();
    cluster.listing(Age::Any)?.require_online(&node)?;
    cluster.storages(&node)?.usable(image.storage(), "import")?;

    let is_dry = record.status.dry_run;
    let key = (cluster.storage_key(&node, image.storage())?, image.stored_stem(), is_dry);
    let stored = stored.get(key, Age::Any, || {
        let found = cluster.find_image(&node, &image, Age::Any)?;
        let was_missing = found.is_none();
        let volume = match found {
            Some(volume) => volume,
            None if is_dry => format!("{}:import/{}", image.storage(), image.stored_name()),
            None => transfer::transfer(cluster, &node, &image)?,
        };
        Ok(Stored { image: image.clone(), volume, was_missing })
    })?;
    if stored.image.source() != image.source() {
        let failure = Failure::new(
            Code::InvalidRecord,
            format!("another record stores a different image as {}", image.stored_name()),
        );
        return Err(failure.hint("give one of them an `image.file_name`").into());
    }
    if stored.was_missing {
        let what = format!("{} to {} on {node}", image.stored_name(), image.storage());
        record.status.add_change(Change::new(Action::Transfer, "image").to(what));
    }
    record.status.image = Some(stored.volume.clone());
    Ok(())
}
