//! Gets an image onto a storage: by the node's own download, or through this machine.

use std::io::{Read, Seek};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::file_names;
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Result, Source, Upload};
use pvepipe_record::{Code, Failure, Image, Transfer};

use crate::download::{Part, Progress, download, may_work_from_here};

pub fn transfer(cluster: &Cluster, node: &str, image: &Image, part: Part) -> Result<Progress> {
    let checksum = pvepipe_fetch::checksum(image)?;
    let from_here = || upload(cluster, node, image, checksum.as_ref()).map(Progress::Stored);
    // Proxmox unpacks no import, and would take any file that is called `.raw` at its word.
    let is_as_named = !image.stored_name().ends_with(".raw") || image.source_name().ends_with(".raw");
    let node_can = image.url.is_some() && image.compression().is_none() && is_as_named;
    if image.transfer == Transfer::Node && !node_can {
        let failure =
            Failure::new(Code::ImageFailed, "a node can download only a URL of an image that needs no unpacking");
        return Err(failure.hint("leave out `image.transfer`").into());
    }
    if image.transfer == Transfer::Upload || !node_can {
        return from_here();
    }
    match download(cluster, node, image, checksum.as_ref(), part) {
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
    let _turn = cluster.turn(node, [image.storage()])?;
    let source = Source::Stream { size: local.size, open: &open };
    cluster.upload(node, image.storage(), Upload { content: "import", file_name: &name(), source }, name)
}
