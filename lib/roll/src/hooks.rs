//! Runs the user's hooks for one record.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Args;
use pvepipe_decide::model::RollKind;
use pvepipe_filter::say;
use pvepipe_proxmox::Backoff;
use pvepipe_record::{Code, Failure, Record};

use crate::service::Service;
pub use crate::spawn::spawn;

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
    /// Without `--service`, its steps do nothing.
    pub fn service(&self, kind: RollKind, records: &[Record]) -> Service<'_> {
        let peers = if self.service.is_some() { records.to_vec() } else { Vec::new() };
        Service { command: self.service.as_deref(), kind, peers }
    }

    /// A forgotten variable must not turn a cluster's safeguards off.
    pub fn require_service(&self, kind: RollKind, record: &Record) -> Result<(), Failure> {
        let is_unguarded = record.status.k3s_mark.is_some() && self.service.is_none() && !kind.is_live();
        if is_unguarded { Err(record.k3s_is_forgotten()) } else { Ok(()) }
    }

    /// Whether a VM can have its turn while this other one is down.
    pub fn can_do_without(&self, other: &Record) -> bool {
        self.service.is_some() && other.is_k3s_agent()
    }

    pub fn has_a_gate(&self) -> bool {
        self.health.is_some() || self.service.is_some()
    }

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
