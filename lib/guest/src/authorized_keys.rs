//! The login user's `authorized_keys`, and the proof that a key in it works.

use std::io::Write;
use std::process::Output;
use std::thread;
use std::time::{Duration, Instant};

use pvepipe_record::{Code, Failure, ssh_keys};

use crate::Destination;

const ONE_LOGIN: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(3);
/// ssh's own status, when it did not reach the guest's shell.
const NOT_REACHED: i32 = 255;
/// The file's text stands between these lines. A login script may print before them.
const BEGIN: &str = "pvepipe-keys-begin\n";
const END: &str = "pvepipe-keys-end";

pub struct AuthorizedKeys<'a> {
    guest: &'a Destination,
    /// The options of ssh that make it log in with a key that stays, once those are known.
    identity: Vec<String>,
    /// A key in ssh's agent is chosen by the file of its public half.
    public_key: Option<tempfile::NamedTempFile>,
}

impl<'a> AuthorizedKeys<'a> {
    pub fn of(guest: &'a Destination) -> Self {
        Self { guest, identity: Vec::new(), public_key: None }
    }

    /// A guest that has just been started gets `patience` to answer.
    pub fn read(&self, patience: Duration) -> Result<String, Failure> {
        let script = format!("printf '\\n{BEGIN}' && cat ~/.ssh/authorized_keys && printf {END}");
        let deadline = Instant::now() + patience;
        loop {
            let output = self.run(&[], &script)?;
            let text = String::from_utf8(output.stdout.clone()).unwrap_or_default();
            match text.split_once(BEGIN).and_then(|(_, rest)| rest.rsplit_once(END)) {
                Some((file, _)) => return Ok(file.into()),
                None if output.status.code() == Some(NOT_REACHED) && Instant::now() < deadline => thread::sleep(PAUSE),
                None => return Err(self.failure("read", &output)),
            }
        }
    }

    /// Puts `new` in place of `old` in one step, unless somebody has changed the file since it was read.
    pub fn replace(&self, old: &str, new: &str) -> Result<(), Failure> {
        if old == new {
            return Ok(());
        }
        let quote = |text: &str| {
            shlex::try_quote(text).map(String::from).map_err(|error| Failure::new(Code::GuestFailed, error.to_string()))
        };
        let script = format!("old={} new={}\n{}", quote(old)?, quote(new)?, include_str!("../guest/replace-keys.sh"));
        let output = self.run(&self.identity, &script)?;
        if output.status.success() { Ok(()) } else { Err(self.failure("write", &output)) }
    }

    /// Logs in with one of these keys, and does so from then on.
    ///
    /// ssh offers its keys in an order of its own, and stops at the first that works. So each is put first in turn, and
    /// ssh's log says which one the guest took.
    pub fn log_in_with_one_of(&mut self, keys: &[String]) -> Result<(), Failure> {
        let fingerprints: Vec<_> = keys.iter().filter_map(|key| ssh_keys::fingerprint(key)).collect();
        if self.adopt(Vec::new(), &fingerprints)? {
            return Ok(());
        }
        let settings = self.run(&["-G".into()], "")?;
        for file in
            String::from_utf8_lossy(&settings.stdout).lines().filter_map(|line| line.strip_prefix("identityfile "))
        {
            if self.adopt(vec!["-oIdentityAgent=none".into(), "-i".into(), file.into()], &fingerprints)? {
                return Ok(());
            }
        }
        for key in keys.iter().filter_map(|line| ssh_keys::split(line)) {
            let written =
                tempfile::NamedTempFile::new().and_then(|mut file| writeln!(file, "{}", key.key).map(|()| file));
            let file = written
                .map_err(|error| Failure::new(Code::StepFailed, format!("cannot write a temporary file: {error}")))?;
            let path = self.public_key.insert(file).path().display().to_string();
            if self.adopt(vec!["-oIdentitiesOnly=yes".into(), "-i".into(), path], &fingerprints)? {
                return Ok(());
            }
        }
        let message = format!(
            "{} has the record's keys now, but none of them logs in from here, so the old ones stay",
            self.guest
        );
        Err(Failure::new(Code::Unauthorized, message)
            .hint("give ssh one of the record's keys, with ssh-add or IdentityFile, and sync again"))
    }

    fn adopt(&mut self, identity: Vec<String>, fingerprints: &[String]) -> Result<bool, Failure> {
        let output = self.run(&[&["-v".into()], &identity[..]].concat(), "true")?;
        let log = String::from_utf8_lossy(&output.stderr);
        let accepted = log.lines().rfind(|line| line.contains("Server accepts key")).unwrap_or_default();
        let is_proved =
            output.status.success() && fingerprints.iter().any(|fingerprint| accepted.contains(fingerprint));
        if is_proved {
            self.identity = identity;
        }
        Ok(is_proved)
    }

    fn run(&self, options: &[String], script: &str) -> Result<Output, Failure> {
        let unreachable = |cause: String| Failure::new(Code::Unreachable, cause);
        match self.guest.run_with(options, script, Instant::now() + ONE_LOGIN) {
            Ok(Some(output)) => Ok(output),
            Ok(None) => Err(unreachable(format!("{} does not answer", self.guest)).hint("look at the VM's console")),
            Err(error) => Err(unreachable(format!("cannot run ssh: {error}")).hint("install OpenSSH's client")),
        }
    }

    fn failure(&self, attempt: &str, output: &Output) -> Failure {
        let log = String::from_utf8_lossy(&output.stderr);
        let cause = log.lines().last().unwrap_or("it is not UTF-8 text");
        let message = format!("cannot {attempt} ~/.ssh/authorized_keys at {}: {cause}", self.guest);
        match output.status.code() {
            Some(NOT_REACHED) => Failure::new(Code::Unreachable, message)
                .hint("give ssh a key that the guest has now; if all are lost, replace the VM"),
            _ => Failure::new(Code::GuestFailed, message).hint("correct that in the guest, and sync again"),
        }
    }
}
