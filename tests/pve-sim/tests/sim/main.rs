//! The simulator's behaviours, over real HTTPS.

mod access;
mod binary;
mod client;
mod cluster;
mod devices;
mod disk_moves;
mod endpoints;
mod faults;
mod fields;
mod files;
mod formats;
mod ha;
mod hotplug;
mod live_migration;
mod mappings;
mod moves;
mod other_clients;
mod power;
mod quorum;
mod refusals;
mod snapshots;
mod vms;
mod volumes;
mod wire;
