//! Writes snippets, which Proxmox's API cannot do: into a folder on this machine, or over SSH.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::seed::Medium;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Record, Snippet};
use pvepipe_seed::Files;

/// Makes sure that the node sees the three files, and gives the setting that names them.
pub fn provide(cluster: &Cluster, record: &Record, vm: &Vm, files: &Files) -> Result<Medium> {
    let place = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.snippet.clone()).unwrap_or_default();
    cluster.storages(&vm.node)?.usable(place.storage(), "snippets")?;
    let hash = files.hash();
    let parts = [("user", &files.user_data), ("meta", &files.meta_data), ("network", &files.network_config)]
        .map(|(part, text)| (part, file_names::snippet(record, vm.vmid, &hash, part), text));
    let volume = |name: &str| format!("{}:snippets/{name}", place.storage());
    let are_listed = |age| -> Result<bool> {
        let listed = cluster.files(&vm.node, place.storage(), "snippets", age)?;
        Ok(parts.iter().all(|(_, name, _)| listed.iter().any(|file| file.volume == volume(name))))
    };
    if !record.status.dry_run && !are_listed(Age::Any)? {
        let folder = format!("{}{}", place.ssh.as_ref().map(|to| format!("{to}:")).unwrap_or_default(), place.dir());
        let failed = |cause: String| {
            Failure::new(Code::SeedFailed, cause).hint("correct cloud_init.snippet, or use the `iso` delivery")
        };
        for (_, name, text) in &parts {
            write(&place, name, text).map_err(|error| failed(format!("cannot write {name} to {folder}: {error}")))?;
        }
        // Proxmox accepts a snippet that is not there, and fails only at the start.
        if !are_listed(Age::fresh())? {
            return Err(
                failed(format!("{folder} is not the snippets folder of {} on {}", place.storage(), vm.node)).into()
            );
        }
    }
    Ok(Medium::Snippets(parts.map(|(part, name, _)| format!("{part}={}", volume(&name))).join(",")))
}

/// Written beside its name and then renamed, so that nobody reads half of it.
fn write(place: &Snippet, name: &str, text: &str) -> io::Result<()> {
    let (path, partial) =
        (format!("{}/{name}", place.dir()), format!("{}/.{name}.{:08x}", place.dir(), fastrand::u32(..)));
    let Some(destination) = &place.ssh else {
        let written = std::fs::write(&partial, text).and_then(|()| std::fs::rename(&partial, path));
        return written.inspect_err(|_| drop(std::fs::remove_file(&partial)));
    };
    let quote = |text: &str| shlex::try_quote(text).map(String::from).map_err(io::Error::other);
    let (path, partial) = (quote(&path)?, quote(&partial)?);
    // A connection that drops looks like the end of the input, so the length is checked.
    let script = format!(
        "cat > {partial} && [ $(wc -c < {partial}) -eq {} ] && mv {partial} {path} || {{ rm -f {partial}; false; }}",
        text.len()
    );
    let mut ssh = Command::new("ssh");
    ssh.args([
        "-o",
        "BatchMode=yes",
        "-o",
        "ConnectTimeout=10",
        "-o",
        "ServerAliveInterval=10",
        "--",
        destination,
        &script,
    ]);
    let mut child = ssh.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let sent = child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(text.as_bytes()));
    let output = child.wait_with_output()?;
    if output.status.success() {
        sent
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
    }
}
