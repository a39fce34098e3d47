//! The failure of a file that cannot be fetched, read or used.

use std::io;

use pvepipe_record::{Code, Failure};

pub fn failed(message: impl Into<String>) -> Failure {
    Failure::new(Code::ImageFailed, message)
}

pub fn unreadable(error: io::Error) -> Failure {
    failed(format!("cannot read it: {error}"))
}
