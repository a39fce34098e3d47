//! Reads OpenTofu variables, checks them against a flow's schema, and prints them as one JSON object.

mod convert;
mod entry;
mod formats;
mod hcl;
mod heredoc;
mod json;
mod locals;
mod module;
mod print;
mod resolve;
mod schema;
mod sources;
mod text;
mod types;
mod typos;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use pvepipe_filter::cli::{self, Verbosity};
use pvepipe_filter::{EXIT_FAILED, EXIT_USAGE, print_line, say};

use crate::schema::Schema;
use crate::sources::Argument;
use crate::typos::Typos;

/// Read OpenTofu variables, check them against a schema and print JSON
///
/// Later sources win: TF_VAR_*, terraform.tfvars, terraform.tfvars.json, *.auto.tfvars and *.auto.tfvars.json by
/// name, then --var and --var-file in the order given.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    /// The declarations: a flow's variables.json
    schema: PathBuf,
    /// Set a variable
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Read variables from a file or a pipe, in HCL or JSON, or from a module block
    #[arg(long, value_name = "FILE")]
    var_file: Vec<String>,
    /// The module block to read, where a --var-file has several
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// Read more `var=NAME=VALUE`, `var-file=FILE` and `module=NAME`, each ended by NUL, so that they stay out of the
    /// process list
    #[arg(long, value_name = "FILE")]
    arguments: Option<PathBuf>,
    /// Also look here for the files that the schema includes
    #[arg(long, value_name = "DIR")]
    library: Option<PathBuf>,
    /// Print assignments for a shell's `eval`, the connection variables and their secrets included
    #[arg(long)]
    shell: bool,
    /// Refuse an empty --var-file and a misspelt variable, which otherwise only warn
    #[arg(long)]
    strict: bool,
    /// A folder of flows, like --library: their variables are never taken for misspellings; may be repeated
    #[arg(long = "flows", value_name = "DIR")]
    flow_folders: Vec<PathBuf>,
    /// List the schema's variables with their types and defaults, and read none
    #[arg(long, conflicts_with = "shell")]
    describe: bool,
    #[command(flatten)]
    verbosity: Verbosity,
}

const EXAMPLE: &str = r#"Example:
  echo '{"variables": {"cores": {"type": "number", "default": 2}}}' > variables.json
  tfvars variables.json --var cores=4"#;

fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    cli.verbosity.start("tfvars");
    run(&cli).unwrap_or_else(|cause| {
        say::error("", cause);
        EXIT_USAGE.into()
    })
}

fn run(cli: &Cli) -> anyhow::Result<ExitCode> {
    let schema = Schema::load(&cli.schema, cli.library.as_deref())?;
    if cli.describe {
        print_line(print::description(&schema).trim_end());
        return Ok(ExitCode::SUCCESS);
    }
    let typos = Typos::new(cli.flow_folders.clone(), cli.library.clone());
    let mut outcome = resolve::resolve(&schema, &typos, sources::collect(&arguments(cli)?));
    if cli.strict {
        outcome.errors.append(&mut outcome.slips);
    } else {
        outcome.warnings.append(&mut outcome.slips);
    }
    outcome.warnings.iter().for_each(|warning| say::warn(&warning.place, &warning.text));
    outcome.errors.iter().for_each(|error| say::error(&error.place, &error.text));
    if !outcome.errors.is_empty() {
        return Ok(EXIT_FAILED.into());
    }
    print_line(&if cli.shell {
        print::shell(&schema, &outcome.values)?
    } else {
        print::json(&schema, &outcome.values)
    });
    Ok(ExitCode::SUCCESS)
}

/// --var and --var-file in the order in which they were typed, which is their precedence.
fn arguments(cli: &Cli) -> anyhow::Result<Vec<Argument>> {
    let matches = Cli::command().get_matches();
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let vars = places("var").zip(cli.var.iter().cloned().map(Argument::Var));
    let files = places("var_file").zip(cli.var_file.iter().cloned().map(Argument::File));
    let mut typed: Vec<_> = vars.chain(files).collect();
    typed.sort_by_key(|&(place, _)| place);
    let mut arguments: Vec<_> = typed.into_iter().map(|(_, argument)| argument).collect();
    arguments.extend(cli.module.clone().map(Argument::Module));
    if let Some(path) = &cli.arguments {
        arguments.extend(Argument::read_list(path)?);
    }
    Ok(arguments)
}
