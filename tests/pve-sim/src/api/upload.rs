//! Uploads, and what they share with downloads.

use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Blob, Volid};
use crate::{LATENCY, Storage, transfer_time};

const SPOOL_FILE: &str = "/var/tmp/pveupload-00000000000000000000000000000000";

/// Where a new file goes, with its name normalised.
pub fn destination(call: &Call) -> Outcome<(Storage, Volid)> {
    for (given, needed) in [("checksum", "checksum-algorithm"), ("checksum-algorithm", "checksum")] {
        if call.get(given).is_some() && call.get(needed).is_none() {
            return Err(ApiError::parameter(needed, format!("missing property required by '{given}'")));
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

/// What `qemu-img info` would have against an untrusted file, which lies at `path` until it has passed.
pub fn check_image(volid: &Volid, blob: &Blob, path: &str) -> Outcome<()> {
    match volid.format() {
        "vmdk" if blob.format != "vmdk" => {
            die!("qemu-img: Could not open '{path}': invalid VMDK image descriptor")
        }
        "qcow2" if blob.format != "qcow2" => {
            die!("qemu-img: Could not open '{path}': Image is not in qcow2 format")
        }
        "qcow2" | "iso" if blob.has_backing_file => {
            die!("backing file not allowed for untrusted image '{path}'!")
        }
        _ => Ok(()),
    }
}

pub fn upload(call: &Call) -> Outcome {
    let Some(blob) = call.upload.clone() else { die!("missing temporary file name") };
    let (storage, volid) = destination(call)?;
    if !call.state().reaches(&call.serving, &call.node) {
        return Err(unreachable_storage(call, &storage.name));
    }
    call.fork_on(&call.serving, "imgcopy", "", move |job| {
        job.log(format!("starting file import from: {SPOOL_FILE}"));
        if let Some((algorithm, expected)) = checksum(job) {
            blob.verify(algorithm, expected)?;
            job.log("calculating checksum...OK, checksum verified");
        }
        check_image(&volid, &blob, SPOOL_FILE)?;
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

/// An upload reaches another node by SSH, and so does not fail with a 595.
fn unreachable_storage(call: &Call, storage: &str) -> ApiError {
    let (node, address) = (&call.node, call.world.cluster.address_of(&call.node));
    let command = format!(
        "/usr/bin/ssh -o 'BatchMode=yes' -o 'HostKeyAlias={node}' \
         -o 'UserKnownHostsFile=/etc/pve/nodes/{node}/ssh_known_hosts' -o 'GlobalKnownHostsFile=none' \
         {address} -- /usr/sbin/pvesm status --storage {storage}"
    );
    format!("can't activate storage '{storage}' on node '{node}': command '{command}' failed: exit code 255\n").into()
}

/// Writes onto the final name, so others can see and use half a file.
fn copy(job: &Call, storage: &Storage, volid: &Volid, blob: Blob) -> Outcome<()> {
    if !job.state().has_room(&job.node, storage, blob.size) {
        die!("cp: error writing '{}': No space left on device", storage.path_of(&volid.name));
    }
    job.state().put_file(&job.node, volid, blob.partial())?;
    let rate = if job.node == job.serving { LATENCY.copy_rate } else { LATENCY.network_rate };
    job.work(LATENCY.file_task + transfer_time(blob.size, rate))?;
    job.log("finished file import successfully");
    job.state().put_file(&job.node, volid, blob)
}
