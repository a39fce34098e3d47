//! Gets an image onto a storage: by the node's own download, or through this machine.

use std::io::{Read, Seek};

use pvepipe_cluster::{Cluster, own_copy};
use pvepipe_decide::model::file_names;
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Result, Source, Upload};
use pvepipe_record::{Code, Failure, Image, Transfer};

use crate::download::{Part, Progress, download, is_another_file, may_work_from_here};

/// With `is_name_taken`, the image is stored under a name of its own.
pub fn transfer(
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
        return Err(failure.hint("leave out `image.transfer`").into());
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
    let name = || file_names::uploaded_image(image, local.size, fastrand::u32(..), local.format.extension());
    let open = || -> std::io::Result<Box<dyn Read + Send + Sync>> {
        let mut file = local.file.try_clone()?;
        file.rewind()?;
        Ok(Box::new(pvepipe_fetch::progress(file, &image.stored_name(), "uploading", Some(local.size))))
    };
    let _permit = cluster.permit(node, [image.storage()])?;
    let source = Source::Stream { size: local.size, open: &open };
    cluster.upload(node, image.storage(), Upload { content: "import", file_name: &name(), source }, name)
}
