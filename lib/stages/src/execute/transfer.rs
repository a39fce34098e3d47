//! Gets an image onto a storage: by the node's own download, or through this machine.

use std::io::{Read, Seek};

use pvepipe_cluster::{Cluster, Stock, own_copy};
use pvepipe_decide::model::file_names;
use pvepipe_decide::plan::needs::Need;
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::{Age, Memo};
use pvepipe_proxmox::{Result, Source};
use pvepipe_record::{Code, Failure, Image, Purpose, Record, Transfer};

use super::download::{Part, Progress, download, is_another_file, may_work_from_here};
use super::executor::Operation;
use super::files;

/// By storage, file name and checksum. Records that name one image share one transfer.
pub type Transfers = Memo<(String, String, Option<String>), Progress>;

pub struct TransferImage<'a> {
    pub node: &'a str,
    pub image: &'a Image,
    pub checksum: Option<&'a Checksum>,
    /// What the storage has of the image.
    pub stock: &'a Stock,
    /// Asked only if this is the record whose transfer is carried out.
    pub part: &'a dyn Fn() -> Part<'a>,
    pub transfers: &'a Transfers,
}

impl Operation for TransferImage<'_> {
    type Output = Progress;

    fn needs(&self, _: &Record) -> Vec<Need> {
        let storage = self.image.storage();
        // Verifying a file takes the same privilege as storing one.
        let mut needs = vec![Need::on_storage(storage, "Datastore.AllocateTemplate")];
        if !matches!(self.stock, Stock::Unverified(_)) {
            needs.push(Need::FileSpace(storage.into()));
            needs.extend((self.image.purpose == Purpose::Disk).then_some(Need::Imports));
            needs.push(Need::ImageSource(Box::new(self.image.clone())));
        }
        needs
    }

    fn predict(self, _: &mut Record) -> Progress {
        Progress::Stored(match self.stock {
            Stock::Known(volume) | Stock::Assumed(volume) | Stock::Unverified(volume) => volume.clone(),
            Stock::Missing => self.image.volume(),
            Stock::NameTaken => own_copy(self.image, self.checksum.map(|checksum| checksum.hex.as_str())).volume(),
        })
    }

    fn send(self, cluster: &Cluster, _: &mut Record) -> Result<Progress> {
        let Self { node, image, checksum, stock, part, transfers } = self;
        let key = (cluster.storage_key(node, image.storage())?, stem_in_its_folder(image), image.checksum.clone());
        let is_name_taken = matches!(stock, Stock::NameTaken);
        let progress =
            transfers.get(key, Age::Any, || transfer(cluster, node, image, checksum, is_name_taken, part()))?;
        Ok(Progress::clone(&progress))
    }
}

/// An image and an ISO may share a stem, as a storage keeps them apart.
pub fn stem_in_its_folder(image: &Image) -> String {
    format!("{}/{}", image.content(), image.stored_stem())
}

/// With `is_name_taken`, the image is stored under a name of its own.
fn transfer(
    cluster: &Cluster,
    node: &str,
    image: &Image,
    checksum: Option<&Checksum>,
    is_name_taken: bool,
    part: Part,
) -> Result<Progress> {
    let own = own_copy(image, checksum.map(|checksum| checksum.hex.as_str()));
    // No later run could verify an upload, which may have been unpacked, so its name vouches for its checksum.
    let uploaded = if is_name_taken || checksum.is_some() { &own } else { image };
    let from_here = || upload(cluster, node, uploaded, checksum).map(Progress::Stored);
    if image.transfer == Transfer::Node && !image.node_can_download() {
        let failure =
            Failure::new(Code::ImageFailed, "a node can download only a URL of an image that needs no unpacking");
        return Err(failure.hint(format!("leave out `{}.transfer`", image.field())).into());
    }
    if !image.node_can_download() {
        return from_here();
    }
    let as_own_copy = || download(cluster, node, &own, checksum, Part::Whole);
    let downloaded = if is_name_taken {
        as_own_copy()
    } else {
        download(cluster, node, image, checksum, part)
            .or_else(|error| if is_another_file(&error) { as_own_copy() } else { Err(error) })
    };
    match downloaded {
        Err(error) if image.transfer == Transfer::Auto && may_work_from_here(&error) => {
            let cause = &error.failure;
            say::warn(
                &image.stored_name(),
                format_args!("{node} could not download it, so this machine will: {cause}"),
            );
            from_here()
        }
        other => other,
    }
}

fn upload(cluster: &Cluster, node: &str, image: &Image, checksum: Option<&Checksum>) -> Result<String> {
    // A run that was killed may have sent the whole file, which Proxmox is still copying into place.
    cluster.let_uploads_finish()?;
    if let Some(volume) = cluster.find_image(node, image, Age::fresh())? {
        return Ok(volume);
    }
    let local = pvepipe_fetch::obtain(image, checksum)?;
    let extension = match image.purpose {
        Purpose::Disk => local.format.extension(),
        Purpose::Cdrom => "iso",
    };
    let name = || file_names::uploaded_image(image, local.size, fastrand::u32(..), extension);
    let open = || -> std::io::Result<Box<dyn Read + Send + Sync>> {
        let mut file = local.file.try_clone()?;
        file.rewind()?;
        Ok(Box::new(pvepipe_fetch::progress(file, &image.stored_name(), "uploading", Some(local.size))))
    };
    let _permit = cluster.permit(node, [image.storage()])?;
    let source = Source::Stream { size: local.size, open: &open };
    files::upload(cluster, node, image.storage(), image.content(), source, name)
}
