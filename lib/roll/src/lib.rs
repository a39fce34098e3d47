//! What a roll is on any hypervisor: which VMs it takes, and the hooks around each.

pub mod choose;
pub mod hooks;
pub mod service;

pub use pvepipe_decide::model::{Roll, RollKind, RollStep};
