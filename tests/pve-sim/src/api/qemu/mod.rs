//! VMs.

mod cards;
mod checks;
pub mod clone;
pub mod config;
pub mod create;
mod devices;
mod disks;
mod hotplug;
mod launch;
pub mod lifecycle;
pub mod listing;
pub mod migrate;
pub mod move_disk;
mod passthrough;
mod pending;
pub mod power;
pub mod rollback;
pub mod snapshots;
pub mod tags;
