//! A blocking client for the Proxmox VE API: settings, trust, login, calls and tasks. It knows nothing about VMs.

mod answer;
mod client;
mod complaint;
mod endpoint;
mod error;
mod interrupt;
mod limits;
mod link;
mod login;
mod memo;
mod pace;
mod polling;
mod request;
mod settings;
pub mod shared;
mod task;
mod tls;
mod upload;
mod warm;

pub use client::Api;
pub use complaint::Complaint;
pub use error::{Error, Result, Retry};
pub use limits::{Backoff, Limits, Tries};
pub use request::{Params, segment};
pub use reqwest::Method;
pub use task::Outcome;
pub use upload::{Source, Upload};
