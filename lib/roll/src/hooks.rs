//! Runs the user's hooks for one record.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use pvepipe_filter::say;
use pvepipe_proxmox::Backoff;
use pvepipe_record::{Code, Failure, Record, names};

use crate::service::Service;

/// The other VMs were not touched, so they get only as long as a blip takes.
const OTHERS_SECONDS: u32 = 30;

#[derive(Args)]
pub struct Hooks {
    /// Run before the VM goes down, to drain it
    #[arg(long, value_name = "CMD")]
    pub before: Option<String>,
    /// Run once the VM is started, to wait until the guest is up
    #[arg(long, value_name = "CMD")]
    pub ready: Option<String>,
    /// Run once the guest is up, to provision it
    #[arg(long, value_name = "CMD")]
    pub after: Option<String>,
    /// Succeeds when a VM does its job; needed to roll more than one
    #[arg(long, value_name = "CMD")]
    pub health: Option<String>,
    /// How long --health is tried on a VM that has just been rolled
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    pub health_timeout: u32,
    /// A program such as pve-k3s, which is a health gate too: `CMD leave KIND --peers FILE` is run after --before, and
    /// `CMD rejoin KIND --peers FILE` after --after
    #[arg(long, value_name = "CMD")]
    pub service: Option<String>,
}

impl Hooks {
    /// What comes before the command. The user's hook runs only for a VM that may leave.
    pub fn drain(&self, record: &mut Record, service: &Service) -> Result<(), Failure> {
        if self.before.is_some() {
            service.check(record)?;
        }
        run("before", self.before.as_deref(), record)?;
        service.leave(record)
    }

    /// What a VM has to pass after the command.
    pub fn gate(&self, record: &mut Record, service: &Service) -> Result<(), Failure> {
        run("ready", self.ready.as_deref(), record)?;
        run("after", self.after.as_deref(), record)?;
        service.rejoin(record)?;
        self.await_health(record, self.limit())
    }

    /// How long a VM that has just had its turn may take to become healthy.
    pub fn limit(&self) -> Duration {
        Duration::from_secs(self.health_timeout.into())
    }

    pub fn limit_for_others(&self) -> Duration {
        Duration::from_secs(self.health_timeout.min(OTHERS_SECONDS).into())
    }

    /// Tries `--health` until it succeeds, or for `limit`.
    pub fn await_health(&self, record: &Record, limit: Duration) -> Result<(), Failure> {
        let Some(script) = &self.health else { return Ok(()) };
        say::info(&record.label(), "checking its health");
        let unhealthy = |how: String| {
            Failure::new(Code::Unhealthy, format!("{} is not healthy: the health command {how}", record.label()))
        };
        let (tries, started) = (Backoff::retries(limit), Instant::now());
        loop {
            // Each try gets time to finish, even the last.
            let whole = Backoff::polls(limit.saturating_sub(started.elapsed()).max(Duration::from_secs(30)));
            let mut child =
                spawn(&mut shell(script), record).map_err(|error| unhealthy(format!("cannot be run: {error}")))?;
            let status = loop {
                match child.try_wait() {
                    Ok(Some(status)) => break status,
                    Ok(None) if whole.pause() => {}
                    _ => {
                        let _ = child.kill().and_then(|()| child.wait());
                        return Err(unhealthy("does not end".into()));
                    }
                }
            };
            if status.success() {
                return Ok(());
            }
            if !tries.pause() {
                return Err(unhealthy(format!("still fails after {} s ({status})", limit.as_secs())));
            }
        }
    }
}

/// Runs a hook once, if the user gave it.
pub fn run(name: &str, script: Option<&str>, record: &Record) -> Result<(), Failure> {
    let Some(script) = script else { return Ok(()) };
    say::info(&record.label(), format_args!("running the {name} hook"));
    match spawn(&mut shell(script), record).and_then(|mut child| child.wait()) {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Failure::new(Code::CommandFailed, format!("the {name} hook failed ({status})"))),
        Err(error) => Err(Failure::new(Code::CommandFailed, format!("the {name} hook cannot be run: {error}"))),
    }
}

/// Our stdout is for records, so a hook's goes to stderr.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdout(io::stderr());
    command
}

/// Starts a hook or a command, with the record on its stdin and in its environment.
pub fn spawn(command: &mut Command, record: &Record) -> io::Result<Child> {
    let address = record.address().map(|address| address.to_string()).unwrap_or_default();
    let (host, port) =
        record.ssh_endpoint.as_deref().and_then(|text| names::ssh_endpoint(text).ok()).unwrap_or((&address, 22));
    let user = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user.clone());
    let variables = [
        ("NAME", record.label()),
        ("STACK", record.stack().into()),
        ("NODE", record.status.node.clone().unwrap_or_default()),
        ("VMID", record.status.vmid.unwrap_or_default().to_string()),
        ("ADDRESS", address.clone()),
        ("SSH_HOST", host.into()),
        ("SSH_PORT", port.to_string()),
        ("USER", user.unwrap_or_default()),
        ("PRIMARY", u8::from(record.primary).to_string()),
    ];
    let mut child = command
        .envs(variables.map(|(name, value)| (format!("PVEPIPE_{name}"), value)))
        .stdin(Stdio::piped())
        .spawn()?;
    let (stdin, line) = (child.stdin.take(), format!("{}\n", serde_json::json!(record)));
    // A hook need not read its input, so neither a full pipe nor a closed one may hold us up.
    thread::Builder::new().spawn(move || stdin.map(|mut stdin| stdin.write_all(line.as_bytes())))?;
    Ok(child)
}
