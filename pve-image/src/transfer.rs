//! Gets an image onto a storage: by the node's own download, or through this machine.

use std::io::{Read, Seek};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::file_names;
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Method, Params, Result, Source, Upload};
use pvepipe_record::{Code, Failure, Image, Transfer};

/// Gives the image's volume.
pub fn transfer(cluster: &Cluster, node: &str, image: &Image) -> Result<String> {
    let checksum = pvepipe_fetch::checksum(image)?;
    // Proxmox unpacks no import, and would take any file that is called `.raw` at its word.
    let is_as_named = !image.stored_name().ends_with(".raw") || image.source_name().ends_with(".raw");
    let for_the_node = image.url.as_deref().filter(|_| image.compression().is_none() && is_as_named);
    match (image.transfer, for_the_node) {
        (Transfer::Node, None) => {
            let failure =
                Failure::new(Code::ImageFailed, "a node can download only a URL of an image that needs no unpacking");
            Err(failure.hint("leave out `image.transfer`").into())
        }
        (Transfer::Node | Transfer::Auto, Some(url)) => match download(cluster, node, image, url, checksum.as_ref()) {
            Err(error) if image.transfer == Transfer::Auto && may_work_from_here(&error) => {
                say::warn(
                    &image.stored_name(),
                    format_args!("{node} could not download it, so this machine will: {}", error.failure),
                );
                upload(cluster, node, image, checksum.as_ref())
            }
            other => other,
        },
        _ => upload(cluster, node, image, checksum.as_ref()),
    }
}

/// The login may not download, the node has no way out (wget's 4 and 5), or an `.img` turned out not to be qcow2.
fn may_work_from_here(error: &Error) -> bool {
    error.failure.code == Code::Forbidden
        || ["exit code 4", "exit code 5", "not in qcow2 format"].iter().any(|text| error.says(text))
}

fn download(cluster: &Cluster, node: &str, image: &Image, url: &str, checksum: Option<&Checksum>) -> Result<String> {
    let name = image.stored_name();
    let mut params = Params::from(
        [("content", "import"), ("filename", &name), ("url", url)].map(|(key, value)| (key.into(), value.into())),
    );
    if let Some(checksum) = checksum {
        params.extend([
            ("checksum".into(), checksum.hex.clone()),
            ("checksum-algorithm".into(), checksum.algorithm.as_str().into()),
        ]);
    }
    let _turn = cluster.turn(node, [image.storage()])?;
    let (mut tries, mut failed) = (cluster.tries(), None);
    loop {
        // Another run may be at it, or a killed one, or a call of ours whose answer was lost.
        cluster.api.let_finish(node, &name)?;
        if let Some(volume) = cluster.find_image(node, image, Age::fresh())? {
            return Ok(volume);
        }
        failed.take().map_or(Ok(()), |error| tries.again(explained(error, url)))?;
        say::info(&name, format_args!("{node} is downloading it"));
        match cluster.api.run(Method::POST, &format!("/nodes/{node}/storage/{}/download-url", image.storage()), &params)
        {
            Ok(_) => return Ok(format!("{}:import/{name}", image.storage())),
            Err(error) => failed = Some(error),
        }
    }
}

fn explained(mut error: Error, url: &str) -> Error {
    // The task's log repeats the URL, whose query may be a signature.
    error.failure.message = error.failure.message.replace(url, &pvepipe_fetch::without_secrets(url));
    if error.failure.code == Code::TaskFailed {
        error.failure.code = if error.says("checksum mismatch") { Code::ChecksumMismatch } else { Code::ImageFailed };
    }
    error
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
