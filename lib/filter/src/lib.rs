//! What makes a tool a filter: records in, records out, messages aside, and an exit status that tells how it went.
//!
//! A tool's `main` calls [`cli::parse`], then [`Filter::each`] or [`Filter::all`] with the function that does its job.

pub mod cli;
mod envelope;
pub mod input;
mod manual;
mod output;
mod run;
pub mod say;
mod secrets;
pub mod table;

pub use output::{EXIT_FAILED, EXIT_USAGE, print_line};
pub use run::Filter;
