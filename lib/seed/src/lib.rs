//! The three files of a NoCloud seed, and the ISO that carries them.

mod cards;
mod inherit;
pub mod login;
pub mod multipart;
pub mod network;
pub mod read_yaml;
pub mod yaml;

use hadris_fs::{Content, Node, Tree};
use hadris_iso::{IsoId, IsoOptions};
use pvepipe_record::{Code, Failure, Rendered, short_hash};

pub use crate::inherit::inherit;
use crate::yaml::Yaml;

#[derive(Clone, Debug, PartialEq)]
pub struct Files {
    pub user_data: String,
    pub meta_data: String,
    pub network_config: String,
}

impl Files {
    /// `macs[i]` is netI's MAC where known; it goes into that card's `match`.
    pub fn new(rendered: &Rendered, macs: &[Option<String>]) -> Result<Self, Failure> {
        let network = cards::finish(&rendered.network_config, macs).ok_or_else(|| {
            Failure::new(Code::NotRendered, "cloud_init.rendered.network_config is not as ci-render writes it")
        })?;
        Ok(Self {
            user_data: rendered.user_data.clone(),
            meta_data: rendered.meta_data.clone(),
            network_config: Yaml::from(&network).to_string(),
        })
    }

    /// A seed for a guest that has had its first boot. It keeps cloud-init on, and has it change nothing.
    pub fn pin(instance_id: &str) -> Self {
        Self {
            user_data: "#cloud-config\npreserve_hostname: true\n".into(),
            meta_data: format!("instance-id: \"{instance_id}\"\n"),
            network_config: "config: disabled\n".into(),
        }
    }

    pub fn named(&self) -> [(&'static str, &str); 3] {
        [("user-data", &self.user_data), ("meta-data", &self.meta_data), ("network-config", &self.network_config)]
    }

    /// Goes into the names of a seed and of snippets.
    pub fn hash(&self) -> String {
        short_hash(self.named().map(|(_, text)| text).join("\0"))
    }

    /// The same files always give the same bytes.
    pub fn iso(&self) -> Result<Vec<u8>, Failure> {
        let mut tree = Tree::new();
        for (name, text) in self.named() {
            tree.insert(name, Node::file(Content::bytes(text.to_owned()))).map_err(cannot_pack)?;
        }
        let options = IsoOptions::default().with_id(IsoId::Volume, "cidata").with_joliet().with_rock_ridge();
        let mut image = Vec::new();
        hadris_iso::sync::write(&mut image, &tree, &options).map_err(cannot_pack)?;
        Ok(image)
    }
}

fn cannot_pack(cause: impl std::fmt::Display) -> Failure {
    Failure::new(Code::SeedFailed, format!("cannot make the seed ISO: {cause}"))
}
