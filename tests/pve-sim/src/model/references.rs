//! Every place where a VM's config file names a volume.

use super::{Config, Drive, Guest, Volid, family, is_drive, parse_size};
use std::collections::BTreeMap;

/// How a VM uses one volume or host path.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reference {
    pub file: String,
    /// Its slot, unless it is only unused or holds RAM.
    pub slot: Option<String>,
    pub size: Option<u64>,
    pub attached: bool,
    pub unused: bool,
    pub pending: bool,
    pub snapshots: Vec<String>,
    pub cdrom: bool,
    pub holds_memory: bool,
    /// Whether a drive's line says `shared=1`.
    pub marked_shared: bool,
    /// Whether any line lacks `replicate=0`.
    pub replicate: bool,
}

impl Reference {
    pub fn volid(&self) -> Option<Volid> {
        Volid::parse(&self.file)
    }

    pub fn is_cloudinit(&self) -> bool {
        self.volid().is_some_and(|volid| volid.is_cloudinit())
    }

    pub fn is_tpm_state(&self) -> bool {
        self.slot.as_deref() == Some("tpmstate0")
    }

    /// Whether a running QEMU writes to it, so that it can only be mirrored.
    pub fn is_open(&self) -> bool {
        self.attached && !self.is_cloudinit() && !self.is_tpm_state()
    }
}

fn names_volume(key: &str) -> bool {
    is_drive(key) || matches!(family(key), "unused" | "vmstate")
}

impl Guest {
    /// By volume id.
    pub fn references(&self) -> Vec<Reference> {
        let mut found = BTreeMap::new();
        for saved in &self.snapshots {
            note(&mut found, &saved.config, |reference, _| reference.snapshots.push(saved.name.clone()));
        }
        note(&mut found, &self.pending, |reference, _| reference.pending = true);
        note(&mut found, &self.config, |reference, key| match family(key) {
            "unused" => reference.unused = true,
            _ => reference.attached = true,
        });
        found.into_values().collect()
    }

    /// Lets `change` alter each line that names a volume, in snapshots and pending changes too.
    pub fn rewrite(&mut self, change: impl Fn(&mut Drive)) {
        let saved = self.snapshots.iter_mut().map(|saved| &mut saved.config);
        let lines = saved.chain([&mut self.config, &mut self.pending]).flatten();
        for (_, line) in lines.filter(|(key, _)| names_volume(key)) {
            let mut drive = Drive::parse(line);
            change(&mut drive);
            *line = drive.print();
        }
    }
}

fn note(found: &mut BTreeMap<String, Reference>, section: &Config, mark: impl Fn(&mut Reference, &str)) {
    for (key, line) in section.iter().filter(|(key, _)| names_volume(key)) {
        let drive = Drive::parse(line);
        let reference = found.entry(drive.file.clone()).or_default();
        reference.file = drive.file.clone();
        if is_drive(key) {
            reference.slot = Some(key.clone());
        }
        reference.size = drive.get("size").and_then(parse_size).or(reference.size);
        reference.cdrom = drive.is_cdrom();
        reference.holds_memory = key == "vmstate";
        reference.marked_shared |= drive.get("shared") == Some("1");
        reference.replicate |= drive.get("replicate") != Some("0");
        mark(reference, key);
    }
}
