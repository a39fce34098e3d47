//! Gets an image onto a storage: by the node's own download, or through this machine.

use std::io::{Read, Seek};

use pvepipe_cluster::{Cluster, Download};
use pvepipe_decide::model::file_names;
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Result, Source, Upload};
use pvepipe_record::{Code, Failure, Image, Transfer};

/// `may_leave_early` lets a download go on by itself, unless its end could show a mistake in the record.
pub fn transfer(cluster: &Cluster, node: &str, image: &Image, may_leave_early: bool) -> Result<Download> {
    let checksum = pvepipe_fetch::checksum(image)?;
    let from_here = || upload(cluster, node, image, checksum.as_ref()).map(Download::done);
    let extension = |name: String| name.rsplit('.').next().map(str::to_owned);
    let keeps_extension = extension(image.source_name()) == extension(image.stored_name());
    // Proxmox unpacks no import, and would take any file that is called `.raw` at its word.
    let node_can = image.url.is_some()
        && image.compression().is_none()
        && (keeps_extension || !image.stored_name().ends_with(".raw"));
    if image.transfer == Transfer::Node && !node_can {
        let failure =
            Failure::new(Code::ImageFailed, "a node can download only a URL of an image that needs no unpacking");
        return Err(failure.hint("leave out `image.transfer`").into());
    }
    if image.transfer == Transfer::Upload || !node_can {
        return from_here();
    }
    let digest = checksum.as_ref().map(|checksum| (checksum.algorithm.as_str(), checksum.hex.as_str()));
    match cluster.download(node, image, digest, may_leave_early && keeps_extension && digest.is_none()) {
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

/// The login may not download, the node has no way out (wget's 4 and 5), or an `.img` turned out not to be qcow2.
fn may_work_from_here(error: &Error) -> bool {
    error.failure.code == Code::Forbidden
        || ["exit code 4", "exit code 5", "not in qcow2 format"].iter().any(|text| error.says(text))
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
