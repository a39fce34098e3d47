//! The flags that the tools share.

use std::num::NonZeroUsize;
use std::process;

use clap::{Args, Parser};

use crate::manual::generate;
use crate::{EXIT_USAGE, print_line, say};

/// How much to say on stderr.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Common options")]
pub struct Verbosity {
    /// Show each API call, without secrets
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Show only errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Verbosity {
    /// Names the tool in its messages from here on.
    pub fn start(&self, tool: &str) {
        say::start(tool, self.verbose, self.quiet);
    }
}

/// The flags of every tool that reads records.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Only read, and report what would be done; every later stage is then dry too
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Handle this many records side by side; 1 keeps their order
    #[arg(short, long, global = true, value_name = "N", default_value = "200")]
    pub jobs: NonZeroUsize,
    /// Print the record's JSON Schema and exit
    #[arg(long, global = true)]
    pub schema: bool,
    #[command(flatten)]
    pub verbosity: Verbosity,
}

impl Common {
    /// Names the tool in its messages from here on. For `--schema`, this ends the program.
    pub fn start(&self, tool: &str) {
        self.verbosity.start(tool);
        if self.schema {
            print_schema();
        }
    }
}

/// Parses the command line. `TOOL --generate man|bash|zsh|fish` prints that file instead, for installers.
pub fn parse<Cli: Parser>() -> Cli {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect();
    // These two stand alone, so that they need none of the arguments that a tool otherwise requires.
    match words[..] {
        ["--generate", kind] => {
            if let Err(error) = generate(Cli::command(), kind) {
                eprintln!("error: {error}");
                process::exit(EXIT_USAGE.into());
            }
            process::exit(0)
        }
        ["--schema"] if Cli::command().get_arguments().any(|argument| argument.get_id() == "schema") => print_schema(),
        _ => Cli::parse(),
    }
}

fn print_schema() -> ! {
    print_line(&format!("{:#}", pvepipe_record::schema()));
    process::exit(0)
}
