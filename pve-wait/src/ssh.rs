//! Runs the system's ssh.

use std::io::{self, Write};
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use pvepipe_record::{Code, Failure, Record, names};

/// One a line. The steps in shell read the same file.
const OPTIONS: &str = include_str!("../../scripts/steps/ssh-options");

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
                return Err(Failure::new(Code::InvalidRecord, "cannot wait for a guest that has no static address")
                    .hint(
                        "give a DHCP guest an `ssh_endpoint`, such as its DNS name; or run the guest agent in it, and \
                           set `options.agent`",
                    ));
            }
        };
        let name = record.name()?.to_ascii_lowercase();
        Ok(Self {
            host,
            port,
            user: record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user.clone()),
            alias: record.status.instance.as_ref().map(|instance| format!("{name}.{instance}.pvepipe")),
        })
    }

    /// What the host key is filed under in known_hosts.
    pub fn known_as(&self) -> String {
        let by_address = || if self.port == 22 { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) };
        self.alias.clone().unwrap_or_else(by_address)
    }

    /// Runs a script in the guest. `None` if the deadline came first.
    pub fn run(&self, script: &str, deadline: Instant) -> io::Result<Option<Output>> {
        let mut ssh = Command::new("ssh")
            .args(OPTIONS.lines())
            .args(self.alias.iter().map(|alias| format!("-oHostKeyAlias={alias}")))
            .args(self.user.iter().map(|user| format!("-l{user}")))
            .args([&format!("-p{}", self.port), "--", &self.host, "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        // Script and answer each fit in a pipe. An ssh that has already given up says why on stderr.
        let _ = ssh.stdin.take().map(|mut stdin| stdin.write_all(script.as_bytes()));
        while ssh.try_wait()?.is_none() {
            if Instant::now() >= deadline {
                ssh.kill()?;
                ssh.wait()?;
                return Ok(None);
            }
            thread::sleep(Duration::from_millis(50));
        }
        ssh.wait_with_output().map(Some)
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        write!(f, "{} port {}", self.host, self.port)
    }
}
