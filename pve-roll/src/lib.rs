mod command;
mod hold;
mod liveness;
mod losses;
mod reading;
mod roll;
mod turn;
mod upgrade;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use pvepipe_decide::model::RollKind;
use pvepipe_filter::cli::{self, Common};
use pvepipe_filter::{EXIT_USAGE, Filter, say};
use pvepipe_record::{RecordError, targets};
use pvepipe_roll::hooks::Hooks;

const TOOL: &str = "pve-roll";

const EXAMPLE: &str = r#"Example:
  pve-vm list | pve-roll restart --health 'true' -- sh -c 'pve-vm stop | pve-vm start'"#;

/// Run a command on one VM at a time, behind a health gate.
///
/// It takes the VMs that need it, or the targets, with a primary last. For each: the others must be healthy; then come
/// --before, the command, --ready, --after and --health. It stops at the first failure. Its progress is kept in the
/// VMs' marks, so running it again carries on from there. While one roll is at work in a stack, another is refused.
///
/// The command and the hooks get the record on stdin, and PVEPIPE_NAME, _STACK, _NODE, _VMID, _ADDRESS, _SSH_HOST,
/// _SSH_PORT, _USER and _PRIMARY in the environment. Hooks are run by `sh -c`, and may be run again after a failure.
#[derive(Parser)]
#[command(name = TOOL, version, after_help = EXAMPLE)]
struct Cli {
    /// What the command does, which decides the VMs that need it
    kind: Kind,
    /// Roll this NAME or STACK/NAME, whether or not it needs it, and no others; may be repeated
    #[arg(long = "target", value_name = "NAME")]
    targets: Vec<String>,
    /// Run the command once more on a VM that did not pass its gate
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    hooks: Hooks,
    #[command(flatten)]
    commands: command::Commands,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// For VMs that were built from something else than their records now say
    Replace,
    /// For VMs with pending changes
    Restart,
    /// For running VMs in which `pve-vm sync` has something to do; a target is taken only then
    Sync,
    /// For qfence voters that were built from another ref
    Upgrade,
}

pub fn main() -> ExitCode {
    let Cli { kind, targets, again, hooks, commands, common } = cli::parse();
    if let Err(error) = pvepipe_guard::enter() {
        say::error(TOOL, format_args!("cannot watch over its children: {error}"));
        return EXIT_USAGE.into();
    }
    let kind = match kind {
        Kind::Replace => RollKind::Replace,
        Kind::Restart => RollKind::Restart,
        Kind::Sync => RollKind::Sync,
        Kind::Upgrade => RollKind::Upgrade,
    };
    let roll =
        roll::Rollout { kind, targets: &targets, again, hooks: &hooks, commands: &commands, jobs: common.jobs.get() };
    Filter::new(TOOL, EXAMPLE, &common).all(|records| {
        let all = Vec::from_iter(&*records);
        if let Err(failure) =
            targets::check_known(&all, &targets).and(targets::check_beyond_doubt(&all, &targets, None))
        {
            say::error("", failure);
            std::process::exit(EXIT_USAGE.into());
        }
        // With one record in doubt, the health of "all the others" is too.
        if records.iter().all(|record| record.status.error.is_none())
            && let Err((index, failure)) = roll.run(records)
        {
            records[index].status.error = Some(RecordError::new(TOOL, &failure));
        }
        None
    })
}
