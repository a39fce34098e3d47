//! A simulated cluster and a shell to use it from, for the end-to-end tests. Needs `cargo build --workspace` first.

mod job;
mod lab;
mod run;
mod web;

pub use job::{Ending, Job};
pub use lab::{KEY, Lab, repo};
pub use run::Run;
pub use rustix::process::Signal;
pub use web::{Web, qcow2};
