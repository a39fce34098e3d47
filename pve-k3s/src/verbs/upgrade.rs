//! `upgrade`: gives the members the record's release and files, one at a time.

use std::path::Path;

use pvepipe_filter::say;
use pvepipe_record::{Action, Change, Failure, Note, Record};
use pvepipe_roll::Blamed;
use pvepipe_roll::hooks::{self, Hooks};

use super::leave::outage_note;
use super::{Run, backup, targets};
use crate::decide::leave::{self, Cost, Occasion};
use crate::decide::one_cluster;
use crate::decide::upgrade::{self, Due, Restart};
use crate::files;
use crate::guest::RENEW;
use crate::install::{self, parts};
use crate::survey::Survey;

pub fn upgrade(run: &mut Run, names: &[String], hooks: &Hooks, backup_folder: &Path) {
    let mut survey = run.survey(|record| record.k3s.is_some() && (names.is_empty() || record.is_among(names)));
    let outcome = set_course(run, &survey).and_then(|course| follow(run, &mut survey, &course, hooks, backup_folder));
    if let Err((index, failure)) = outcome {
        run.fail(index, &failure);
    }
    run.report(&survey);
}

fn follow(run: &mut Run, survey: &mut Survey, course: &[usize], hooks: &Hooks, backup_folder: &Path) -> Blamed<()> {
    let Some(&first) = course.first().filter(|_| !run.dry_run) else { return Ok(()) };
    backup::take(&mut run.records[first], survey, backup_folder).map_err(|failure| (first, failure))?;
    // From here on, only the node whose turn it is may be down.
    survey.cluster.nodes.iter_mut().for_each(|node| node.is_target = false);
    for &index in course {
        survey.cluster.nodes[index].is_target = true;
        let outcome = take_turn(run.records, survey, index, hooks);
        survey.cluster.nodes[index].is_target = false;
        outcome.map_err(|failure| (index, failure))?;
    }
    Ok(())
}

fn due(survey: &Survey, index: usize) -> Result<Option<Due>, Failure> {
    let (node, _, k3s) = parts(survey, index)?;
    Ok(Due::of(&survey.cluster, node, k3s, files::wanted(node, k3s)?))
}

/// Chooses the members, and refuses whatever would halt the roll half-way.
fn set_course(run: &mut Run, survey: &Survey) -> Blamed<Vec<usize>> {
    let cluster = &survey.cluster;
    let has_quorum = cluster.api.as_ref().map(drop).ok_or_else(|| one_cluster::no_quorum(cluster));
    let is_one_cluster = one_cluster::require_marked(cluster).and(one_cluster::check(cluster.nodes.iter()));
    is_one_cluster.and(has_quorum).map_err(|failure| (0, failure))?;
    let mut course = Vec::new();
    for index in targets(survey) {
        let node = &cluster.nodes[index];
        if cluster.is_member(node) || (node.is_server() && node.silence().is_some()) {
            course.extend(due(survey, index).map_err(|failure| (index, failure))?.map(|due| (index, due)));
        } else {
            let reason = node.silence().unwrap_or("it is no member");
            run.records[index].status.add_note(Note::new("k3s", format!("is left out of the upgrade: {reason}")));
        }
    }
    course.sort_by_key(|(index, due)| upgrade::order(cluster, &cluster.nodes[*index], due));
    for (index, due) in &course {
        announce(&mut run.records[*index], survey, *index, due).map_err(|failure| (*index, failure))?;
    }
    Ok(course.into_iter().map(|(index, _)| index).collect())
}

fn announce(record: &mut Record, survey: &Survey, index: usize, due: &Due) -> Result<(), Failure> {
    let (node, host, k3s) = parts(survey, index)?;
    upgrade::check(&survey.cluster, node, k3s, due)?;
    if due.restarts() && leave::check(&survey.cluster, node, Occasion::Upgrade, true)? == Cost::Outage {
        record.status.add_note(outage_note());
    }
    record.status.put_at_stake(vec![format!("an upgrade to {}", k3s.version)])?;
    if record.status.dry_run {
        record.status.add_change(Change::new(Action::Upgrade, "k3s").to(due.describe(k3s.version)));
        return Ok(());
    }
    due.files.iter().try_for_each(|file| install::open(file, k3s, &host.machine).map(drop))
}

fn take_turn(records: &mut [Record], survey: &mut Survey, index: usize, hooks: &Hooks) -> Result<(), Failure> {
    // Its turn may come long after the roll began.
    survey.refresh_with_servers(&[index]);
    survey.speaker()?;
    let Some(due) = due(survey, index)? else { return Ok(()) };
    let (node, host, k3s) = parts(survey, index)?;
    let (version, unit) = (k3s.version, host.unit.clone().unwrap_or_default());
    say::info(&node.name, format_args!("has its turn in the upgrade: {}", due.describe(version)));
    let restart = due.restart(host, version);
    if restart != Restart::Never {
        upgrade::check(&survey.cluster, node, k3s, &due)?;
        leave::check(&survey.cluster, node, Occasion::Upgrade, false)?;
        survey.require_whole_volumes(index)?;
        require_others_healthy(records, index, hooks)?;
    }
    let mut changes = install::stage(survey, index, &due.files)?;
    changes.extend(due.dropped.iter().map(|path| format!(":{path}")));
    if restart != Restart::Never {
        hooks::run("before", hooks.before.as_deref(), &records[index])?;
        let drains = due.drains(version) && survey.is_alive(index);
        survey.take_turn(index, Occasion::Upgrade, drains)?;
    }
    let arguments = [unit.as_str(), restart.word()].into_iter().chain(changes.iter().map(String::as_str));
    survey.guest(index)?.run(RENEW, &Vec::from_iter(arguments))?;
    records[index].status.add_change(Change::new(Action::Upgrade, "k3s").to(due.describe(version)));
    if restart == Restart::Never && !due.is_unfinished {
        return Ok(());
    }
    survey.pass_gate(index)?;
    hooks::run("after", hooks.after.as_deref(), &records[index])?;
    hooks.await_health(&records[index], hooks.limit())?;
    survey.end_turn(index)
}

/// The user's own check, on the other servers.
fn require_others_healthy(records: &[Record], index: usize, hooks: &Hooks) -> Result<(), Failure> {
    let mut others = records.iter().enumerate().filter(|(other, record)| *other != index && !record.is_k3s_agent());
    let outcome = others.try_for_each(|(_, record)| hooks.await_health(record, hooks.limit_for_others()));
    outcome.map_err(|failure| failure.context(format_args!("{} stays up", records[index].label())))
}
