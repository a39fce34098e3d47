//! Has a node download an image.

use pvepipe_cluster::Cluster;
use pvepipe_fetch::Checksum;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Complaint, Error, Method, Params, Result};
use pvepipe_record::{Code, Image, url};

/// wget logs this once the server has begun to send the file.
const IS_ARRIVING: &str = "Length: ";

/// How much of a download to see through.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Whole,
    Beginning,
    /// Of the task that an earlier stage began.
    Rest(&'a str),
}

#[derive(Clone)]
pub enum Progress {
    /// With the volume.
    Stored(String),
    /// With the task.
    UnderWay(String),
}

/// With a checksum, Proxmox verifies a file that is there already, and downloads nothing.
pub fn download(
    cluster: &Cluster,
    node: &str,
    image: &Image,
    checksum: Option<&Checksum>,
    part: Part,
) -> Result<Progress> {
    let (name, path) = (image.stored_name(), format!("/nodes/{node}/storage/{}/download-url", image.storage()));
    let mut params = vec![("content", image.content()), ("filename", &name), ("url", image.source())];
    if let Some(Checksum { algorithm, hex, .. }) = checksum {
        params.extend([("checksum-algorithm", algorithm.as_str()), ("checksum", hex)]);
    }
    let params: Params = params.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    let finish = |task: &str| cluster.api.wait(task).map(|_| Progress::Stored(image.volume()));
    let attempt = || {
        let is_there = checksum.is_some() && cluster.find_image(node, image, Age::Any)? == Some(image.volume());
        say::info(&name, format_args!("{node} is {} it", if is_there { "verifying" } else { "downloading" }));
        let task = cluster.api.begin(Method::POST, &path, &params)?;
        // A wrong checksum shows only at the end, and should leave no VM behind.
        let may_leave = matches!(part, Part::Beginning) && checksum.is_none();
        if may_leave && cluster.api.soon_logs(&task, IS_ARRIVING)? {
            Ok(Progress::UnderWay(task))
        } else {
            finish(&task)
        }
    };

    let _permit = cluster.permit(node, [image.storage()])?;
    let (mut tries, mut failed) = (cluster.tries(), None);
    if let Part::Rest(task) = part {
        match finish(task) {
            Err(error) if error.failure.code == Code::Timeout => return Err(error),
            Err(error) => failed = Some(error),
            stored => return stored,
        }
    }
    loop {
        // Another run may be at it, or a killed one, or a call of ours whose answer was lost. One that has ended unseen
        // does no harm: Proxmox does not download onto a file that exists.
        if (cluster.api.let_finish(node, &name)? || failed.is_some())
            && checksum.is_none()
            && let Some(volume) = cluster.find_image(node, image, Age::fresh())?
        {
            return Ok(Progress::Stored(volume));
        }
        failed.take().map_or(Ok(()), |error| tries.again(explained(error)))?;
        match attempt() {
            Ok(progress) => return Ok(progress),
            Err(error) => failed = Some(error),
        }
    }
}

fn explained(mut error: Error) -> Error {
    // The task's log repeats the URL and each redirect, and a query may be a signature.
    error.failure.message = url::without_queries(&error.failure.message);
    if error.failure.code == Code::TaskFailed {
        error.failure.code =
            if error.is(Complaint::ChecksumMismatch) { Code::ChecksumMismatch } else { Code::ImageFailed };
    }
    error
}

/// The checksum failed on a file that was there already.
pub fn is_another_file(error: &Error) -> bool {
    error.failure.code == Code::ChecksumMismatch && error.is(Complaint::FileExists)
}

/// The login may not download, the node cannot reach or trust the server, or an `.img` turned out not to be qcow2.
pub fn may_work_from_here(error: &Error) -> bool {
    match error.failure.code {
        Code::Forbidden => true,
        Code::ImageFailed => error.is(Complaint::NodeCannotDownload) || error.is(Complaint::NotQcow2),
        _ => false,
    }
}
