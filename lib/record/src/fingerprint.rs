//! Hashes of what a VM is built from. They are stored in marks, so their recipe never changes.
//!
//! They cover a record's own values and not what is rendered from them: a new release must not make every VM look
//! outdated. A field that is absent or at its default adds nothing, so new fields leave old hashes as they are.

use serde_json::{Value, json};

use crate::{CloudInit, Code, Failure, Image, Record, Rendered, Seed, short_hash};

impl Image {
    /// The `root` in the mark of a VM that was built from the file with this stem.
    pub fn root_hash(stem: &str) -> String {
        short_hash(format!("image {stem}"))
    }
}

impl Record {
    /// A hash of the template, or of the image's stored name: the file that the root disk really comes from.
    pub fn root_hash(&self) -> Option<String> {
        let template = self.template.as_ref().map(|template| format!("template {template}"));
        template.map(short_hash).or(self.image.as_ref().map(|image| Image::root_hash(&image.stored_stem())))
    }

    pub fn image_source_hash(&self) -> Option<String> {
        self.image.as_ref().map(Image::source_hash)
    }

    /// `cloud_init`, without what only says how it is delivered.
    pub(crate) fn told_to_the_guest(&self) -> CloudInit {
        let cloud_init = self.cloud_init.clone().unwrap_or_default();
        CloudInit {
            ssh_keys: cloud_init.authorized_keys(),
            user_data: cloud_init.user_data_as_told(),
            delivery: None,
            seed: Seed::default(),
            snippet: None,
            rendered: None,
            ..cloud_init
        }
    }

    /// A hash of everything that the guest is told at its first boot.
    pub fn first_boot_hash(&self) -> String {
        let told = self.told_to_the_guest();
        let nics: Vec<_> = self.nics.iter().map(crate::Nic::as_told).collect();
        let mounted = self.disks.iter().filter_map(|disk| Some((disk, disk.mount.as_ref()?)));
        let mounts: serde_json::Map<_, _> = mounted
            .map(|(disk, mount)| (mount.path.clone(), json!([disk.guest_serial(), disk.label(), mount.options])))
            .collect();
        let mut all: Value = json!({"name": self.name, "cloud_init": told, "nics": nics, "mounts": mounts});
        all.sort_all_objects();
        short_hash(all.to_string())
    }

    /// The files from `ci-render`, provided that the record has not changed since.
    pub fn rendered(&self) -> Result<&Rendered, Failure> {
        let stale = |why| Failure::new(Code::NotRendered, why).hint("pass the record through ci-render first");
        match self.cloud_init.as_ref().and_then(|cloud_init| cloud_init.rendered.as_ref()) {
            None => Err(stale("the record's cloud-init has not been rendered")),
            Some(rendered) if rendered.of != self.first_boot_hash() => Err(stale("the record changed after rendering")),
            Some(rendered) => Ok(rendered),
        }
    }
}
