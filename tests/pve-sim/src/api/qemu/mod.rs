//! VMs.

mod checks;
pub mod clone;
pub mod config;
pub mod create;
mod devices;
mod disks;
mod launch;
pub mod lifecycle;
pub mod listing;
pub mod migrate;
mod pending;
pub mod power;
pub mod tags;
