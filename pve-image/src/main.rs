mod transfer;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use clap::Parser;
use pvepipe_cluster::{Cluster, Download};
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo, lock};
use pvepipe_record::{Action, Change, Code, Failure, Image, Note, Phase, Record};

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
    /// Pass a record on once its image is arriving, so that the VM is made meanwhile; pve-disk then waits
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    common: Common,
}

/// An image that is on its storage, is on its way there, or in a dry run would be.
struct Stored {
    image: Image,
    copy: Download,
    was_missing: bool,
}

struct Images {
    always: bool,
    no_wait: bool,
    /// By storage, name and dryness.
    stored: Memo<(String, String, bool), Stored>,
    /// A download that is left to itself escapes the bound on a node's tasks, so each node gets only one.
    offered: Mutex<HashSet<String>>,
}

fn main() -> ExitCode {
    let Cli { always, no_wait, common } = cli::parse();
    let images = Images { always, no_wait, stored: Memo::default(), offered: Mutex::default() };
    Filter::new("pve-image", EXAMPLE, &common).each(|record| Ok(images.ensure(record)?))
}

impl Images {
    fn ensure(&self, record: &mut Record) -> Result<()> {
        let has_booted = record.status.phase.is_some_and(|phase| phase != Phase::New);
        let Some(image) = record.image.clone().filter(|_| self.always || !has_booted) else { return Ok(()) };
        let cluster = Cluster::for_record(record)?;
        let node = record.status.node.as_deref().filter(|_| has_booted).map_or_else(|| record.node(), Ok)?.to_owned();
        let stored = self.store(cluster, &node, &image, record.status.dry_run)?;
        if stored.image.source() != image.source() {
            let message = format!("another record stores a different image as {}", image.stored_name());
            return Err(Failure::new(Code::InvalidRecord, message)
                .hint("give one of them an `image.file_name`")
                .into());
        }
        if stored.was_missing && image.checksum.is_some() && image.checksum != stored.image.checksum {
            let note = Note::new("image", "came for another record, and was not held against this one's checksum");
            record.status.add_note(note.hint("give every record with this image the same `checksum`"));
        }
        if stored.was_missing {
            let what = format!("{} to {} on {node}", image.stored_name(), image.storage());
            record.status.add_change(Change::new(Action::Transfer, "image").to(what));
        }
        (record.status.image, record.status.download) = (Some(stored.copy.volume.clone()), stored.copy.task.clone());
        // No later stage would wait on behalf of a record without a disk.
        if record.image_disk().is_none() { cluster.finish_download(record) } else { Ok(()) }
    }

    fn store(&self, cluster: &Cluster, node: &str, image: &Image, is_dry: bool) -> Result<Arc<Stored>> {
        cluster.listing(Age::Any)?.require_online(node)?;
        cluster.storages(node)?.usable(image.storage(), "import")?;
        let key = (cluster.storage_key(node, image.storage())?, image.stored_stem(), is_dry);
        self.stored.get(key, Age::Any, || {
            let found = cluster.find_image(node, image, Age::Any)?;
            let was_missing = found.is_none();
            let copy = match found {
                Some(volume) => Download::done(volume),
                None if is_dry => Download::done(image.volume()),
                None => {
                    let may_leave_early = self.no_wait && lock(&self.offered).insert(node.into());
                    transfer::transfer(cluster, node, image, may_leave_early)?
                }
            };
            Ok(Stored { image: image.clone(), copy, was_missing })
        })
    }
}
