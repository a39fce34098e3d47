use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Parser;
use pvepipe_filter::cli;
use pvepipe_filter::{EXIT_USAGE, say};

const EXAMPLE: &str = r#"Example:
  echo '{"name":"web1","node":"pve1","template":9000}' | pve-guard sh -c 'pve-clone | pve-vm start'"#;

/// Run a command so that nothing of it outlives a signal.
///
/// On SIGTERM, SIGINT or SIGHUP, every process that the command has started gets SIGTERM, and SIGKILL 5 s later. Only
/// then does pve-guard exit. Otherwise it exits as the command does.
#[derive(Parser)]
#[command(name = "pve-guard", version, after_help = EXAMPLE)]
struct Cli {
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    let Cli { command } = cli::parse();
    let error: io::Error = match pvepipe_guard::enter() {
        Ok(()) => Command::new(&command[0]).args(&command[1..]).exec(),
        Err(error) => error,
    };
    say::error("pve-guard", format_args!("cannot see {} through: {error}", command[0].display()));
    EXIT_USAGE.into()
}
