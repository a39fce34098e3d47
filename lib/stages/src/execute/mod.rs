//! The only code that writes to a cluster. Each write is an [`Operation`], and goes through [`Executor::perform`].
#![expect(clippy::disallowed_methods, reason = "this is where writes are sent")]

mod configure;
mod create;
mod destroy;
mod download;
mod executor;
mod files;
mod ha;
mod keys;
mod migrate;
mod move_disk;
mod pool;
mod power;
mod quorum;
mod snapshot;
mod snippets;
mod template;
mod transfer;
mod until;

pub(crate) use create::Create;
pub(crate) use destroy::Destroy;
pub(crate) use download::{Part, Progress};
pub use executor::{Executor, Forecast, Operation};
pub(crate) use files::{RemoveVolume, UploadSeed};
pub(crate) use ha::{WriteResource, WriteRule};
pub(crate) use keys::RotateKeys;
pub(crate) use migrate::Migrate;
pub(crate) use move_disk::MoveDisk;
pub(crate) use pool::JoinPool;
pub(crate) use power::{ShutDown, Start};
pub use quorum::Describe;
pub(crate) use quorum::ProveQuorum;
pub(crate) use snapshot::{SnapshotCall, WriteSnapshot};
pub(crate) use snippets::WriteSnippets;
pub(crate) use template::{FinishTemplate, MakeTemplate};
pub(crate) use transfer::{TransferImage, Transfers, stem_in_its_folder};
