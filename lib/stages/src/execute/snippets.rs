//! Writes snippets, which Proxmox's API cannot do: into a folder on this machine, or over SSH.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::needs::Need;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Record, Snippet};
use pvepipe_seed::Files;

use super::executor::Operation;

/// Makes sure that the node sees the three files. Gives the value of `cicustom` that names them.
pub struct WriteSnippets<'a> {
    pub vm: &'a Vm,
    pub place: &'a Snippet,
    pub files: &'a Files,
}

struct SnippetFile<'a> {
    key: &'static str,
    file_name: String,
    text: &'a str,
}

impl WriteSnippets<'_> {
    fn parts(&self, record: &Record) -> [SnippetFile<'_>; 3] {
        let Files { user_data, meta_data, network_config, .. } = self.files;
        let hash = self.files.hash();
        [("user", user_data), ("meta", meta_data), ("network", network_config)].map(|(key, text)| SnippetFile {
            key,
            file_name: file_names::snippet(record, self.vm.vmid, &hash, key),
            text,
        })
    }

    fn volume(&self, part: &SnippetFile) -> String {
        format!("{}:snippets/{}", self.place.storage(), part.file_name)
    }

    fn are_listed(&self, cluster: &Cluster, parts: &[SnippetFile], age: Age) -> Result<bool> {
        let listed = cluster.files(&self.vm.node, self.place.storage(), "snippets", age)?;
        Ok(parts.iter().all(|part| listed.iter().any(|file| file.volume == self.volume(part))))
    }

    fn write_all(&self, cluster: &Cluster, parts: &[SnippetFile]) -> Result<()> {
        let host = self.place.ssh.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
        let folder = format!("{host}{}", self.place.dir());
        let failed = |cause: String| {
            Failure::new(Code::SeedFailed, cause).hint("correct cloud_init.snippet, or use the `iso` delivery")
        };
        for SnippetFile { file_name, text, .. } in parts {
            write(self.place, file_name, text)
                .map_err(|error| failed(format!("cannot write {file_name} to {folder}: {error}")))?;
        }
        // Proxmox accepts a snippet that is not there, and fails only at the start.
        if self.are_listed(cluster, parts, Age::fresh())? {
            return Ok(());
        }
        Err(failed(format!("{folder} is not the snippets folder of {} on {}", self.place.storage(), self.vm.node))
            .into())
    }
}

impl Operation for WriteSnippets<'_> {
    type Output = String;

    /// Proxmox shows snippets to no lesser privilege.
    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_storage(self.place.storage(), "Datastore.Allocate")]
    }

    fn predict(self, record: &mut Record) -> String {
        self.parts(record).map(|part| format!("{}={}", part.key, self.volume(&part))).join(",")
    }

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<String> {
        let parts = self.parts(record);
        if !self.are_listed(cluster, &parts, Age::Any)? {
            self.write_all(cluster, &parts)?;
        }
        Ok(self.predict(record))
    }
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
