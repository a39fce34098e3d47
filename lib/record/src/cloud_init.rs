//! What a record says about the guest's first boot.

use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::default::is_default;
use crate::text::without_bom_and_cr;
use crate::{GuestFormat, Qfence, Slot, lenient, ssh_keys};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CloudInit {
    /// `native` when Proxmox's own settings say everything, else `iso`.
    #[serde(skip_serializing_if = "is_default")]
    pub delivery: Option<Delivery>,
    /// The login user; the image's own by default.
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// Public keys, as lines of `authorized_keys`. An entry may hold several lines.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_keys: Vec<String>,
    /// The login user's password as a crypt hash, from `openssl passwd -6`. Plain passwords are refused.
    #[serde(skip_serializing_if = "is_default")]
    pub password_hash: Option<String>,
    /// Name servers.
    #[serde(skip_serializing_if = "is_default")]
    pub dns_servers: Vec<IpAddr>,
    /// The guest's DNS domain: it completes the host name, and is searched.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: Option<String>,
    /// Upgrade packages at first boot. Left out, `native` does and the other deliveries do not.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub upgrade: Option<bool>,
    /// Your own cloud-config, as text, merged with ours.
    #[serde(skip_serializing_if = "is_default")]
    pub user_data: Option<String>,
    /// `user_data` is not read, and reaches the guest byte for byte, with nothing of ours.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub verbatim: bool,
    /// Prepare the guest as a k3s node with Longhorn.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub k3s_baseline: bool,
    /// Build and install a qfence voter.
    #[serde(skip_serializing_if = "is_default")]
    pub qfence: Option<Qfence>,
    /// Where the seed goes.
    #[serde(skip_serializing_if = "is_default")]
    pub seed: Seed,
    /// Where `snippet` delivery writes its files.
    #[serde(skip_serializing_if = "is_default")]
    pub snippet: Option<Snippet>,
    /// Written by `ci-render`.
    #[serde(skip_serializing_if = "is_default")]
    pub rendered: Option<Rendered>,
}

impl CloudInit {
    pub const MAX_USER_DATA_BYTES: usize = 256 << 10;

    /// One key a line, trimmed, without blank lines, comments or repeats.
    pub fn authorized_keys(&self) -> Vec<String> {
        ssh_keys::lines(&self.ssh_keys)
    }

    /// Whether the seed is needed after the first boot. Without it cloud-init stays off, and does nothing at every boot.
    pub fn keeps_its_seed(&self) -> bool {
        let acts_at_every_boot = |text: &String| ["bootcmd", "per-boot"].iter().any(|word| text.contains(word));
        let is_opaque = self.verbatim || matches!(self.guest_format(), Some(GuestFormat::Include | GuestFormat::Mime));
        self.seed.keep || is_opaque || self.user_data.iter().any(acts_at_every_boot)
    }

    /// Set where `user_data` goes beside our cloud-config, and not into it.
    pub fn guest_format(&self) -> Option<GuestFormat> {
        self.user_data.as_deref().filter(|_| !self.verbatim).and_then(GuestFormat::of)
    }

    /// `user_data` without what makes no difference to the guest. `first_boot_hash` rests on this.
    pub(crate) fn user_data_as_told(&self) -> Option<String> {
        let text = self.user_data.as_deref()?;
        Some(if self.verbatim { text.into() } else { without_bom_and_cr(text) })
    }

    pub(crate) fn beyond_native(&self) -> Option<&'static str> {
        // Proxmox hashes again whatever it does not recognise as a hash, yescrypt included.
        let known_hash = |hash: &String| ["$1$", "$5$", "$6$", "$2a$", "$2y$"].iter().any(|id| hash.starts_with(id));
        [
            (self.user_data.is_some(), "cloud_init.user_data"),
            (self.k3s_baseline, "cloud_init.k3s_baseline"),
            (self.qfence.is_some(), "cloud_init.qfence"),
            (!self.password_hash.iter().all(known_hash), "this kind of cloud_init.password_hash"),
        ]
        .into_iter()
        .find_map(|(present, field)| present.then_some(field))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    /// Proxmox's own cloud-init settings and drive.
    Native,
    /// A NoCloud ISO, uploaded through the API.
    Iso,
    /// Files on a snippets storage, named by `cicustom`.
    Snippet,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Seed {
    /// For an ISO, a storage with `iso` content; a shared one is preferred. Else the storage for Proxmox's drive.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Option<String>,
    /// The drive's slot; by default on SCSI where the controller is virtio, else on IDE.
    #[serde(skip_serializing_if = "is_default")]
    pub interface: Option<Slot>,
    /// Leave an ISO on unshared storage in its drive, even after `-wait` has seen the first boot finish.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub keep: bool,
}

/// The API cannot write snippets, so they go into a folder, here or over SSH.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Snippet {
    /// A storage with `snippets` content; `local` by default.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Option<String>,
    /// That storage's snippets folder; `/var/lib/vz/snippets` by default.
    #[serde(skip_serializing_if = "is_default")]
    pub dir: Option<String>,
    /// The SSH destination that has the folder, such as `root@pve1`. Left out, the folder is on this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh: Option<String>,
}

impl Snippet {
    pub fn storage(&self) -> &str {
        self.storage.as_deref().unwrap_or("local")
    }

    pub fn dir(&self) -> &str {
        self.dir.as_deref().unwrap_or("/var/lib/vz/snippets")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rendered {
    /// A hash of the fields that these files were made from.
    pub of: String,
    pub user_data: String,
    pub meta_data: String,
    /// Version 2, with cards named `net0`, `net1`… It stays data until the VM exists and its MACs are known.
    pub network_config: serde_json::Value,
}
