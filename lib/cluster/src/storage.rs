//! Storages, and the files on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use pvepipe_decide::model::{Storage, Storages, Vm, file_names, storage_of};
use pvepipe_decide::plan::retiring::Stamps;
use pvepipe_decide::plan::seed;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Permit, parallel_map};
use pvepipe_record::{Code, Record, short_hash};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

const UPLOAD: &str = "Datastore.AllocateTemplate";

#[derive(Clone, Debug)]
pub struct File {
    pub volume: String,
    pub size: Option<u64>,
    /// On LVM, when the volume was made. For a file, when it was last written.
    pub time: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StorageRow {
    storage: String,
    #[serde(rename = "type")]
    kind: String,
    content: String,
    shared: Loose,
    active: Loose,
    enabled: Loose,
    avail: Loose,
}

#[derive(Deserialize)]
struct FileRow {
    volid: String,
    #[serde(default)]
    size: Loose,
    #[serde(default)]
    ctime: Loose,
}

impl Cluster {
    pub fn storages(&self, node: &str) -> Result<Arc<Storages>> {
        self.storages.get(node.into(), Age::Any, || {
            let rows: Vec<StorageRow> = self.api.get(&format!("/nodes/{node}/storage"), &[])?;
            let enabled = rows.into_iter().filter(|row| row.enabled.0.is_none() || row.enabled.is_on());
            let mut all: Vec<_> = enabled
                .map(|row| Storage {
                    content: row.content.split(',').filter(|kind| !kind.is_empty()).map(str::to_owned).collect(),
                    shared: row.shared.is_on(),
                    active: row.active.is_on(),
                    free_bytes: row.avail.number(),
                    id: row.storage,
                    kind: row.kind,
                })
                .collect();
            all.sort_by(|a, b| a.id.cmp(&b.id));
            Ok(Storages { node: node.into(), all })
        })
    }

    /// Where the record's seed ISO goes on this node.
    pub fn seed_storage(&self, record: &Record, node: &str) -> Result<Storage> {
        let may_upload = |id: &str| self.permissions().is_ok_and(|all| all.has(&format!("/storage/{id}"), UPLOAD));
        Ok(seed::iso_storage(record, &*self.storages(node)?, may_upload)?.clone())
    }

    /// Names a storage so that a shared one is the same from every node.
    pub fn storage_key(&self, node: &str, storage: &str) -> Result<String> {
        Ok(if self.storages(node)?.is_shared(storage) { format!("*/{storage}") } else { format!("{node}/{storage}") })
    }

    /// Waits until the node and the storages have room for one more heavy task.
    pub fn permit<'a>(&self, node: &str, storages: impl IntoIterator<Item = &'a str>) -> Result<Permit<'_>> {
        let mut keys =
            storages.into_iter().map(|storage| self.storage_key(node, storage)).collect::<Result<Vec<_>>>()?;
        keys.push(node.into());
        keys.sort();
        keys.dedup();
        Ok(self.limiter.take(keys))
    }

    /// For a storage whose own lock has timed out: it gets one task fewer at once from now on.
    pub fn go_easier_on(&self, node: &str, storage: &str) -> Result<()> {
        self.limiter.narrow(&self.storage_key(node, storage)?);
        Ok(())
    }

    pub fn files(&self, node: &str, storage: &str, content: &str, age: Age) -> Result<Arc<Vec<File>>> {
        self.files.get(format!("{node}/{storage}/{content}"), age, || self.list(node, storage, &[("content", content)]))
    }

    /// The volumes on a storage that carry this VM's VMID, whether or not its config names them.
    pub fn volumes_of(&self, vm: &Vm, storage: &str) -> Result<Vec<File>> {
        self.list(&vm.node, storage, &[("content", "images"), ("vmid", &vm.vmid.to_string())])
    }

    /// For each of these volumes of the VM's: its size, and its age where its storage keeps that.
    pub fn stamps(&self, vm: &Vm, volumes: &[&str]) -> Result<Stamps> {
        let mut stamps = Stamps::new();
        for storage in volumes.iter().map(|volume| storage_of(volume)).collect::<BTreeSet<_>>() {
            let keeps_age = self.storages(&vm.node)?.get(storage).is_some_and(|it| it.kind.starts_with("lvm"));
            for File { volume, size, time } in self.volumes_of(vm, storage)? {
                let made = time.filter(|_| keeps_age).unwrap_or_default();
                stamps.extend(size.map(|size| (volume, short_hash(format!("{size} {made}")))));
            }
        }
        Ok(stamps)
    }

    /// The same for those of its own that it has detached.
    pub fn stamps_of_unused(&self, vm: &Vm) -> Result<Stamps> {
        let own: Vec<_> = vm.config.unused().filter(|(_, drive)| drive.foreign_to(vm.vmid).is_none()).collect();
        self.stamps(vm, &Vec::from_iter(own.iter().map(|(_, drive)| drive.volume())))
    }

    fn list(&self, node: &str, storage: &str, query: &[(&str, &str)]) -> Result<Vec<File>> {
        let rows: Vec<FileRow> = self.api.get(&format!("/nodes/{node}/storage/{storage}/content"), query)?;
        Ok(rows
            .into_iter()
            .map(|row| File { volume: row.volid, size: row.size.number(), time: row.ctime.number() })
            .collect())
    }

    /// The files of one kind on all online nodes, each with a node that reaches it. A shared storage is listed once.
    pub fn files_everywhere(&self, content: &str, age: Age) -> Result<Vec<(String, File)>> {
        let survey = self.survey(Age::Any)?;
        self.list_storages(survey.online_nodes());
        let (mut seen, mut places) = (BTreeSet::new(), Vec::new());
        for node in survey.online_nodes() {
            for storage in self.storages(node)?.holding(content) {
                if seen.insert(self.storage_key(node, &storage.id)?) {
                    places.push((node, storage.id.clone()));
                }
            }
        }
        let mut all = Vec::new();
        for (node, files) in parallel_map(places, 8, |(node, id)| (node, self.files(node, &id, content, age))) {
            all.extend(files?.iter().map(|file| (node.to_owned(), file.clone())));
        }
        Ok(all)
    }

    /// The seeds and the snippets of pvepipe's, of any stack.
    pub fn seeds_everywhere(&self, age: Age) -> Result<Arc<Vec<(String, String)>>> {
        self.seeds.get((), age, || {
            let kinds = parallel_map(["iso", "snippets"], 2, |content| self.files_everywhere(content, age));
            let files = kinds.into_iter().collect::<Result<Vec<_>>>()?.concat();
            let volumes = files.into_iter().map(|(node, file)| (node, file.volume));
            Ok(volumes.filter(|(_, volume)| file_names::is_seed(volume)).collect())
        })
    }

    /// Whether an ISO is on its storage. A listing at hand may be older than the ISO, so "no" is asked afresh.
    pub fn has_iso(&self, node: &str, volume: &str) -> Result<bool> {
        let (storage, now) = (storage_of(volume), Age::fresh());
        let has = |age| -> Result<bool> {
            Ok(self.files(node, storage, "iso", age)?.iter().any(|file| file.volume == volume))
        };
        Ok(has(Age::Any)? || has(now)?)
    }

    /// An upload's copy is a task without an id, on whichever node serves the API.
    pub fn let_uploads_finish(&self) -> Result<()> {
        let listing = self.listing(Age::Any)?;
        parallel_map(listing.online_nodes(), 8, |node| match self.api.let_finish(node, "") {
            // Its tasks have gone with it.
            Err(error) if error.failure.code == Code::NodeOffline => Ok(()),
            outcome => outcome.map(drop),
        })
        .into_iter()
        .collect()
    }

    /// Proxmox refuses an upload on its headers and hangs up, so the sender of a large file sees only a broken pipe.
    pub fn require_upload_privilege(&self, storage: &str) -> Result<()> {
        let path = format!("/storage/{storage}");
        let permissions = self.permissions()?;
        if permissions.has(&path, UPLOAD) {
            return Ok(());
        }
        Err(permissions.refusal(self.api.principal(), &path, &[UPLOAD]).into())
    }
}
