//! Which file on a storage holds the image that a record names.
//!
//! A file's name says little: publishers call every release `disk.qcow2`. So a file under the plain name is used only
//! while nothing speaks against it. Otherwise the image gets a copy of its own, named for its digest or its source.

use std::path::Path;
use std::sync::Arc;

use pvepipe_decide::model::{Mark, file_names};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Image, Purpose, Record, short_hash};

use crate::{Cluster, Guest};

pub enum Stock {
    /// This volume holds the image.
    Known(String),
    /// This volume has the image's name, and cannot be shown to be the image.
    Assumed(String),
    /// This volume has the image's name, and its node can hold it against the checksum.
    Unverified(String),
    Missing,
    /// The plain name is another image's, or cannot be shown to be this one's.
    NameTaken,
}

/// The image under the name of its own. `digest` is its checksum's.
pub fn own_copy(image: &Image, digest: Option<&str>) -> Image {
    image.own_copy(&digest.map_or_else(|| image.source_hash(), short_hash))
}

impl Cluster {
    /// `digest` is `None` for an image without a checksum, and for a caller that does not fetch SUMS files.
    pub fn stock(&self, node: &str, image: &Image, digest: Option<&str>, age: Age) -> Result<Stock> {
        let plain = self.find_image(node, image, age)?;
        if let Some(volume) = self.find_image(node, &own_copy(image, digest), age)?
            && (digest.is_some() || image.checksum.is_none())
        {
            return Ok(Stock::Known(volume));
        }
        if image.checksum.is_some() && digest.is_none() {
            // Without the digest, only a lone candidate can be told to be the one that is meant.
            return Ok(match (&self.own_copies(node, image, age)?[..], plain) {
                ([], None) => Stock::Missing,
                ([], Some(volume)) => Stock::Unverified(volume),
                ([volume], None) => Stock::Unverified(volume.clone()),
                _ => Stock::NameTaken,
            });
        }
        let Some(volume) = plain else { return Ok(Stock::Missing) };
        if digest.is_none() {
            return self.by_its_users(node, image, volume, age);
        }
        if volume == image.volume() && image.node_can_download() {
            return Ok(Stock::Unverified(volume));
        }
        // An upload cannot be verified. It will do on a machine that lacks the file, if a VM was built from that path.
        let is_out_of_reach = image.path.as_ref().is_some_and(|path| !Path::new(path).exists());
        Ok(match is_out_of_reach.then(|| self.by_its_users(node, image, volume, age)).transpose()? {
            Some(Stock::Known(volume)) => Stock::Assumed(volume),
            _ => Stock::NameTaken,
        })
    }

    /// The volume that holds a whole copy under the image's name. Every run picks the same one.
    pub fn find_image(&self, node: &str, image: &Image, age: Age) -> Result<Option<String>> {
        let files = self.files(node, image.storage(), image.content(), age)?;
        let whole = files.iter().filter(|file| file_names::is_image(image, &file.volume, file.size));
        Ok(whole.map(|file| file.volume.clone()).min())
    }

    fn own_copies(&self, node: &str, image: &Image, age: Age) -> Result<Vec<String>> {
        let mut volumes = Vec::new();
        for file in self.files(node, image.storage(), image.content(), age)?.iter() {
            if let Some(copy) = file_names::own_copy_in(image, &file.volume) {
                volumes.extend(self.find_image(node, &copy, age)?);
            }
        }
        volumes.sort();
        volumes.dedup();
        Ok(volumes)
    }

    /// The marks of the VMs that were built from a file of this name say where that came from.
    fn by_its_users(&self, node: &str, image: &Image, volume: String, age: Age) -> Result<Stock> {
        // No mark names an ISO.
        if image.purpose == Purpose::Cdrom {
            let is_only_one = self.own_copies(node, image, age)?.is_empty();
            return Ok(if is_only_one { Stock::Assumed(volume) } else { Stock::NameTaken });
        }
        let root = Record { image: Some(image.clone()), ..Record::default() }.root_hash();
        let marks = self.marks()?;
        let users: Vec<_> = marks.iter().filter(|(_, mark)| mark.root == root && mark.from.is_some()).collect();
        let has_another_source = users.iter().any(|(_, mark)| mark.from != Some(image.source_hash()));
        // Where the name has had several images, a mark does not say which of the files its VM came from.
        if has_another_source || !self.own_copies(node, image, age)?.is_empty() {
            return Ok(Stock::NameTaken);
        }
        let is_shared = self.storages(node)?.is_shared(image.storage());
        let has_user_here = users.iter().any(|(its_node, _)| is_shared || its_node == node);
        // Marks leave out a URL's query, which may be a signature, or may choose the build.
        Ok(if has_user_here && !image.source().contains('?') { Stock::Known(volume) } else { Stock::Assumed(volume) })
    }

    /// Each with its VM's node.
    fn marks(&self) -> Result<Arc<Vec<(String, Mark)>>> {
        self.marks.get((), Age::Any, || self.marks_of(Guest::has_a_stack_tag))
    }
}
