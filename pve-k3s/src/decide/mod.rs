//! The decisions. Each is a pure function of what a survey has found.

pub mod agreement;
pub mod apply;
pub mod health;
pub mod leave;
pub mod one_cluster;
pub mod skew;
#[cfg(test)]
mod tests;
pub mod upgrade;

use pvepipe_record::{Code, Failure};

fn refusal(message: impl Into<String>, hint: impl Into<String>) -> Failure {
    Failure::new(Code::K3sRefused, message).hint(hint)
}
