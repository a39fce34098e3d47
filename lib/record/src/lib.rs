//! The record: one VM, as the JSON object that every tool reads and writes.

mod address;
mod asked;
mod cdrom;
mod change;
mod cloud_init;
mod default;
mod disk;
mod failure;
mod fingerprint;
mod given;
mod hardware;
mod hash;
mod image;
mod inherited;
mod item;
pub mod k3s;
mod lenient;
pub mod names;
mod nic;
mod nodes;
mod note;
mod options;
mod parse;
mod parts;
mod qfence;
mod record;
mod route;
mod scalar;
pub mod settings;
pub mod ssh_keys;
mod status;
pub mod targets;
pub mod text;
mod trunk;
pub mod url;
mod user_data;
mod validate;

pub use address::Address;
pub use cdrom::Cdrom;
pub use change::{Action, Change, Effect};
pub use cloud_init::{CloudInit, Delivery, Rendered, Seed, Snippet};
pub use disk::{Bus, Cache, Disk, DiskFormat, Mount, Slot};
pub use failure::{Code, Failure};
pub use given::Given;
pub use hardware::{Device, Firmware};
pub use hash::short_hash;
pub use image::{Compression, Image, Purpose, Transfer};
pub use inherited::Inherited;
pub use item::Item;
pub use nic::Nic;
pub use nodes::Nodes;
pub use note::{Note, Verb};
pub use options::why_not_an_option;
pub use parse::{suggestion, without_value};
pub use parts::{Part, Parts};
pub use qfence::{Mirrors, Qfence, Repo, Voter};
pub use record::{CloneOptions, Record, Template, VmidRange};
pub use route::Route;
pub use scalar::Scalar;
pub use settings::setting_family;
pub use status::{FirstBoot, Phase, Power, Problem, RecordError, Settled, SnapshotSummary, Status, Stray};
pub use trunk::Trunk;
pub use user_data::GuestFormat;

/// The JSON Schema of a record, as `--schema` prints it.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(Record).to_value()
}
