//! Every decision about a Proxmox VM, as pure functions from a record and what was read to what should be written.
//!
//! [`model`] reads Proxmox's spellings and our own stored formats. [`plan`] compares them with a record. A dry run,
//! preflight and a real run all call the same planners, which is why `apply` does what `plan` said.

pub mod model;
pub mod plan;
