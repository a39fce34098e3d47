//! What went wrong with a call, and whether another look at the cluster may get past it.

use pvepipe_record::{Code, Failure};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub failure: Failure,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// The request did not arrive, so the very same one can be sent again.
    NotSent,
    /// The request may or may not have been carried out: look before sending anything.
    Lost,
    /// Somebody else holds a lock.
    Locked,
    /// The cluster is not as it was when the request was decided on.
    Stale,
    /// A storage was slow, and often is not the next time.
    Hiccup,
}

impl Error {
    pub fn says(&self, text: &str) -> bool {
        self.failure.message.contains(text)
    }

    /// The VM does not exist, or is on another node. Proxmox says this with a 500.
    pub fn is_no_such_vm(&self) -> bool {
        (self.says("Configuration file '") && self.says("does not exist"))
            || self.says("unable to find configuration file")
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Sorts a refusal, or a task's failure, by its text: Proxmox has no other codes.
    pub(crate) fn from_text(code: Code, message: String) -> Self {
        let error = Self::from(Failure::new(code, message));
        let any = |texts: &[&str]| texts.iter().any(|text| error.says(text));
        let (code, retry) = if any(&["no quorum"]) || (error.says("/etc/pve/") && error.says("Permission denied")) {
            (Code::NoQuorum, Retry::Never)
        } else if any(&["file change by other user", "detected modified configuration"]) || error.is_no_such_vm() {
            (Code::Conflict, Retry::Stale)
        } else if any(&["can't lock file", "got lock request timeout", "is locked ("]) {
            (Code::Locked, Retry::Locked)
        } else if any(&["got timeout"]) {
            (code, Retry::Hiccup)
        } else if any(&["Permission check failed", "only root can"]) {
            (Code::Forbidden, Retry::Never)
        } else if any(&["No space left on device", "out of space", "Insufficient free space", "Cannot create new thin"])
        {
            (Code::NoSpace, Retry::Never)
        } else if any(&["protection mode enabled"]) {
            (Code::Protected, Retry::Never)
        } else {
            (code, Retry::Never)
        };
        Self { failure: Failure { code, ..error.failure }, retry }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { failure, retry: Retry::Never }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}
