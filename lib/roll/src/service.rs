//! The program that takes a VM out of its cluster before its turn, and brings it back afterwards.

use std::io::{self, Write};
use std::process::{Command, Output, Stdio};

use pvepipe_decide::model::RollKind;
use pvepipe_filter::input::Objects;
use pvepipe_record::{Code, Failure, Record};

use crate::hooks::{Hooks, spawn};

pub struct Service<'a> {
    command: Option<&'a str>,
    kind: RollKind,
    /// All the records of the roll, as the turn found them.
    peers: Vec<Record>,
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
}

impl Service<'_> {
    /// Only asks whether the VM could leave.
    pub fn check(&self, record: &Record) -> Result<(), Failure> {
        self.run(&["leave", "--dry-run"], &mut record.clone())
    }

    pub fn leave(&self, record: &mut Record) -> Result<(), Failure> {
        self.run(&["leave"], record)
    }

    pub fn rejoin(&self, record: &mut Record) -> Result<(), Failure> {
        self.run(&["rejoin"], record)
    }

    /// Takes over what the program reports.
    fn run(&self, arguments: &[&str], record: &mut Record) -> Result<(), Failure> {
        let Some(command) = self.command else { return Ok(()) };
        let failed = |cause: String| Failure::new(Code::CommandFailed, format!("the service command {cause}"));
        let output =
            self.output(command, arguments, record).map_err(|error| failed(format!("cannot be run: {error}")))?;
        let reported = Objects::new(&output.stdout[..]).flatten().find_map(|object| Record::from_json(&object).ok());
        let reported = reported.map(|record| record.status).unwrap_or_default();
        record.status.add_changes(reported.changes);
        record.status.add_notes(reported.notes);
        record.status.k3s = reported.k3s;
        match reported.error {
            Some(error) => Err(error.problem.into_failure().context(format_args!("the {} halts", self.kind))),
            None if output.status.success() => Ok(()),
            None => Err(failed(format!("failed ({})", output.status))),
        }
    }

    fn output(&self, command: &str, arguments: &[&str], record: &Record) -> io::Result<Output> {
        let mut peers = tempfile::NamedTempFile::new()?;
        peers.write_all(serde_json::json!(self.peers).to_string().as_bytes())?;
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{command} \"$@\""), "sh"]).args(arguments).arg(self.kind.to_string());
        shell.arg("--peers").arg(peers.path()).stdout(Stdio::piped());
        spawn(&mut shell, record)?.wait_with_output()
    }
}
