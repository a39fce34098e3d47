//! The only code that writes to a cluster. Each write is an [`Operation`], and goes through [`Executor::perform`].
#![expect(clippy::disallowed_methods, reason = "this is where writes are sent")]

mod configure;
mod create;
mod destroy;
mod download;
mod executor;
mod files;
mod migrate;
mod power;
mod quorum;
mod snippets;
mod template;
mod transfer;

pub(crate) use create::Create;
pub(crate) use destroy::Destroy;
pub(crate) use download::{Part, Progress};
pub use executor::{Executor, Forecast, Operation};
pub(crate) use files::{RemoveVolume, UploadSeed};
pub(crate) use migrate::Migrate;
pub(crate) use power::{ShutDown, Start};
pub use quorum::Describe;
pub(crate) use quorum::ProveQuorum;
pub(crate) use snippets::WriteSnippets;
pub(crate) use template::{FinishTemplate, MakeTemplate};
pub(crate) use transfer::{TransferImage, Transfers, stem_in_its_folder};
