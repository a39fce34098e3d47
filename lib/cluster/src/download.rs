//! Has a node download an image.

use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Method, Params, Result};
use pvepipe_record::{Code, Image, Record, url};

use crate::Cluster;

/// wget logs such a line for every 32 MiB that has arrived.
const PROGRESS: &str = "K ........";

pub struct Download {
    pub volume: String,
    /// The task, if it is still under way.
    pub task: Option<String>,
}

impl Download {
    pub fn done(volume: String) -> Self {
        Self { volume, task: None }
    }
}

impl Cluster {
    /// `checksum` is an algorithm and a digest. With `leave_early`, this returns once the bytes are flowing.
    pub fn download(
        &self,
        node: &str,
        image: &Image,
        checksum: Option<(&str, &str)>,
        leave_early: bool,
    ) -> Result<Download> {
        let (name, path) = (image.stored_name(), format!("/nodes/{node}/storage/{}/download-url", image.storage()));
        let verified = checksum.into_iter().flat_map(|(kind, hex)| [("checksum-algorithm", kind), ("checksum", hex)]);
        let params = [("content", "import"), ("filename", &name), ("url", image.source())].into_iter().chain(verified);
        let params: Params = params.map(|(key, value)| (key.into(), value.into())).collect();
        let attempt = || {
            let (volume, task) = (image.volume(), self.api.begin(Method::POST, &path, &params)?);
            if leave_early && self.api.soon_logs(&task, PROGRESS)? {
                return Ok(Download { volume, task: Some(task) });
            }
            self.api.wait(&task).map(|_| Download::done(volume))
        };
        let _turn = self.turn(node, [image.storage()])?;
        let (mut tries, mut failed) = (self.tries(), None);
        loop {
            // Another run may be at it, or a killed one, or a call of ours whose answer was lost. One that has ended
            // unseen does no harm: Proxmox does not download onto a file that exists.
            if (self.api.let_finish(node, &name)? || failed.is_some())
                && let Some(volume) = self.find_image(node, image, Age::fresh())?
            {
                return Ok(Download::done(volume));
            }
            failed.take().map_or(Ok(()), |error| tries.again(explained(error, image)))?;
            say::info(&name, format_args!("{node} is downloading it"));
            match attempt() {
                Ok(download) => return Ok(download),
                Err(error) => failed = Some(error),
            }
        }
    }

    /// Waits for the download that an earlier stage left under way, if it did.
    pub fn finish_download(&self, record: &mut Record) -> Result<()> {
        let (Some(image), Some(task)) = (&record.image, record.status.download.take()) else { return Ok(()) };
        let volume = record.status.image.take();
        say::info(&record.label(), "waiting for its image");
        let wait = || self.api.wait(&task).map(drop);
        self.downloads.get(task.clone(), Age::Any, wait).map_err(|error| explained(error, image))?;
        record.status.image = volume;
        Ok(())
    }
}

fn explained(mut error: Error, image: &Image) -> Error {
    // The task's log repeats the URL, whose query may be a signature.
    error.failure.message = error.failure.message.replace(image.source(), &url::without_secrets(image.source()));
    if error.failure.code == Code::TaskFailed {
        error.failure.code = if error.says("checksum mismatch") { Code::ChecksumMismatch } else { Code::ImageFailed };
    }
    error
}
