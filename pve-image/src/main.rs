mod download;
mod transfer;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use clap::Parser;
use pvepipe_cluster::Cluster;
use pvepipe_filter::cli::{self, Common};
use pvepipe_filter::{Filter, say};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo, lock};
use pvepipe_record::{Action, Change, Code, Failure, Image, Note, Phase, Record};

use crate::download::{Part, Progress};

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
    /// Pass a record on once its image is arriving, so that the VM is made meanwhile; --finish must come before pve-disk
    #[arg(long)]
    no_wait: bool,
    /// Only see through the downloads that --no-wait has left under way
    #[arg(long, conflicts_with = "no_wait")]
    finish: bool,
    #[command(flatten)]
    common: Common,
}

/// An image that is on its storage, is on its way there, or in a dry run would be.
struct Stored {
    image: Image,
    progress: Progress,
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
    let Cli { always, no_wait, finish, common } = cli::parse();
    let images = Images { always, no_wait, stored: Memo::default(), offered: Mutex::default() };
    Filter::new("pve-image", EXAMPLE, &common)
        .each(|record| if finish && record.status.download.is_none() { Ok(()) } else { Ok(images.ensure(record)?) })
}

impl Images {
    fn ensure(&self, record: &mut Record) -> Result<()> {
        let has_booted = record.status.phase.is_some_and(|phase| phase != Phase::New);
        let Some(image) = record.image.clone().filter(|_| self.always || !has_booted) else { return Ok(()) };
        let cluster = Cluster::for_record(record)?;
        let node = record.status.node.as_deref().filter(|_| has_booted).map_or_else(|| record.node(), Ok)?.to_owned();
        let begun = record.status.download.take().inspect(|_| say::info(&record.label(), "waiting for its image"));
        let stored = self.store(cluster, &node, &image, begun.as_deref(), record.status.dry_run)?;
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
        (record.status.image, record.status.download) = match &stored.progress {
            Progress::Stored(volume) => (Some(volume.clone()), None),
            Progress::UnderWay(task) => (None, Some(task.clone())),
        };
        Ok(())
    }

    fn store(
        &self,
        cluster: &Cluster,
        node: &str,
        image: &Image,
        begun: Option<&str>,
        is_dry: bool,
    ) -> Result<Arc<Stored>> {
        cluster.listing(Age::Any)?.require_online(node)?;
        cluster.storages(node)?.usable(image.storage(), "import")?;
        let key = (cluster.storage_key(node, image.storage())?, image.stored_stem(), is_dry);
        self.stored.get(key, Age::Any, || {
            let found = cluster.find_image(node, image, Age::Any)?;
            let was_missing = found.is_none();
            let part = || match begun {
                Some(task) => Part::Rest(task),
                None if self.no_wait && lock(&self.offered).insert(node.into()) => Part::Beginning,
                None => Part::Whole,
            };
            let progress = match found {
                Some(volume) => Progress::Stored(volume),
                None if is_dry => Progress::Stored(image.volume()),
                None => transfer::transfer(cluster, node, image, part())?,
            };
            Ok(Stored { image: image.clone(), progress, was_missing })
        })
    }
}
