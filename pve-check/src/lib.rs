mod addresses;
mod bridges;
mod capacity;
mod cluster_wide;
mod findings;
mod login;
mod media;
mod needs;
mod outlook;
mod prediction;
mod role;
mod saved_plan;

use std::collections::HashSet;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use pvepipe_cluster::Cluster;
use pvepipe_filter::cli::{self, Common};
use pvepipe_filter::{EXIT_USAGE, Filter, say};
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Code, Failure, Record, RecordError, targets};
use pvepipe_stages::pipeline::Pipeline;
use pvepipe_stages::{placement, settled};

use crate::findings::Findings;
use crate::prediction::Intent;

const TOOL: &str = "pve-check";

const EXIT_SETTLED: u8 = 3;

/// More would only queue at Proxmox, and each holds a VM's config.
const RECORDS_AT_ONCE: usize = 16;

const EXAMPLE: &str = r#"Example:
  echo '{"name":"web1","node":"pve1","template":9000}' | pve-check | pve-clone | pve-vm start
  echo '{"name":"web1","node":"pve1","template":9000}' | pve-check --print-role"#;

/// Problems on which the user may know better.
const ALLOWABLE: [Code; 9] = [
    Code::AddressTaken,
    Code::Forbidden,
    Code::NoMemory,
    Code::NoQuorum,
    Code::NoSpace,
    Code::NoSuchBridge,
    Code::NoSuchMapping,
    Code::NotShared,
    Code::Unsupported,
];

/// Check all records against the cluster, before the first write.
///
/// It runs the later stages without sending their writes, and checks the nodes, storages, bridges, templates,
/// addresses and privileges that those need. Where a record lists several nodes, it chooses one. All problems are reported at once, and one fails every record.
#[derive(Parser)]
#[command(name = TOOL, version, after_help = EXAMPLE)]
struct Cli {
    /// Expect a VM that has a record's name, but no mark, to be taken over
    #[arg(long)]
    adopt: bool,
    /// Check for `pve-roll replace` instead, and pass every record on
    #[arg(long, conflicts_with = "adopt")]
    replace: bool,
    /// Check for `pve-vm sync` and `pve-vm keys` instead, and pass every record on
    #[arg(long, conflicts_with_all = ["adopt", "replace", "template"])]
    sync: bool,
    /// Bind each record to what is found now, for `pve-report save`: once that has changed, the record is refused
    #[arg(long)]
    for_saving: bool,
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
    /// Exit with 3 if no later stage has anything to do, so that a flow need not start them
    #[arg(long, conflicts_with_all = ["replace", "sync"])]
    exit_if_settled: bool,
    /// Print the commands that make a token with the least privileges for these records, without connecting
    #[arg(long)]
    print_role: bool,
    /// Have that token cover this verb too; may be repeated
    #[arg(long = "role-for", value_name = "VERB", requires = "print_role")]
    role_verbs: Vec<role::Verb>,
    #[command(flatten)]
    common: Common,
}

impl Cli {
    fn intent(&self) -> Intent<'_> {
        if self.replace {
            Intent::Replace(&self.targets)
        } else if self.sync {
            Intent::Sync(&self.targets)
        } else {
            Intent::Apply { adopt: self.adopt, as_template: self.template }
        }
    }
}

pub fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    let filter = Filter::new(TOOL, EXAMPLE, &cli.common);
    let mut ends_the_run = false;
    let exit = filter.all(|records| {
        if let Err(failure) = targets::check_known(&Vec::from_iter(&*records), &cli.targets) {
            say::error("", failure);
            std::process::exit(EXIT_USAGE.into());
        }
        if cli.print_role && records.iter().all(|record| record.status.error.is_none()) {
            role::commands(records, &cli.role_verbs).iter().for_each(|line| pvepipe_filter::print_line(line));
            return Some(Vec::new());
        }
        let is_whole = cli.targets.is_empty() || cli.replace || cli.sync;
        let is_chosen = |record: &Record| is_whole || record.is_among(&cli.targets);
        check(&cli, records, is_chosen);
        let is_idle = |record: &Record| record.status.settled.is_some() || !is_chosen(record);
        ends_the_run = cli.exit_if_settled && records.iter().all(is_idle);
        if ends_the_run {
            // The stages that would remove the verdict will not run.
            records.iter_mut().for_each(|record| record.status.settled = None);
        }
        (!is_whole).then(|| cli.targets.clone())
    });
    if ends_the_run && exit == ExitCode::SUCCESS { EXIT_SETTLED.into() } else { exit }
}

fn check(cli: &Cli, records: &mut [Record], is_chosen: impl Fn(&Record) -> bool) {
    let is_sound = |record: &Record| record.status.error.is_none() && Cluster::get().is_the_one_of(record);
    if !cli.print_role && records.iter().all(is_sound) {
        Cluster::connect_ahead();
        let targeted = records.iter().filter(|record| cli.targets.is_empty() || record.is_among(&cli.targets));
        Cluster::get().prepare_to_check(&Vec::from_iter(targeted));
        // A cluster that cannot be read fails each record in its turn.
        let _ = placement::choose(Cluster::get(), records);
    }
    let clashes = cluster_wide::clashes(records);
    let stacks_and_names: Vec<_> = records
        .iter()
        .flat_map(|record| {
            [record.label()]
                .into_iter()
                .chain(record.renamed_from.clone())
                .map(|name| (record.stack().to_owned(), name))
        })
        .collect();
    let mut chosen: Vec<_> = records.iter_mut().zip(clashes).filter(|(record, _)| is_chosen(record)).collect();
    let came_with_an_error = chosen.iter().any(|(record, _)| record.status.error.is_some());
    chosen.retain(|(record, _)| record.status.error.is_none());
    if chosen.is_empty() || cli.print_role {
        return;
    }

    let cluster = Cluster::get();
    let pipeline = cli.intent().pipeline();
    let mut all = parallel_map(chosen, cli.common.jobs.get().min(RECORDS_AT_ONCE), |(record, clashes)| {
        let mut findings = examine(record, cli.intent(), &pipeline);
        findings.problems.extend(clashes);
        saved_plan::bind_or_check(&mut findings, cli.for_saving);
        findings
    });
    cluster_wide::check(cluster, &mut all);
    if cli.orphans {
        cluster_wide::warn_of_orphans(cluster, &stacks_and_names, &all);
    }

    for findings in &mut all {
        report_claims(findings);
        let is_allowed = |problem: &mut Failure| cli.allowed.iter().any(|code| code == problem.code.as_str());
        let allowed: Vec<_> = findings.problems.extract_if(.., is_allowed).collect();
        // A problem that was waved through may have cut the prediction short.
        findings.idle_status.take_if(|_| !allowed.is_empty());
        allowed.iter().for_each(|problem| say::warn(&findings.record.label(), problem));
    }
    if came_with_an_error || all.iter().any(|findings| !findings.problems.is_empty()) {
        all.into_iter().for_each(fail);
    } else {
        all.into_iter().for_each(|findings| settle(findings, &pipeline));
    }
}

fn examine<'a>(record: &'a mut Record, intent: Intent, pipeline: &Pipeline) -> Findings<'a> {
    record.status.settled = None;
    let cluster = Cluster::for_record(record);
    let mut findings = Findings::new(record);
    if let Some(cluster) = findings.keep_problem(cluster) {
        prediction::predict(cluster, &mut findings, intent, pipeline);
        needs::check(cluster, &mut findings);
    }
    findings
}

/// Tells the last stage which addresses to look for once more, just before the first boot.
fn report_claims(Findings { record, problems, claims, .. }: &mut Findings) {
    let is_taken = problems.iter().any(|problem| problem.code == Code::AddressTaken);
    let free = claims.iter().filter(|_| !is_taken && !record.status.dry_run);
    record.status.claims = free.map(ToString::to_string).collect();
}

fn fail(Findings { record, mut problems, .. }: Findings) {
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.message.clone()));
    let blocked = Failure::new(Code::Blocked, "nothing was done, as another record failed preflight");
    let first = RecordError::new(TOOL, problems.first().unwrap_or(&blocked));
    let more = problems.iter().skip(1).map(Into::into).collect();
    record.status.error = Some(RecordError { more, ..first });
}

/// Where the stages have nothing to do, reports what they would have, and lets them pass the record on unread.
fn settle(Findings { record, idle_status, .. }: Findings, pipeline: &Pipeline) {
    // With these in its status, the stages would not work on the VM as it was read here.
    let is_within_other_work = record.status.rolling || record.status.preview.is_some();
    let Some(idle) = idle_status.filter(|_| !is_within_other_work) else { return };
    let Some(verdict) = settled::verdict(record, pipeline.iter().map(|stage| stage.command())) else { return };
    record.status.settled = Some(verdict);
    record.status.power = idle.power;
    record.status.first_boot = None;
    record.status.add_notes(idle.notes);
}
