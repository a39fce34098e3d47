//! The flags that the tools share, and the manual pages and completions made from their definitions.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process;

use clap::{Args, Parser};
use clap_complete::Shell;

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
    #[arg(short, long, global = true, value_name = "N", default_value = "256")]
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

fn generate(mut command: clap::Command, kind: &str) -> io::Result<()> {
    let mut text = Vec::new();
    if kind == "man" {
        command = command.disable_help_subcommand(true);
        command.build();
        let page = clap_mangen::Man::new(command.clone());
        page.render_title(&mut text)?;
        page.render_name_section(&mut text)?;
        page.render_synopsis_section(&mut text)?;
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        // One page a tool, so its subcommands are described in place.
        for subcommand in command.get_subcommands() {
            let mut options = Vec::new();
            let own = subcommand.get_arguments().filter(|argument| !argument.is_global_set()).cloned();
            let bare =
                clap::Command::new("").disable_help_flag(true).args(own.filter(|argument| argument.get_id() != "help"));
            clap_mangen::Man::new(bare).render_options_section(&mut options)?;
            let about = subcommand.get_long_about().or(subcommand.get_about()).map(ToString::to_string);
            writeln!(text, ".SH \"{} {}\"\n{}", command.get_name(), subcommand.get_name(), about.unwrap_or_default())?;
            text.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").bytes());
        }
        if let Some(example) = command.get_after_help() {
            writeln!(text, ".SH EXAMPLES\n.nf")?;
            for line in example.to_string().lines().filter(|line| !line.starts_with("Example")) {
                writeln!(text, "\\&{}", line.replace('\\', "\\e").replace('\'', "\\(aq").replace('-', "\\-"))?;
            }
            writeln!(text, ".fi")?;
        }
    } else {
        let shell: Shell = kind.parse().map_err(|_| io::Error::other("--generate takes man, bash, zsh or fish"))?;
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, &name, &mut text);
        // For bash, clap_complete spells a name with a hyphen in two ways, and then misses its subcommands.
        text =
            String::from_utf8_lossy(&text).replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__")).into();
    }
    io::stdout().write_all(&text)
}
