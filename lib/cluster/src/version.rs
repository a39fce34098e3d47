//! Which release of Proxmox VE answers.

use std::sync::Arc;

use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure};
use serde::Deserialize;

use crate::Cluster;

#[derive(Deserialize)]
pub struct Version {
    version: String,
}

impl Version {
    /// A version that cannot be read counts as a new one.
    pub fn is_at_least(&self, major: u32, minor: u32) -> bool {
        let mut numbers = self.version.split(['.', '-']).map_while(|number| number.parse().ok());
        numbers.next().zip(numbers.next()).is_none_or(|release| release >= (major, minor))
    }
}

impl Cluster {
    pub fn version(&self) -> Result<Arc<Version>> {
        self.version.get((), Age::Any, || self.api.get("/version", &[]))
    }

    /// An older Proxmox refuses a disk image as `import` content, in words that do not say why.
    pub fn require_imports(&self) -> Result<()> {
        let version = self.version()?;
        if version.is_at_least(8, 4) {
            return Ok(());
        }
        let message = format!("this is Proxmox VE {}, and importing an image takes 8.4 or later", version.version);
        Err(Failure::new(Code::Unsupported, message).hint("upgrade it, or clone a `template` instead").into())
    }
}
