//! The program that takes a VM out of its cluster before its turn, and brings it back afterwards.

use std::io::{self, Write};
use std::process::{Command, Output, Stdio};

use pvepipe_decide::model::RollKind;
use pvepipe_filter::input::Objects;
use pvepipe_record::{Code, Failure, Record};

use crate::spawn::spawn;

pub struct Service<'a> {
    pub(crate) command: Option<&'a str>,
    pub(crate) kind: RollKind,
    /// All the records of the roll, as the turn found them.
    pub(crate) peers: Vec<Record>,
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
