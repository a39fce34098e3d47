//! Runs the scripts of `guest/` on a node, as root. Secrets travel on stdin and stdout, never as arguments.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::{Duration, Instant};

use pvepipe_filter::say;
use pvepipe_guest::Destination;
use pvepipe_record::{Code, Failure, Record};

/// A list of a thousand Nodes fits.
const MOST_OUTPUT: u64 = 24 << 20;
const SSH_FAILED: i32 = 255;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Step {
    name: &'static str,
    script: &'static str,
    limit: Duration,
}

macro_rules! steps {
    ($($constant:ident $name:literal $minutes:literal,)*) => {
        $(pub const $constant: Step = Step {
            name: $name,
            script: concat!(include_str!("../guest/common.sh"), include_str!(concat!("../guest/", $name, ".sh"))),
            limit: MINUTE.saturating_mul($minutes),
        };)*
    };
}

// Each with the minutes that it may take.
steps! {
    PROBE "probe" 3,
    API "api" 3,
    KUBECTL "kubectl" 3,
    TOKENS "tokens" 3,
    LOG "log" 3,
    STAGE "stage" 120,
    INSTALL "install" 10,
    REPOINT "repoint" 10,
    RENEW "renew" 10,
    STOP "stop" 10,
    BACKUP "backup" 120,
}

impl Step {
    pub fn with_more_time(self, more: Duration) -> Self {
        Self { limit: self.limit + more, ..self }
    }

    /// sudo logs the whole line, so the script's comments are left out.
    fn command_line(self, arguments: &[&str]) -> Result<String, shlex::QuoteError> {
        let code = self.script.lines().map(str::trim_start).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let script = format!("shift\n{}", Vec::from_iter(code).join("\n"));
        let words = shlex::try_join(["sh", "-c", &script, "pve-k3s", self.name].iter().chain(arguments).copied())?;
        Ok(format!("$([ \"$(id -u)\" = 0 ] || echo sudo -n) {words}"))
    }
}

pub struct Guest {
    name: String,
    destination: Destination,
}

impl Guest {
    /// `user` is for a record that names none.
    pub fn of(record: &Record, user: Option<&str>) -> Result<Self, Failure> {
        Ok(Self { name: record.label(), destination: Destination::of(record)?.or_user(user) })
    }

    /// Gives what the step has printed.
    pub fn run(&self, step: Step, arguments: &[&str]) -> Result<String, Failure> {
        self.run_with(step, arguments, text_file("")?)
    }

    pub fn run_with(&self, step: Step, arguments: &[&str], input: File) -> Result<String, Failure> {
        let (mut output, mut printed) = (text_file("")?, Vec::new());
        self.pipe(step, arguments, input, &output)?;
        output.rewind().and_then(|()| output.take(MOST_OUTPUT).read_to_end(&mut printed)).map_err(no_scratch_file)?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    pub fn pipe(&self, step: Step, arguments: &[&str], input: File, output: &File) -> Result<(), Failure> {
        say::trace(format_args!("{}: {} {}", self.name, step.name, arguments.join(" ")));
        let unreachable = |cause: String| {
            Failure::new(Code::Unreachable, format!("no SSH at {}: {cause}", self.destination))
                .hint("look at the VM's console; behind NAT, set its ssh_endpoint")
        };
        let line =
            step.command_line(arguments).map_err(|error| Failure::new(Code::InvalidRecord, error.to_string()))?;
        let ended = self.destination.pipe(&line, input, output, Instant::now() + step.limit);
        let ended = ended.map_err(|error| unreachable(format!("cannot run ssh: {error}")))?;
        let ended = ended.ok_or_else(|| unreachable(format!("the step {} does not end", step.name)))?;
        let stderr = String::from_utf8_lossy(&ended.stderr);
        let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
        let cause = last_line.map_or_else(|| ended.status.to_string(), |line| line.chars().take(500).collect());
        match ended.status.code() {
            Some(0) => Ok(()),
            Some(SSH_FAILED) | None => Err(unreachable(cause)),
            Some(_) => {
                Err(Failure::new(Code::K3sFailed, format!("the step {} failed on {}: {cause}", step.name, self.name)))
            }
        }
    }
}

/// It has no name, so nobody else can open it, and a killed run leaves nothing.
pub fn text_file(text: &str) -> Result<File, Failure> {
    let write = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(text.as_bytes())?;
        file.rewind().map(|()| file)
    };
    write().map_err(no_scratch_file)
}

fn no_scratch_file(error: io::Error) -> Failure {
    Failure::new(Code::StepFailed, format!("cannot use a temporary file: {error}"))
        .hint("set TMPDIR to a folder with room")
}
