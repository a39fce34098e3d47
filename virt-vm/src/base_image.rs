//! Turns a record's image into a qcow2 file that can back root disks.

use std::fs::File;
use std::process::Command;

use pvepipe_fetch::Format;
use pvepipe_record::{Code, Failure, Image};
use serde::Deserialize;

use crate::virsh::{STDIN, no_scratch, output};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Info {
    backing_filename: Option<String>,
    format_specific: Specific,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Specific {
    data: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Details {
    data_file: Option<String>,
}

pub fn prepare(image: &Image) -> Result<File, Failure> {
    let local = pvepipe_fetch::obtain(image, pvepipe_fetch::checksum(image)?.as_ref())?;
    let unusable = |cause: String| Failure::new(Code::ImageFailed, cause).context(image.source_name());
    let qemu_img = |arguments: &[&str], stdout: Option<File>| {
        let mut command = Command::new("qemu-img");
        command.args(arguments).stdin(local.file.try_clone().map_err(no_scratch)?);
        if let Some(file) = stdout {
            command.stdout(file);
        }
        output(&mut command, "qemu-utils")
            .map_err(|failure| Failure { hint: failure.hint, ..unusable(failure.message) })
    };
    let format = local.format.extension();
    let info = qemu_img(&["info", "--output=json", "-f", format, STDIN], None)?;
    let info: Info = serde_json::from_str(&info).map_err(|error| unusable(format!("qemu-img info: {error}")))?;
    // The guest would be shown whichever file of the host the image names.
    if let Some(other) = info.backing_filename.or(info.format_specific.data.data_file) {
        return Err(unusable(format!("it depends on another file, {other}")).hint("flatten it with `qemu-img convert`"));
    }
    if local.format == Format::Qcow2 {
        return Ok(local.file);
    }
    let converted = pvepipe_fetch::scratch_file()?;
    let target = converted.try_clone().map_err(no_scratch)?;
    qemu_img(&["convert", "-f", format, "-O", "qcow2", STDIN, "/dev/stdout"], Some(target))?;
    Ok(converted)
}
