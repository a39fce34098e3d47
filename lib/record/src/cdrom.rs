//! A record's install ISO.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Image, Purpose};

/// An ISO, plain or packed, that is given as an image is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Cdrom(Image);

impl Cdrom {
    /// A file whose name starts like a seed's would be removed like one.
    pub(crate) fn problem(&self) -> Option<String> {
        let passes_for_a_seed = self.stored_stem().starts_with("pvepipe_");
        passes_for_a_seed
            .then(|| "cdrom: a name that starts with pvepipe_ is a seed's: give another `file_name`".into())
    }
}

impl Deref for Cdrom {
    type Target = Image;

    fn deref(&self) -> &Image {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Cdrom {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let image = Image::deserialize(deserializer)?;
        Ok(Self(Image { purpose: Purpose::Cdrom, ..image }))
    }
}
