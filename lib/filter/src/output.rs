//! What a tool gives its caller: lines on stdout, and an exit status.

use std::io::{self, Write};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::say;

/// A record failed, here or upstream.
pub const EXIT_FAILED: u8 = 1;
/// Bad usage or unreadable input.
pub const EXIT_USAGE: u8 = 2;

pub static STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// Writes one line to stdout. A reader that hung up is forgiven; any other failure ends the program.
pub fn print_line(line: &str) {
    match io::stdout().lock().write_all(format!("{line}\n").as_bytes()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => STDOUT_CLOSED.store(true, SeqCst),
        Err(error) => {
            say::error("", format_args!("cannot write to stdout: {error}"));
            process::exit(EXIT_FAILED.into());
        }
    }
}
