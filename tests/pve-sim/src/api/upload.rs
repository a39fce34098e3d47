//! Uploads, and what they share with downloads.

use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Blob, Volid};
use crate::{LATENCY, Storage, transfer_time};

/// Where a new file goes, with its name normalised.
pub fn destination(call: &Call) -> Outcome<(Storage, Volid)> {
    for (given, needed) in [("checksum", "checksum-algorithm"), ("checksum-algorithm", "checksum")] {
        if call.get(given).is_some() && call.get(needed).is_none() {
            return Err(ApiError::parameter(needed, format!("missing property - '{given}' requires this property")));
        }
    }
    let (storage, content) = (call.state().storage_on(&call.node, call.text("storage"))?, call.text("content"));
    if !storage.holds_files() {
        die!("can't upload to storage type '{}'", storage.type_name());
    }
    let name = call.text("filename").rsplit(['/', '\\']).next().unwrap_or_default();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
    let volid = Volid::new(&storage.name, &format!("{content}/{name}"));
    let takes_disk_images = call.release() >= (8, 4);
    if content == "import" && (volid.content().is_err() || !takes_disk_images && volid.format() != "ova") {
        return Err(ApiError::parameter("filename", "invalid filename or wrong extension"));
    }
    match volid.content() {
        Err(_) => Err(ApiError::parameter("filename", "wrong file extension")),
        Ok(_) if storage.allows(content) => Ok((storage, volid)),
        Ok(_) if call.upload.is_some() => die!("storage '{}' does not support '{content}' content", storage.name),
        Ok(_) => die!("storage '{}' is not configured for content-type '{content}'", storage.name),
    }
}

pub fn checksum(call: &Call) -> Option<(&str, &str)> {
    call.get("checksum-algorithm").zip(call.get("checksum"))
}

/// What `qemu-img info` would have against an untrusted file.
pub fn check_image(volid: &Volid, blob: &Blob) -> Outcome<()> {
    match volid.format() {
        "vmdk" if blob.format != "vmdk" => {
            die!("qemu-img: Could not open '{}': invalid VMDK image descriptor", volid.leaf())
        }
        "qcow2" if blob.format != "qcow2" => {
            die!("qemu-img: Could not open '{}': Image is not in qcow2 format", volid.leaf())
        }
        "qcow2" | "iso" if blob.has_backing_file => {
            die!("backing file not allowed for untrusted image '{}'!", volid.leaf())
        }
        _ => Ok(()),
    }
}

pub fn upload(call: &Call) -> Outcome {
    let Some(blob) = call.upload.clone() else { die!("missing temporary file name") };
    let (storage, volid) = destination(call)?;
    if call.state().offline.contains_key(&call.node) {
        die!(
            "can't activate storage '{}' on node '{}': command '/usr/bin/ssh' failed: exit code 255",
            storage.name,
            call.node
        );
    }
    call.fork_on(call.world.api_node(), "imgcopy", "", move |job| {
        job.log("starting file import from: /var/tmp/pveupload-0");
        if let Some((algorithm, expected)) = checksum(job) {
            blob.verify(algorithm, expected)?;
            job.log("calculating checksum...OK, checksum verified");
        }
        check_image(&volid, &blob)?;
        job.log(format!("target node: {}", job.node));
        job.log(format!("target file: {}", storage.path_of(&volid.name)));
        job.log(format!("file size is: {}", blob.size));
        let copied = copy(job, &storage, &volid, blob);
        if copied.is_err() && !job.was_killed() {
            job.state().free(&job.node, &volid);
        }
        copied.map_err(|error| error.prefixed("import failed: "))
    })
}

/// Writes onto the final name, so others can see and use half a file.
fn copy(job: &Call, storage: &Storage, volid: &Volid, blob: Blob) -> Outcome<()> {
    if !job.state().has_room(&job.node, storage, blob.size) {
        die!("cp: error writing '{}': No space left on device", storage.path_of(&volid.name));
    }
    job.state().put_file(&job.node, volid, blob.partial())?;
    let rate = if job.node == job.world.api_node() { LATENCY.copy_rate } else { LATENCY.network_rate };
    job.work(LATENCY.file_task + transfer_time(blob.size, rate))?;
    job.log("finished file import successfully");
    job.state().put_file(&job.node, volid, blob)
}
