//! Sees to each image once, however many records name it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use pvepipe_cluster::{Cluster, Stock, own_copy};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo, lock};
use pvepipe_record::{Action, Change, Code, Failure, Image, Note, Phase, Record};

use crate::download::{Part, Progress};
use crate::transfer::transfer;

/// An image that is on its storage, is on its way there, or in a dry run would be.
struct Stored {
    progress: Progress,
    /// What the storage had before.
    stock: Stock,
}

/// A storage, and the stem of a file name on it.
type Place = (String, String);

#[derive(Default)]
pub struct Store {
    always: bool,
    no_wait: bool,
    /// The source that the first record gave for each name.
    sources: Mutex<HashMap<Place, String>>,
    /// By place, checksum and dryness.
    stored: Memo<(Place, Option<String>, bool), Stored>,
    /// A download that is left to itself escapes the bound on a node's tasks, so each node gets only one.
    offered: Mutex<HashSet<String>>,
}

impl Store {
    pub fn new(always: bool, no_wait: bool) -> Self {
        Self { always, no_wait, ..Self::default() }
    }

    pub fn ensure(&self, record: &mut Record) -> Result<()> {
        let has_booted = record.status.phase.is_some_and(|phase| phase != Phase::New);
        let Some(image) = record.image.clone().filter(|_| self.always || !has_booted) else { return Ok(()) };
        let cluster = Cluster::for_record(record)?;
        let node = record.status.node.as_deref().filter(|_| has_booted).map_or_else(|| record.node(), Ok)?.to_owned();
        let begun = record.status.download.take().inspect(|_| say::info(&record.label(), "waiting for its image"));
        let stored = self.store(cluster, &node, &image, begun.as_deref(), record.status.dry_run).map_err(|error| {
            cluster.require_imports().err().filter(|old| old.failure.code == Code::Unsupported).unwrap_or(error)
        })?;
        // The stage that began a download has reported it.
        if begun.is_none() {
            report(record, &node, &image, &stored);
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
        let place = (cluster.storage_key(node, image.storage())?, image.stored_stem());
        if lock(&self.sources).entry(place.clone()).or_insert_with(|| image.source().into()) != image.source() {
            let message = format!("another record stores a different image as {}", image.stored_name());
            return Err(Failure::new(Code::InvalidRecord, message)
                .hint("give one of them an `image.file_name`")
                .into());
        }
        self.stored.get((place, image.checksum.clone(), is_dry), Age::Any, || {
            if let Some(task) = begun {
                let progress = transfer(cluster, node, image, None, false, Part::Rest(task))?;
                return Ok(Stored { progress, stock: Stock::Missing });
            }
            // A plan fetches nothing, not even a SUMS file.
            let checksum = if is_dry { pvepipe_fetch::stated_checksum(image) } else { pvepipe_fetch::checksum(image)? };
            let digest = checksum.as_ref().map(|checksum| checksum.hex.as_str());
            let stock = cluster.stock(node, image, digest, Age::Any)?;
            let progress = match &stock {
                Stock::Known(volume) | Stock::Assumed(volume) => Progress::Stored(volume.clone()),
                Stock::Unverified(volume) if is_dry => Progress::Stored(volume.clone()),
                Stock::Missing if is_dry => Progress::Stored(image.volume()),
                Stock::NameTaken if is_dry => Progress::Stored(own_copy(image, digest).volume()),
                _ => {
                    let is_name_taken = matches!(stock, Stock::NameTaken);
                    transfer(cluster, node, image, checksum.as_ref(), is_name_taken, self.part(node))?
                }
            };
            Ok(Stored { progress, stock })
        })
    }

    fn part(&self, node: &str) -> Part<'static> {
        if self.no_wait && lock(&self.offered).insert(node.into()) { Part::Beginning } else { Part::Whole }
    }
}

fn report(record: &mut Record, node: &str, image: &Image, Stored { progress, stock }: &Stored) {
    let (name, storage) = (image.stored_name(), image.storage());
    let was_another = match (stock, progress) {
        (Stock::Unverified(plain), Progress::Stored(volume)) => plain != volume,
        _ => matches!(stock, Stock::NameTaken),
    };
    if was_another || matches!(stock, Stock::Missing) {
        record.status.add_change(Change::new(Action::Transfer, "image").to(format!("{name} to {storage} on {node}")));
    }
    if was_another {
        let message = format!("the {name} on {storage} may be another image, so this one gets a copy of its own");
        record.status.add_note(Note::new("image", message).hint("to choose its name yourself, set image.file_name"));
    }
    let will_be_built = record.name.is_some() && record.status.phase.is_none_or(|phase| phase == Phase::New);
    let note = |what: &str| Note::new("image", format!("{name} is on {storage} already, and {what}"));
    let note = match stock {
        Stock::Assumed(_) if image.checksum.is_some() => {
            note("is used unverified, as this machine lacks the file").hint("run this where the file is, to be sure")
        }
        Stock::Assumed(_) if will_be_built => note("is taken to be this image")
            .hint("to be sure, set image.checksum; if it is another image, set image.file_name"),
        Stock::Unverified(_) if record.status.dry_run => note("will be verified, and transferred anew if it differs"),
        _ => return,
    };
    record.status.add_note(note);
}
