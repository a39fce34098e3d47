//! A record's cloud image, and the name under which it is stored.

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::default::is_default;
use crate::short_hash;

/// A cloud image: qcow2, raw or vmdk, plain or packed with gzip, xz, zstd or bzip2.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    /// Where to download the image. Give this or `path`.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// A file on this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// A storage with `import` content, or for a `cdrom` with `iso` content; `local` by default.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Option<String>,
    /// The name on the storage; taken from the URL or path by default. A new image needs a new name.
    #[serde(skip_serializing_if = "is_default")]
    pub file_name: Option<String>,
    /// A SHA-256 or SHA-512 digest of the file as it is served, or the URL or path of a SUMS file that lists it.
    #[serde(skip_serializing_if = "is_default")]
    pub checksum: Option<String>,
    /// Who downloads a URL.
    #[serde(skip_serializing_if = "is_default")]
    pub transfer: Transfer,
    /// Follows from the field of the record that holds it.
    #[serde(skip)]
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// It fills a root disk.
    #[default]
    Disk,
    /// It goes into a CD drive.
    Cdrom,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transfer {
    /// The node where it can and may, else this machine.
    #[default]
    Auto,
    /// Only the node.
    Node,
    /// This machine, which then uploads it.
    Upload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

const PACKED: [(&str, Compression); 4] =
    [(".gz", Compression::Gzip), (".xz", Compression::Xz), (".zst", Compression::Zstd), (".bz2", Compression::Bzip2)];

impl Image {
    /// The field of the record that holds it.
    pub fn field(&self) -> &'static str {
        match self.purpose {
            Purpose::Disk => "image",
            Purpose::Cdrom => "cdrom",
        }
    }

    /// The kind of content that it is to a storage.
    pub fn content(&self) -> &'static str {
        match self.purpose {
            Purpose::Disk => "import",
            Purpose::Cdrom => "iso",
        }
    }

    pub fn storage(&self) -> &str {
        self.storage.as_deref().unwrap_or("local")
    }

    /// The URL or the path.
    pub fn source(&self) -> &str {
        self.url.as_deref().or(self.path.as_deref()).unwrap_or_default()
    }

    /// The file's name at its source, as a SUMS file lists it.
    pub fn source_name(&self) -> String {
        let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        match &self.url {
            Some(url) => {
                let path = url.split(['?', '#']).next().unwrap_or_default();
                percent_decode_str(&last(path)).decode_utf8_lossy().into_owned()
            }
            None => last(self.source()),
        }
    }

    /// How the source is packed, going by its name.
    pub fn compression(&self) -> Option<Compression> {
        let name = self.source_name().to_ascii_lowercase();
        PACKED.iter().find(|(suffix, _)| name.ends_with(suffix)).map(|&(_, compression)| compression)
    }

    /// The name on the storage, without its extension, in the characters that Proxmox leaves alone.
    pub fn stored_stem(&self) -> String {
        self.stem_and_extension().0
    }

    /// The name on the storage. `import` content refuses `.img`, and such cloud images are nearly always qcow2.
    pub fn stored_name(&self) -> String {
        let (stem, extension) = self.stem_and_extension();
        format!("{stem}.{extension}")
    }

    /// The volume that a node's download makes.
    pub fn volume(&self) -> String {
        format!("{}:{}/{}", self.storage(), self.content(), self.stored_name())
    }

    /// Proxmox unpacks no import, and would take any file that is called `.raw` at its word.
    pub fn node_can_download(&self) -> bool {
        let is_as_named = !self.stored_name().ends_with(".raw") || self.source_name().ends_with(".raw");
        self.url.is_some() && self.compression().is_none() && is_as_named && self.transfer != Transfer::Upload
    }

    /// A hash of the URL or path, without a query string, which may be signed afresh each time.
    pub fn source_hash(&self) -> String {
        short_hash(self.source().split('?').next().unwrap_or_default())
    }

    /// The same image, under a name that no other can have. `hash` is of its digest, or else of its source.
    pub fn own_copy(&self, hash: &str) -> Self {
        let (stem, extension) = self.stem_and_extension();
        Self { file_name: Some(format!("{stem}.pvepipe-{hash}.{extension}")), ..self.clone() }
    }

    fn stem_and_extension(&self) -> (String, &'static str) {
        let name = self.file_name.clone().unwrap_or_else(|| self.source_name());
        let safe = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' };
        let name: String = name.chars().map(safe).collect();
        let strip = |name: &str, suffix: &str| {
            name.to_ascii_lowercase().ends_with(suffix).then(|| name[..name.len() - suffix.len()].to_owned())
        };
        // A disk's stem is hashed into marks, and an adopted VM may have one that ends in `.bz2`. So that suffix stays.
        let is_dropped = |compression| compression != Compression::Bzip2 || self.purpose == Purpose::Cdrom;
        let mut suffixes = PACKED.iter().filter(|&&(_, compression)| is_dropped(compression));
        let name = suffixes.find_map(|(suffix, _)| strip(&name, suffix)).unwrap_or(name);
        if self.purpose == Purpose::Cdrom {
            return (strip(&name, ".iso").unwrap_or(name), "iso");
        }
        let known = [(".qcow2", "qcow2"), (".img", "qcow2"), (".raw", "raw"), (".vmdk", "vmdk")];
        let split = known.iter().find_map(|&(suffix, extension)| Some((strip(&name, suffix)?, extension)));
        split.unwrap_or((name, "qcow2"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_name_is_one_that_import_content_accepts() {
        for (url, stored) in [
            ("https://h/a/debian-13.qcow2", "debian-13.qcow2"),
            ("https://h/jammy.img", "jammy.qcow2"),
            ("https://h/flatcar.img.gz?sig=a/b#c", "flatcar.qcow2"),
            ("https://h/talos.RAW.xz", "talos.raw"),
            ("https://h/my%20d%C3%A9j%C3%A0+1.qcow2.zst", "my_d_j__1.qcow2"),
            ("https://h/download", "download.qcow2"),
            ("https://h/flatcar.img.bz2", "flatcar.img.bz2.qcow2"),
        ] {
            assert_eq!(Image { url: Some(url.into()), ..Image::default() }.stored_name(), stored);
        }
    }
}
