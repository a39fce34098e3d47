//! A simulator, an empty folder, and a shell in it that has the built tools on its PATH.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use pve_sim::{Cluster, Options, Request, Sim, Vm};
use serde_json::Value;
use tempfile::TempDir;

use crate::Run;

pub const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan";

/// No test may dial a guest's address, so `ssh` is this unless a test brings its own.
const NO_SSH: &str = "#!/bin/sh\necho 'a test ran ssh' >&2\nexit 255\n";

pub fn repo() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// It derefs to its simulator.
pub struct Lab {
    sim: Sim,
    folder: TempDir,
    time_scale: f64,
}

impl Default for Lab {
    fn default() -> Self {
        Self::with_cluster(|_| {})
    }
}

impl std::ops::Deref for Lab {
    type Target = Sim;

    fn deref(&self) -> &Sim {
        &self.sim
    }
}

impl Lab {
    pub fn with_cluster(change: impl FnOnce(&mut Cluster)) -> Self {
        Self::with(|options| change(&mut options.cluster))
    }

    pub fn with(change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options { time_scale: 0.005, ..Options::default() };
        change(&mut options);
        let folder = tempfile::Builder::new().prefix("a lab").tempdir().unwrap();
        let lab = Self { time_scale: options.time_scale, sim: Sim::start(options), folder };
        std::fs::create_dir(lab.path("bin")).unwrap();
        std::fs::create_dir(lab.path("tmp")).unwrap();
        lab.program("ssh", NO_SSH);
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Puts a script on the shell's PATH.
    pub fn program(&self, name: &str, script: &str) {
        let path = self.path("bin").join(name);
        std::fs::write(&path, script).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Starts a script, in a process group of its own. `$EXAMPLES` is the examples folder, and the k3s key is set.
    pub fn spawn(&self, script: &str) -> Child {
        let built = std::env::current_exe().unwrap().parent().unwrap().parent().unwrap().to_owned();
        let ours = [self.path("bin"), built, repo().join("scripts")];
        let path =
            std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-ec", script]).current_dir(self.folder.path()).process_group(0);
        command.env_clear().envs(self.env()).env("PATH", path.unwrap()).env("HOME", self.folder.path());
        command.env("TMPDIR", self.path("tmp"));
        // A roll that writes its beat would make the count of writes depend on the clock.
        command.env("PVEPIPE_ROLL_TIMEOUT", "3600");
        // On a busy machine any link seems slow, and the count of calls would depend on the clock too.
        command.env("PVEPIPE_WARM_CONNECTIONS", "0");
        command.envs(std::env::var("CARGO_TARGET_DIR").map(|folder| ("CARGO_TARGET_DIR", folder)));
        command.env("EXAMPLES", repo().join("examples")).env("TF_VAR_ssh_authorized_key", KEY);
        command.env("PVEPIPE_STOP_PAUSE", (3.0 * self.time_scale).to_string());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn sh(&self, script: &str) -> Run {
        self.spawn(script).wait_with_output().unwrap().into()
    }

    /// Sends JSON through a pipeline.
    pub fn pipe(&self, input: &Value, pipeline: &str) -> Run {
        self.write("input.json", input.to_string());
        self.sh(&format!("exec <input.json; {pipeline}"))
    }

    /// The `vms` flow's `apply`.
    pub fn apply(&self, records: &Value) -> Run {
        self.pipe(records, "pvepipe vms apply")
    }

    /// The writes since the last call of this, or since the start.
    pub fn take_writes(&self) -> Vec<Request> {
        self.settle();
        let writes = self.requests().into_iter().filter(Request::is_write).collect();
        self.clear_requests();
        writes
    }

    /// Runs `job`, and fails if it sent a write.
    #[track_caller]
    pub fn without_writes<T>(&self, job: impl FnOnce() -> T) -> T {
        self.take_writes();
        let result = job();
        let writes = self.take_writes();
        assert!(writes.is_empty(), "{writes:#?}");
        result
    }

    /// The one VM with this name.
    #[track_caller]
    pub fn vm(&self, name: &str) -> (u32, Vm) {
        let snapshot = self.snapshot();
        let [(vmid, vm)] = snapshot.named(name)[..] else { panic!("not one VM {name}: {:#?}", snapshot.vms) };
        (vmid, vm.clone())
    }

    /// Its config, as the API shows it.
    #[track_caller]
    pub fn config(&self, name: &str) -> BTreeMap<String, String> {
        let config = self.on_vm("GET", name, "/config", Value::Null);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        config.as_object().unwrap().iter().map(|(key, value)| (key.clone(), text(value))).collect()
    }

    /// What an administrator does to that VM by hand.
    #[track_caller]
    pub fn on_vm(&self, method: &str, name: &str, call: &str, params: Value) -> Value {
        let (vmid, vm) = self.vm(name);
        self.admin(method, &format!("/nodes/{}/qemu/{vmid}{call}", vm.node), params).unwrap()
    }

    /// The VMID that a record would get on the cluster as it is.
    pub fn planned_vmid(&self, record: &Value) -> u32 {
        let run = self.pipe(record, "pve-clone --dry-run | pve-vm ensure").ok();
        run.records()[0]["status"]["vmid"].as_u64().unwrap().try_into().unwrap()
    }
}
