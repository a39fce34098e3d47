//! What a roll is on any hypervisor: which VMs it takes, and the hooks around each.

pub mod choose;
pub mod hooks;
pub mod service;
mod spawn;

pub use pvepipe_decide::model::{Roll, RollKind, RollStep};

/// A failure, with the index of the record that it is about.
pub type Blamed<T> = Result<T, (usize, pvepipe_record::Failure)>;
