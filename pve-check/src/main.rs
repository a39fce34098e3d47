mod addresses;
mod capacity;
mod cluster_wide;
mod media;
mod needs;
mod privileges;
mod rehearsal;
mod role;

use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use pvepipe_cluster::Cluster;
use pvepipe_filter::cli::{self, Common};
use pvepipe_filter::{EXIT_USAGE, Filter, say};
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Code, Failure, Record, RecordError, targets};

use crate::rehearsal::{Intent, Rehearsal};

const TOOL: &str = "pve-check";

const EXAMPLE: &str = r#"Example:
  echo '{"name":"web1","node":"pve1","template":9000}' | pve-check | pve-clone | pve-vm start
  echo '{"name":"web1","node":"pve1","template":9000}' | pve-check --print-role"#;

/// Problems on which the user may know better.
const ALLOWABLE: [Code; 7] = [
    Code::AddressTaken,
    Code::Forbidden,
    Code::NoMemory,
    Code::NoQuorum,
    Code::NoSpace,
    Code::NoSuchBridge,
    Code::Unsupported,
];

/// Check all records against the cluster, before the first write.
///
/// It works out every write that the later stages would send, and checks the nodes, storages, bridges, templates,
/// addresses and privileges that those need. All problems are reported at once, and one fails every record.
#[derive(Parser)]
#[command(name = TOOL, version, after_help = EXAMPLE)]
struct Cli {
    /// Expect a VM that has a record's name, but no mark, to be taken over
    #[arg(long)]
    adopt: bool,
    /// Check for `pve-roll replace` instead, and pass every record on
    #[arg(long, conflicts_with = "adopt")]
    replace: bool,
    /// Expect `pve-vm template` as the last stage, so that nothing is started
    #[arg(long, conflicts_with = "replace")]
    template: bool,
    /// Check and pass on only the record of this NAME or STACK/NAME; may be repeated
    #[arg(long = "target", value_name = "NAME")]
    targets: Vec<String>,
    /// Only warn of problems with this code; may be repeated
    #[arg(long = "allow", value_name = "CODE", value_parser = PossibleValuesParser::new(ALLOWABLE.map(Code::as_str)))]
    allowed: Vec<String>,
    /// Warn of VMs in the records' stacks that no record names
    #[arg(long)]
    orphans: bool,
    /// Print the commands that make a token with the least privileges for these records, without connecting
    #[arg(long)]
    print_role: bool,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    let filter = Filter::new(TOOL, EXAMPLE, &cli.common);
    filter.all(|records| {
        if let Err(failure) = targets::check_known(&Vec::from_iter(&*records), &cli.targets) {
            say::error("", failure);
            std::process::exit(EXIT_USAGE.into());
        }
        if cli.print_role && records.iter().all(|record| record.status.error.is_none()) {
            role::commands(records).iter().for_each(|line| pvepipe_filter::print_line(line));
            return Some(Vec::new());
        }
        let is_whole = cli.targets.is_empty() || cli.replace;
        check(&cli, records, |record| is_whole || record.is_among(&cli.targets));
        (!is_whole).then(|| cli.targets.clone())
    })
}

fn check(cli: &Cli, records: &mut [Record], is_chosen: impl Fn(&Record) -> bool) {
    let intent = match cli.replace {
        true => Intent::Replace(&cli.targets),
        false => Intent::Apply { adopt: cli.adopt, as_template: cli.template },
    };
    let clashes = cluster_wide::clashes(records);
    let stacks_and_names: Vec<_> = records.iter().map(|record| (record.stack().to_owned(), record.label())).collect();
    let mut chosen: Vec<_> = records.iter_mut().zip(clashes).filter(|(record, _)| is_chosen(record)).collect();
    let mut is_blocked = chosen.iter().any(|(record, _)| record.status.error.is_some());
    chosen.retain(|(record, _)| record.status.error.is_none());
    if chosen.is_empty() || cli.print_role {
        return;
    }

    let cluster = Cluster::get();
    rehearsal::read_ahead(cluster, chosen.iter().map(|(record, _)| &**record));
    let mut rehearsals = parallel_map(chosen, cli.common.jobs.get().min(16), |(record, clashes)| {
        let mut rehearsal = Rehearsal::run(record, intent);
        rehearsal.problems.extend(clashes);
        rehearsal
    });
    cluster_wide::check(cluster, &mut rehearsals);
    if cli.orphans {
        cluster_wide::warn_of_orphans(cluster, &stacks_and_names, &rehearsals);
    }

    for Rehearsal { record, problems, needs } in &mut rehearsals {
        let is_taken = problems.iter().any(|problem| problem.code == Code::AddressTaken);
        let free = needs.claims.iter().filter(|_| !is_taken && !record.status.dry_run);
        record.status.claims = free.map(ToString::to_string).collect();
        let is_allowed = |problem: &mut Failure| cli.allowed.iter().any(|code| code == problem.code.as_str());
        problems.extract_if(.., is_allowed).for_each(|problem| say::warn(&record.label(), problem));
        is_blocked |= !problems.is_empty();
    }
    for Rehearsal { record, mut problems, .. } in rehearsals.into_iter().filter(|_| is_blocked) {
        let mut seen = Vec::new();
        problems.retain(|problem| {
            !seen.contains(&problem.message) && {
                seen.push(problem.message.clone());
                true
            }
        });
        let blocked = Failure::new(Code::Blocked, "nothing was done, as another record failed preflight");
        let more = problems.iter().skip(1).map(Into::into).collect();
        record.status.error =
            Some(RecordError { more, ..RecordError::new(TOOL, problems.first().unwrap_or(&blocked)) });
    }
}
