//! The stage of `pve-image`. It sees to each image and ISO once, however many records name it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use pvepipe_cluster::{Cluster, Stock, Subject};
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo, lock, read_ahead};
use pvepipe_record::{Action, Change, Code, Failure, Image, Note, Phase, Purpose, Record};

use crate::execute::{Executor, Part, Progress, TransferImage, Transfers, stem_in_its_folder};
use crate::settled;
use crate::stage::Stage;

/// A storage, and the stem of a file name on it.
type Place = (String, String);

/// What a storage had of an image when this run first looked.
struct FirstLook {
    checksum: Option<Checksum>,
    stock: Stock,
}

#[derive(Default)]
pub struct ImageStage {
    is_for_booted_vms_too: bool,
    leaves_downloads_running: bool,
    /// The source that the first record gave for each name.
    sources: Mutex<HashMap<Place, String>>,
    /// By place, checksum and dryness.
    found: Memo<(Place, Option<String>, bool), FirstLook>,
    transfers: Transfers,
    /// A download that is left to itself escapes the bound on a node's tasks, so each node gets only one.
    nodes_with_a_download: Mutex<HashSet<String>>,
}

fn has_booted(record: &Record) -> bool {
    record.status.phase.is_some_and(|phase| phase != Phase::New)
}

/// Not even `replace` attaches an ISO to a VM that has booted.
fn wanted_iso(record: &Record) -> Option<&Image> {
    record.cdrom.as_deref().filter(|_| !has_booted(record))
}

impl Stage for ImageStage {
    fn command(&self) -> &'static str {
        if self.is_for_booted_vms_too { "pve-image --always" } else { "pve-image" }
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(wanted_iso(record).is_some()
            || (record.image.is_some() && (self.is_for_booted_vms_too || !has_booted(record))))
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let node = match &record.status.node {
            Some(node) if has_booted(record) => node.clone(),
            _ => record.node()?.to_owned(),
        };
        // The stage that began the image's download had seen to the ISO before that.
        if let Some(iso) = wanted_iso(record).filter(|_| record.status.download.is_none()).cloned()
            && let Progress::Stored(volume) = self.provide(executor, record, &node, &iso)?
        {
            record.status.cdrom = Some(volume);
        }
        let Some(image) = record.image.clone() else { return Ok(()) };
        let progress = self.provide(executor, record, &node, &image);
        match progress.map_err(|error| blame_an_old_proxmox(executor.cluster).unwrap_or(error))? {
            Progress::Stored(volume) => record.status.image = Some(volume),
            Progress::UnderWay(task) => {
                record.status.image = None;
                record.status.download = Some(task);
            }
        }
        Ok(())
    }
}

/// An older Proxmox refuses an image in words that do not say why.
fn blame_an_old_proxmox(cluster: &Cluster) -> Option<pvepipe_proxmox::Error> {
    cluster.require_imports().err().filter(|error| error.failure.code == Code::Unsupported)
}

impl ImageStage {
    pub fn for_new_vms() -> Self {
        Self::default()
    }

    pub fn for_all_vms() -> Self {
        Self { is_for_booted_vms_too: true, ..Self::default() }
    }

    /// Whether a record is passed on once its image is arriving, with the task in `status.download`.
    pub fn leave_downloads_running(self, leaves_downloads_running: bool) -> Self {
        Self { leaves_downloads_running, ..self }
    }

    fn provide(&self, executor: &Executor, record: &mut Record, node: &str, image: &Image) -> Result<Progress> {
        let begun = record.status.download.take();
        let place = self.claim_place(executor.cluster, node, image)?;
        let transfers = &self.transfers;
        // The stage that began the download has reported it.
        if let Some(task) = &begun {
            say::info(&record.label(), "waiting for its image");
            let part = &|| Part::Rest(task);
            let rest = TransferImage { node, image, checksum: None, stock: &Stock::Missing, part, transfers };
            return executor.perform(record, rest);
        }
        let found = self.find(executor.cluster, node, image, place, record.status.dry_run)?;
        let FirstLook { checksum, stock } = &*found;
        let progress = match stock {
            Stock::Known(volume) | Stock::Assumed(volume) => Progress::Stored(volume.clone()),
            _ => {
                let part = &|| self.part(node, image);
                let transfer = TransferImage { node, image, checksum: checksum.as_ref(), stock, part, transfers };
                executor.perform(record, transfer)?
            }
        };
        report(record, node, image, stock, &progress);
        Ok(progress)
    }

    fn claim_place(&self, cluster: &Cluster, node: &str, image: &Image) -> Result<Place> {
        // A call for a node that is down would be tried for long, so this is only for a node that preflight has found online.
        let images = Subject::Images { node: node.into(), storage: image.storage().into() };
        if settled::is_in_a_flow() && cluster.is_first_to_read(images) {
            let files = || drop(cluster.files(node, image.storage(), image.content(), Age::Any));
            read_ahead([&|| drop(cluster.listing(Age::Any)), &|| drop(cluster.storages(node)), &files]);
        }
        cluster.listing(Age::Any)?.require_online(node)?;
        cluster.storages(node)?.usable(image.storage(), image.content())?;
        let place = (cluster.storage_key(node, image.storage())?, stem_in_its_folder(image));
        if lock(&self.sources).entry(place.clone()).or_insert_with(|| image.source().into()) == image.source() {
            return Ok(place);
        }
        let message = format!("another record stores a different image as {}", image.stored_name());
        let hint = format!("give one of them its own `{}.file_name`", image.field());
        Err(Failure::new(Code::InvalidRecord, message).hint(hint).into())
    }

    fn find(&self, cluster: &Cluster, node: &str, image: &Image, place: Place, is_dry: bool) -> Result<Arc<FirstLook>> {
        self.found.get((place, image.checksum.clone(), is_dry), Age::Any, || {
            // A plan fetches nothing, not even a SUMS file.
            let checksum = if is_dry { pvepipe_fetch::stated_checksum(image) } else { pvepipe_fetch::checksum(image)? };
            let digest = checksum.as_ref().map(|checksum| checksum.hex.as_str());
            let stock = cluster.stock(node, image, digest, Age::Any)?;
            Ok(FirstLook { checksum, stock })
        })
    }

    fn part(&self, node: &str, image: &Image) -> Part<'static> {
        // A record has room for one download that is under way, and that is its image's.
        if image.purpose == Purpose::Cdrom {
            return Part::Whole;
        }
        let may_leave = self.leaves_downloads_running && lock(&self.nodes_with_a_download).insert(node.into());
        if may_leave { Part::Beginning } else { Part::Whole }
    }
}

fn report(record: &mut Record, node: &str, image: &Image, stock: &Stock, progress: &Progress) {
    let (name, storage, field) = (image.stored_name(), image.storage(), image.field());
    let was_another = match (stock, progress) {
        (Stock::Unverified(plain), Progress::Stored(volume)) => plain != volume,
        _ => matches!(stock, Stock::NameTaken),
    };
    if was_another || matches!(stock, Stock::Missing) {
        record.status.add_change(Change::new(Action::Transfer, field).to(format!("{name} to {storage} on {node}")));
    }
    if was_another {
        let message = format!("the {name} on {storage} may be another image, so this one gets a copy of its own");
        let hint = format!("to choose its name yourself, set {field}.file_name");
        record.status.add_note(Note::new(field, message).hint(hint));
    }
    let will_be_built = record.name.is_some() && !has_booted(record);
    let note = |what: &str| Note::new(field, format!("{name} is on {storage} already, and {what}"));
    let note = match stock {
        Stock::Assumed(_) if image.checksum.is_some() => {
            note("is used unverified, as this machine lacks the file").hint("run this where the file is, to be sure")
        }
        Stock::Assumed(_) if will_be_built => note("is taken to be this image")
            .hint(format!("to be sure, set {field}.checksum; if it is another image, set {field}.file_name")),
        Stock::Unverified(_) if record.status.dry_run => note("will be verified, and transferred anew if it differs"),
        _ => return,
    };
    record.status.add_note(note);
}
