//! What makes a tool a filter: records in, records out, messages aside, and an exit status that tells how it went.
//!
//! A tool's `main` calls [`cli::parse`], then [`Filter::each`] or [`Filter::all`] with the function that does its job.

pub mod cli;
mod envelope;
pub mod input;
mod manual;
mod run;
pub mod say;
mod secrets;
pub mod table;

pub use run::{EXIT_FAILED, EXIT_USAGE, Filter, print_line};
