//! The stages of the Proxmox pipeline. Each reads a record's VM, asks the planners, and hands operations to the executor.
//!
//! A tool runs one stage. Preflight runs them all on a dry copy of the record, and so cannot disagree with them.

mod clone;
mod destroy;
mod disk;
mod eject;
mod ensure;
pub mod execute;
mod existence;
pub mod ha;
mod image;
mod k3s_mark;
mod leftovers;
mod locate;
mod ownership;
pub mod pipeline;
pub mod placement;
mod prune;
mod scratch;
mod seed;
pub mod settled;
pub mod snapshot;
mod spare;
mod stage;
mod start;
mod status;
mod stop;
pub mod strays;
mod sync;
mod template;
mod twins;

pub use clone::CloneStage;
pub use destroy::DestroyStage;
pub use disk::DiskStage;
pub use eject::{EjectStage, UntieStage};
pub use ensure::EnsureStage;
pub use image::ImageStage;
pub use k3s_mark::MarkK3sStage;
pub use locate::{LocateIfThereStage, LocateStage};
pub use ownership::adopt;
pub use prune::PruneStage;
pub use seed::SeedStage;
pub use stage::{Stage, expect_work};
pub use start::{StartStage, start};
pub use status::StatusStage;
pub use stop::{SHUTDOWN_SECONDS, StopStage};
pub use sync::{KeysStage, SyncStage, reason_to_roll};
pub use template::TemplateStage;
