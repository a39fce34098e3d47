//! Proxmox's spellings, and the names and marks that pvepipe leaves on a cluster.

mod config;
mod drive;
pub mod file_names;
mod mark;
mod mark_fields;
mod props;
mod snapshot;
pub mod spelling;
mod storage;
mod vm;
pub mod vmid;

pub use config::Config;
pub use drive::{Drive, GIB, STATE_DISKS, show_size, storage_of};
pub use mark::{Mark, Roll, RollKind, RollStep, stack_tag, without_mark};
pub use mark_fields::{Holder, Retired, volume_hash};
pub use props::Props;
pub use snapshot::Snapshot;
pub use storage::{Storage, Storages};
pub use vm::Vm;
