//! What went wrong with a call, and whether another look at the cluster may get past it.

use pvepipe_record::{Code, Failure};

use crate::Complaint;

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
    /// A storage was slow, or a task did not start. The next time it often works.
    Transient,
}

impl Error {
    pub fn is(&self, complaint: Complaint) -> bool {
        complaint.is_in(&self.failure.message)
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Sorts a refusal, or a task's failure, by its text: Proxmox has no other codes.
    pub(crate) fn from_text(code: Code, message: String) -> Self {
        let kinds = [
            (Complaint::NoQuorum, Code::NoQuorum, Retry::Never),
            (Complaint::ConfigChanged, Code::Conflict, Retry::Stale),
            (Complaint::NoSuchVm, Code::Conflict, Retry::Stale),
            (Complaint::Locked, Code::Locked, Retry::Locked),
            (Complaint::TimedOut, code, Retry::Transient),
            (Complaint::WorkerNotStarted, code, Retry::Transient),
            (Complaint::NotPermitted, Code::Forbidden, Retry::Never),
            (Complaint::NoSpace, Code::NoSpace, Retry::Never),
            (Complaint::Protected, Code::Protected, Retry::Never),
        ];
        match kinds.into_iter().find(|(complaint, ..)| complaint.is_in(&message)) {
            Some((_, code, retry)) => Self { failure: Failure::new(code, message), retry },
            None => Failure::new(code, message).into(),
        }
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
