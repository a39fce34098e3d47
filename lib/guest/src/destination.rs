//! Runs the system's ssh.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Command, Output};
use std::thread;
use std::time::{Duration, Instant};

use pvepipe_record::{Code, Failure, Record, names};

/// One a line. The steps in shell read the same file.
const OPTIONS: &str = include_str!("../../../scripts/steps/ssh-options");

/// A guest must not fill our memory.
const MOST_OUTPUT: u64 = 4 << 20;

pub struct Destination {
    host: String,
    port: u16,
    user: Option<String>,
    /// Files the host key under the root disk, so that a replaced VM starts afresh.
    alias: Option<String>,
}

impl Destination {
    pub fn of(record: &Record) -> Result<Self, Failure> {
        let (host, port) = match (&record.ssh_endpoint, record.address()) {
            (Some(endpoint), _) => names::ssh_endpoint(endpoint)
                .map(|(host, port)| (host.to_owned(), port))
                .map_err(|rule| Failure::new(Code::InvalidRecord, format!("ssh_endpoint {rule}")))?,
            (None, Some(address)) => (address.to_string(), 22),
            (None, None) => {
                return Err(Failure::new(Code::InvalidRecord, "cannot reach a guest that has no static address").hint(
                    "give a DHCP guest an `ssh_endpoint`, such as its DNS name; or run the guest agent in it, and \
                           set `options.agent`",
                ));
            }
        };
        let name = record.status.first_name.as_deref().unwrap_or(record.name()?).to_ascii_lowercase();
        Ok(Self {
            host,
            port,
            user: record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user.clone()),
            alias: record.status.instance.as_ref().map(|instance| format!("{name}.{instance}.pvepipe")),
        })
    }

    /// Where the record names no user.
    pub fn or_user(self, user: Option<&str>) -> Self {
        Self { user: self.user.or(user.map(str::to_owned)), ..self }
    }

    /// What the host key is filed under in known_hosts.
    pub fn known_as(&self) -> String {
        let by_address = || if self.port == 22 { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) };
        self.alias.clone().unwrap_or_else(by_address)
    }

    /// Runs a script in the guest. `None` if the deadline came first.
    pub fn run(&self, script: &str, deadline: Instant) -> io::Result<Option<Output>> {
        self.run_with(&[], script, deadline)
    }

    /// The same, with `options` ahead of ours. Files stand in for pipes, so that no amount of text holds either side up.
    pub(crate) fn run_with(&self, options: &[String], script: &str, deadline: Instant) -> io::Result<Option<Output>> {
        let (mut input, stdout) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(script.as_bytes())?;
        input.rewind()?;
        let Some(output) = self.ssh(options, "sh", input, &stdout, deadline)? else { return Ok(None) };
        Ok(Some(Output { stdout: contents(stdout)?, ..output }))
    }

    /// Runs a command line in the guest, with a file as its stdin and another as its stdout.
    pub fn pipe(&self, command: &str, input: File, stdout: &File, deadline: Instant) -> io::Result<Option<Output>> {
        self.ssh(&[], command, input, stdout, deadline)
    }

    fn ssh(
        &self,
        options: &[String],
        command: &str,
        input: File,
        stdout: &File,
        deadline: Instant,
    ) -> io::Result<Option<Output>> {
        let stderr = tempfile::tempfile()?;
        let mut ssh = Command::new("ssh")
            .args(options)
            .args(OPTIONS.lines())
            .args(self.alias.iter().map(|alias| format!("-oHostKeyAlias={alias}")))
            .args(self.user.iter().map(|user| format!("-l{user}")))
            .args([&format!("-p{}", self.port), "--", &self.host, command])
            .stdin(input)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        while ssh.try_wait()?.is_none() {
            if Instant::now() >= deadline {
                ssh.kill()?;
                ssh.wait()?;
                return Ok(None);
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Some(Output { status: ssh.wait()?, stdout: Vec::new(), stderr: contents(stderr)? }))
    }
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        write!(f, "{} port {}", self.host, self.port)
    }
}
