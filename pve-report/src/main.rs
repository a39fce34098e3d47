//! Shows people what a pipeline did, or would do. It never talks to a cluster.

mod batch;
mod diff;
mod fleet;
mod progress;
mod records;
mod saved_plan;
mod snapshots;
mod status;
mod style;
mod summary;
mod tally;
mod tied_seeds;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use pvepipe_filter::cli::{self, Verbosity};
use pvepipe_filter::{EXIT_FAILED, EXIT_USAGE, say};
use pvepipe_record::Record;

use crate::batch::{Batch, EXAMPLE};
use crate::style::Style;
use crate::tally::{Due, Tally};

/// There are changes. It is not 2, which in every tool means bad usage.
const EXIT_CHANGES: u8 = 3;

/// Show people what a pipeline did, or would do
///
/// Reads all records, and prints them sorted by name. The report goes to stderr.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    verbosity: Verbosity,
}

#[derive(Subcommand)]
enum Command {
    /// Check and sort records; if one is wrong, print none
    Records(records::Options),
    /// Show each VM's changes and notes, and count them
    Plan {
        /// Exit 3 when there are changes, or a roll has not finished
        #[arg(long)]
        detailed_exitcode: bool,
        /// Show only what this verb would do
        #[arg(long, value_name = "VERB")]
        due: Option<Due>,
        #[command(flatten)]
        pipeline: Pipeline,
    },
    /// Show what was done, and a table of the VMs
    Summary(Pipeline),
    /// Show what `pve-vm status` has found, and exit 3 if anything differs
    Status(Pipeline),
    /// Show the snapshots that `pve-vm snapshot` has listed
    Snapshots(Pipeline),
    /// Save a plan's records, which `pve-check --for-saving` has bound, in a file
    Save(saved_plan::Saving),
    /// Print a saved plan's header, and then its records; reads no input
    Load(saved_plan::Loading),
    /// Read the stages' shared stderr, and keep one live line for each VM on a terminal
    Progress,
}

#[derive(Args)]
struct Pipeline {
    /// The pipeline failed, so records may be missing: say so, and exit 1
    #[arg(long)]
    failed: bool,
    /// The stages have just shown their errors, so give only each one's code
    #[arg(long)]
    errors_shown: bool,
    /// Print the records on a terminal too
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    cli.verbosity.start("pve-report");
    let outcome = match cli.command {
        Command::Records(options) => records::run(&options),
        Command::Plan { detailed_exitcode, due, pipeline } => report(&pipeline, |records, whole, style| {
            let records: Vec<_> = records.iter().map(|record| tally::concerning(record, due)).collect();
            let has_work = Tally::of(&records).has_changes() || records.iter().any(tally::is_left_to_a_roll);
            (diff::plan(&records, due, whole, style), if detailed_exitcode && has_work { EXIT_CHANGES } else { 0 })
        }),
        Command::Summary(pipeline) => {
            report(&pipeline, |records, whole, style| (summary::summary(records, whole, style), 0))
        }
        Command::Status(pipeline) => report(&pipeline, |records, whole, style| {
            (status::report(records, whole, style), if records.iter().any(status::differs) { EXIT_CHANGES } else { 0 })
        }),
        Command::Snapshots(pipeline) => report(&pipeline, |records, _, _| (snapshots::report(records), 0)),
        Command::Save(saving) => saved_plan::save(saving).map(|()| 0),
        Command::Load(loading) => saved_plan::load(loading).map(|()| 0),
        Command::Progress => progress::run().map(|()| 0),
    };
    let status = outcome.unwrap_or_else(|cause| {
        say::error("", format_args!("{cause:#}"));
        EXIT_USAGE
    });
    status.into()
}

/// `describe` is told whether the records are the whole story, and gives the report and the status of a good run.
fn report(pipeline: &Pipeline, describe: impl FnOnce(&[Record], bool, Style) -> (String, u8)) -> anyhow::Result<u8> {
    let mut batch = Batch::default();
    let read = batch.read("-", |object| batch::forget(object, &batch::WITHIN_A_RUN));
    batch.sort();
    if pipeline.json || !io::stdout().is_terminal() {
        batch.print();
    }
    batch.show_invalid();
    let any_failed = batch.records().any(|record| record.status.error.is_some());
    // A failed record explains a failed pipeline. Without one, a stage must have died.
    let whole = read.is_ok() && (any_failed || !pipeline.failed);
    let (text, status) =
        describe(&batch.into_records(), whole, Style { colour: say::colour(), errors_shown: pipeline.errors_shown });
    if !say::is_quiet() {
        // With stderr gone there is nobody left to tell.
        let _ = io::stderr().write_all(text.as_bytes());
    }
    read.map(|_| if any_failed || pipeline.failed { EXIT_FAILED } else { status })
}
