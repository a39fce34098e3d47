//! A simulated cluster and a shell to use it from, for the end-to-end tests. Needs `cargo build --workspace` first.

mod lab;
mod run;
mod web;

pub use lab::{KEY, Lab, repo};
pub use run::Run;
pub use web::{Web, qcow2};
