//! A refusal, as Proxmox words it.

use std::collections::BTreeMap;
use std::fmt;

pub(crate) type Outcome<T = serde_json::Value> = Result<T, ApiError>;

/// A refused call or a failed task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub status: u16,
    /// The reason phrase of the status line, or a task's exit status.
    pub reason: String,
    /// What is wrong with each parameter, in a 400.
    pub errors: BTreeMap<String, String>,
}

impl ApiError {
    pub(crate) fn new(status: u16, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), errors: BTreeMap::new() }
    }

    pub(crate) fn parameters(errors: BTreeMap<String, String>) -> Self {
        Self { errors, ..Self::new(400, "Parameter verification failed.") }
    }

    pub(crate) fn parameter(name: &str, why: impl Into<String>) -> Self {
        Self::parameters([(name.to_owned(), why.into())].into())
    }

    pub(crate) fn forbidden(detail: &str) -> Self {
        match detail {
            "" => Self::new(403, "Permission check failed"),
            _ => Self::new(403, format!("Permission check failed ({detail})")),
        }
    }

    pub(crate) fn prefixed(self, prefix: &str) -> Self {
        Self::new(500, format!("{prefix}{}", self.text()))
    }

    /// How a task that dies of this error ends.
    pub(crate) fn exit_status(&self) -> String {
        let text = if self.errors.is_empty() { self.text() } else { self.to_string() };
        text.replace('\n', " ")
    }

    /// The error as one line of a task's log.
    pub(crate) fn text(&self) -> String {
        let details = self.errors.iter().map(|(name, why)| format!(" {name}: {why}"));
        self.reason.clone() + &details.collect::<String>()
    }
}

impl From<String> for ApiError {
    fn from(reason: String) -> Self {
        Self::new(500, reason)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.status, self.text())
    }
}

impl std::error::Error for ApiError {}

/// Returns a 500, which is how Proxmox reports nearly everything.
macro_rules! die {
    ($($text:tt)*) => { return Err($crate::error::ApiError::from(format!($($text)*))) };
}
pub(crate) use die;
