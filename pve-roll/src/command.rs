//! The command that rolls one VM, and those that end an upgrade.

use std::process::{Child, Command, Stdio};

use clap::Args;
use pvepipe_filter::input::Objects;
use pvepipe_record::{Code, Failure, Record};
use pvepipe_roll::hooks::spawn;

#[derive(Args)]
pub struct Commands {
    /// For upgrade: run once the VM is healthy, to drop the way back
    #[arg(long, value_name = "CMD")]
    pub keep: Option<String>,
    /// For upgrade: run when the command or the gate fails, to take the VM back
    #[arg(long, value_name = "CMD")]
    pub undo: Option<String>,
    /// The command that rolls one VM
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Commands {
    /// Runs the command, and takes over what it reports.
    pub fn run(&self, record: &mut Record) -> Result<(), Failure> {
        let failed = |cause: String| Failure::new(Code::CommandFailed, format!("the roll's command {cause}"));
        let mut handed = record.clone();
        (handed.status.rolling, handed.status.power) = (true, None);
        let mut command = Command::new(&self.command[0]);
        let child = spawn(command.args(&self.command[1..]).stdout(Stdio::piped()), &handed);
        let output =
            child.and_then(Child::wait_with_output).map_err(|error| failed(format!("cannot be run: {error}")))?;
        let reported =
            Objects::new(&output.stdout[..]).flatten().filter_map(|object| Record::from_json(&object).ok()).last();
        let reported = reported.map(|record| record.status).unwrap_or_default();
        record.status.first_boot = reported.first_boot;
        record.status.add_changes(reported.changes);
        record.status.add_notes(reported.notes);
        match reported.error {
            Some(error) => Err(failed(format!("failed in {}: {}", error.tool, error.problem.message))),
            None if output.status.success() => Ok(()),
            None => Err(failed(format!("failed ({})", output.status))),
        }
    }
}
