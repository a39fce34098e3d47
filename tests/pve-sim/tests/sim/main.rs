//! The simulator's behaviours, over real HTTPS.

mod access;
mod binary;
mod client;
mod cluster;
mod devices;
mod faults;
mod fields;
mod files;
mod formats;
mod moves;
mod power;
mod quorum;
mod refusals;
mod vms;
mod volumes;
mod wire;
