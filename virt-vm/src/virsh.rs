//! Runs `virsh`. Files go through libvirt too, so a user needs no access to its folders.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};

use pvepipe_filter::say;
use pvepipe_record::{Code, Failure};

use crate::host::{Conditions, Domain, Host, Network, Pool, State, Volume};
use crate::mark::Owner;
use crate::names;
use crate::xml::{self, Element, Tree};

/// The name under which a program finds the file that is its stdin.
pub const STDIN: &str = "/dev/stdin";

pub struct Virsh {
    pub uri: String,
}

impl Virsh {
    pub fn run(&self, arguments: &[&str]) -> Result<String, Failure> {
        self.run_on(arguments, Stdio::null())
    }

    pub fn run_on(&self, arguments: &[&str], input: impl Into<Stdio>) -> Result<String, Failure> {
        say::trace(format_args!("virsh {}", arguments.join(" ")));
        let mut command = Command::new("virsh");
        command.args(["--quiet", "--connect", &self.uri]).args(arguments).stdin(input);
        output(&mut command, "libvirt-clients").map_err(|failure| match failure {
            _ if failure.message.contains("failed to connect") => {
                failure.hint(format!("check that libvirtd runs at {}, and that you are in the group libvirt", self.uri))
            }
            _ => failure.context(format_args!("virsh {}", arguments[0])),
        })
    }

    fn lines(&self, arguments: &[&str]) -> Result<Vec<String>, Failure> {
        Ok(self.run(arguments)?.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect())
    }

    fn document(&self, arguments: &[&str]) -> Result<Element, Failure> {
        xml::parse(&self.run(arguments)?)
    }

    /// Everything is named by UUID, because virsh takes a name such as `7` for an id.
    fn states(&self, list: &str) -> Result<Vec<(String, State)>, Failure> {
        let active = self.lines(&[list, "--uuid"])?;
        let autostart = self.lines(&[list, "--uuid", "--all", "--autostart"])?;
        let state = |uuid: &String| State { active: active.contains(uuid), autostart: autostart.contains(uuid) };
        Ok(self.lines(&[list, "--uuid", "--all"])?.iter().map(|uuid| (uuid.clone(), state(uuid))).collect())
    }

    /// Reads every domain, network and pool, and the files of these stacks.
    pub fn look(&self, stacks: &[&str]) -> Result<Host, Failure> {
        let mut host = Host::default();
        for (uuid, state) in self.states("list")? {
            let live = state.active.then(|| self.document(&["dumpxml", &uuid])).transpose()?;
            let config = self.document(&["dumpxml", &uuid, "--inactive"])?;
            host.domains.push(Domain::read(&config, live.as_ref(), state.autostart));
        }
        for (uuid, state) in self.states("net-list")? {
            host.networks.push(Network::read(&self.document(&["net-dumpxml", &uuid])?, state));
        }
        for (uuid, state) in self.states("pool-list")? {
            let mut pool = Pool::read(&self.document(&["pool-dumpxml", &uuid])?, state);
            if state.active && stacks.iter().any(|stack| names::pool_uuid(stack) == uuid) {
                self.read_volumes(&mut pool)?;
            }
            host.pools.push(pool);
        }
        Ok(host)
    }

    /// The same, with each domain's conditions.
    pub fn look_closely(&self, stacks: &[&str]) -> Result<Host, Failure> {
        let mut host = self.look(stacks)?;
        let list = |flag| self.lines(&["list", "--uuid", "--all", flag]);
        let [paused, saved, with_snapshots] =
            [list("--state-paused")?, list("--with-managed-save")?, list("--with-snapshot")?];
        for domain in &mut host.domains {
            let [is_paused, is_saved, has_snapshots] =
                [&paused, &saved, &with_snapshots].map(|uuids| uuids.contains(&domain.uuid));
            domain.conditions = Conditions { is_paused, is_saved, has_snapshots };
        }
        Ok(host)
    }

    fn read_volumes(&self, pool: &mut Pool) -> Result<(), Failure> {
        self.run(&["pool-refresh", &pool.uuid])?;
        for line in self.lines(&["vol-list", "--pool", &pool.uuid])? {
            // A row is the name and the path. The table escapes odd characters, so a stranger's file may not be found.
            let file = line.rsplit('/').next().unwrap_or_default();
            let plain = file.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
            let volume = match self.volume(&pool.uuid, file) {
                Err(_) if !plain => Volume { bytes: 0, backing: None },
                volume => volume?,
            };
            pool.volumes.insert(file.into(), volume);
        }
        Ok(())
    }

    pub fn volume(&self, pool: &str, file: &str) -> Result<Volume, Failure> {
        Ok(Volume::read(&self.document(&["vol-dumpxml", "--pool", pool, "--vol", file])?))
    }

    /// A stopped domain's XML need not name its disks' backing files. libvirt knows them for disks in a pool.
    pub fn add_backing_files(&self, host: &mut Host) {
        for domain in host.domains.iter_mut().filter(|domain| !matches!(domain.owner, Owner::Us(_))) {
            let volumes = domain.paths.iter().filter_map(|path| self.document(&["vol-dumpxml", "--vol", path]).ok());
            let backing: Vec<_> = volumes.filter_map(|volume| Volume::read(&volume).backing).collect();
            domain.paths.extend(backing);
        }
    }

    pub fn is_running(&self, uuid: &str) -> Result<bool, Failure> {
        Ok(self.lines(&["list", "--uuid"])?.iter().any(|running| running == uuid))
    }

    pub fn kvm_works(&self) -> Result<bool, Failure> {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        Ok(kvm_works(&self.document(&["capabilities"])?, &cpuinfo))
    }
}

/// libvirt offers KVM wherever /dev/kvm opens. In some sandboxes it does so without hardware virtualisation, and
/// cannot run an ordinary guest.
fn kvm_works(capabilities: &Element, cpuinfo: &str) -> bool {
    let mut arches = capabilities.all("guest/arch").into_iter();
    let kinds = arches.find(|arch| arch.get("@name").as_deref() == Some("x86_64")).map(|arch| arch.all("domain"));
    let offered = kinds.iter().flatten().any(|domain| domain.get("@type").as_deref() == Some("kvm"));
    let flags = cpuinfo.lines().find(|line| line.starts_with("flags"));
    offered && flags.is_none_or(|flags| flags.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm")))
}

/// A program's stdout, or what it complained of. `package` is the Debian package that has it.
pub fn output(command: &mut Command, package: &str) -> Result<String, Failure> {
    let program = command.get_program().display().to_string();
    let output = command.env("LC_ALL", "C.UTF-8").output().map_err(|error| {
        Failure::new(Code::LibvirtFailed, format!("cannot run {program}: {error}"))
            .hint(format!("install it; on Debian it is in {package}"))
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> =
        complaint.lines().map(|line| line.trim_start_matches("error: ")).filter(|l| !l.is_empty()).collect();
    Err(Failure::new(Code::LibvirtFailed, if lines.is_empty() { output.status.to_string() } else { lines.join(": ") }))
}

/// An unnamed file, which goes with the process: a seed may hold a password's hash.
pub fn file_with(bytes: &[u8]) -> Result<File, Failure> {
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file);
    tempfile::tempfile().and_then(write).map_err(no_scratch)
}

pub fn no_scratch(error: io::Error) -> Failure {
    Failure::new(Code::LibvirtFailed, format!("cannot use a temporary file: {error}"))
        .hint("set TMPDIR to a folder with free space")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kvm_needs_both_libvirt_and_the_cpu() {
        let offering = |arch: &str| {
            let guests = format!("<guest><arch name='{arch}'><domain type='qemu'/><domain type='kvm'/></arch></guest>");
            xml::parse(&format!("<capabilities>{guests}</capabilities>")).unwrap()
        };
        assert!(kvm_works(&offering("x86_64"), "model\t: 1\nflags\t\t: fpu svm sse\n"));
        assert!(!kvm_works(&offering("x86_64"), "flags\t\t: fpu hypervisor svm_lock\n"));
        assert!(!kvm_works(&offering("aarch64"), "Features\t: fp\n"));
    }
}
