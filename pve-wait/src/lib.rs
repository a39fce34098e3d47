//! Waits until each guest answers SSH and its cloud-init has finished.

mod answer;

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use pvepipe_cluster::Cluster;
use pvepipe_filter::{Filter, cli, say};
use pvepipe_guest::Destination;
use pvepipe_record::{Code, Failure, FirstBoot, Power, Record};

use crate::answer::{Answer, Boot, Report};

const EXAMPLE: &str = "Example:\n  pvepipe k3s apply | pve-wait --timeout 600";

const PAUSE: Duration = Duration::from_secs(3);
/// Some images start sshd before cloud-init has installed the keys.
const PATIENCE_WHEN_DENIED: Duration = Duration::from_secs(120);
/// sshd locks out a client that fails to log in too often.
const PAUSE_WHEN_DENIED: Duration = Duration::from_secs(10);

/// Wait until each guest answers SSH and its cloud-init has finished
///
/// Failed, dry and stopped records pass through. ssh's own configuration and agent supply the key. A guest
/// without a static address or an `ssh_endpoint` is found through its QEMU guest agent.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    /// Give up on a guest after this long
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Wait only for the guests whose first boot an earlier stage has started
    #[arg(long)]
    first_boots: bool,
    /// Pass on a guest that was marked for a k3s cluster before this run, which it was only once it had booted
    #[arg(long)]
    new_to_k3s: bool,
    #[command(flatten)]
    common: cli::Common,
}

pub fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    let lease_holders = Mutex::new(HashMap::new());
    Filter::new("pve-wait", EXAMPLE, &cli.common).each(|record| {
        if record.status.dry_run || record.status.power == Some(Power::Stopped) || record.name.is_none() {
            return Ok(());
        }
        let only_at_first_boot = cli.first_boots || (cli.new_to_k3s && record.status.k3s_mark.is_some());
        if only_at_first_boot && record.status.first_boot.is_none() {
            return Ok(());
        }
        let name = record.label();
        let report = wait(record, Duration::from_secs(cli.timeout.into()))?;
        if report.boot == Boot::Done && !report.needs_seed && record.status.first_boot.is_some() {
            record.status.first_boot = Some(FirstBoot::Finished);
        }
        for lease in report.leases {
            let mut holders = lease_holders.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(other) = holders.insert(lease.clone(), name.clone()).filter(|other| *other != name) {
                say::warn(
                    &name,
                    format_args!("{other} also got {lease} by DHCP: empty the template's /etc/machine-id"),
                );
            }
        }
        Ok(())
    })
}

/// A lease may have changed since it was last reported, so the agent is asked whenever it can be.
fn learn_address(record: &mut Record, timeout: Duration) -> Result<(), Failure> {
    if record.says_where_to_reach() || record.status.vmid.is_none() {
        return Ok(());
    }
    match Cluster::try_get() {
        Ok(_) => record.status.address = Cluster::for_record(record)?.await_address(record, timeout)?,
        Err(cause) => say::warn(&record.label(), format_args!("its agent cannot be asked: {cause}")),
    }
    Ok(())
}

fn wait(record: &mut Record, timeout: Duration) -> Result<Report, Failure> {
    let start = Instant::now();
    learn_address(record, timeout)?;
    let (name, guest) = (record.label(), Destination::of(record)?);
    say::info(&name, format_args!("waiting for SSH at {guest}"));
    let deadline = start + timeout;
    let (mut last, mut first_denied) = (Answer::Silent("no answer".into()), None);
    while let Some(answer) = ask(&guest, deadline)? {
        let mut pause = PAUSE;
        let settled = match &answer {
            Answer::Silent(_) => false,
            Answer::HostKeyChanged => true,
            Answer::Denied(_) => {
                pause = PAUSE_WHEN_DENIED;
                first_denied.get_or_insert_with(Instant::now).elapsed() > PATIENCE_WHEN_DENIED
            }
            Answer::Report(report) => report.boot != Boot::Running,
        };
        if !settled && matches!(answer, Answer::Report(_)) && !matches!(last, Answer::Report(_)) {
            say::info(&name, "waiting for cloud-init");
        }
        last = answer;
        if settled {
            break;
        }
        thread::sleep(pause.min(deadline.saturating_duration_since(Instant::now())));
    }
    let seconds = start.elapsed().as_secs();
    conclude(&name, &guest, last, seconds).inspect(|_| say::info(&name, format_args!("ready after {seconds} s")))
}

fn ask(guest: &Destination, deadline: Instant) -> Result<Option<Answer>, Failure> {
    if Instant::now() >= deadline {
        return Ok(None);
    }
    let output = guest.run(include_str!("../guest/report.sh"), deadline).map_err(|error| {
        Failure::new(Code::Unreachable, format!("cannot run ssh: {error}")).hint("install OpenSSH's client")
    })?;
    let text = String::from_utf8_lossy;
    Ok(output.as_ref().map(|output| Answer::read(output.status.code(), &text(&output.stdout), &text(&output.stderr))))
}

fn conclude(name: &str, guest: &Destination, last: Answer, seconds: u64) -> Result<Report, Failure> {
    let report = match last {
        Answer::Report(report) => report,
        Answer::Silent(why) => {
            return Err(Failure::new(Code::Unreachable, format!("no SSH at {guest} after {seconds} s: {why}"))
                .hint("look at the VM's console; behind NAT, set its ssh_endpoint"));
        }
        Answer::Denied(why) => {
            return Err(Failure::new(Code::Unauthorized, format!("cannot log in to {guest}: {why}"))
                .hint("name the login user, and give ssh the matching key through ssh-agent or ~/.ssh/config"));
        }
        Answer::HostKeyChanged => {
            let forget = format!("ssh-keygen -R '{}'", guest.known_as());
            return Err(Failure::new(Code::Unreachable, format!("the host key at {guest} has changed"))
                .hint(format!("another machine may be answering; if you know why it changed, run {forget}")));
        }
    };
    let modules = if report.modules.is_empty() { String::new() } else { format!(" in {}", report.modules.join(", ")) };
    let causes: String = report.causes.iter().map(|cause| format!("; {cause}")).collect();
    let failure = match report.boot {
        Boot::Done | Boot::Skipped => return Ok(report),
        Boot::Running => Failure::new(Code::Timeout, format!("cloud-init is still running after {seconds} s"))
            .hint("wait again with `pvepipe wait --timeout SECONDS`"),
        Boot::Failed => Failure::new(Code::GuestFailed, format!("cloud-init failed{modules}{causes}")),
        Boot::FailedEarlier => Failure::new(Code::GuestFailed, format!("the first boot never finished{causes}"))
            .hint("replace the VM, or finish the job by hand and remove /var/lib/pvepipe/first-boot-unfinished"),
    };
    // On stderr only: a log may hold what does not belong in a record.
    say::error(name, format_args!("the end of /var/log/cloud-init-output.log:\n  {}", report.log.join("\n  ")));
    Err(failure)
}
