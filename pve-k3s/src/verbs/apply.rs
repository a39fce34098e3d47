//! `found` and `apply`: from booted nodes to a cluster.

use std::path::Path;

use pvepipe_filter::say;
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Action, Change, Code, Failure, Note, Record};

use super::{Run, kubeconfig, status, targets};
use crate::decide::apply::{self, Verdict};
use crate::decide::health::Gate;
use crate::decide::one_cluster;
use crate::guest::REPOINT;
use crate::host::Entry;
use crate::install::install;
use crate::survey::Survey;

fn is_a_node(record: &Record) -> bool {
    record.k3s.is_some()
}

/// Only founds, and reports the cluster's hash, so that the VMs can be marked before any of them joins.
pub fn found(run: &mut Run, adopt: bool) {
    if run.records.iter().all(|record| record.status.k3s_mark.is_some() || record.status.error.is_some()) {
        return;
    }
    let mut survey = run.survey(is_a_node);
    if let Err(failure) = found_if_due(run, &mut survey, adopt) {
        return run.fail_all(&run.all(), &failure);
    }
    let cluster = &survey.cluster;
    for index in targets(&survey) {
        if cluster.mark().is_none() && cluster.is_adopted(&cluster.nodes[index]) {
            run.records[index].status.add_change(Change::new(Action::Adopt, "k3s"));
        }
    }
    run.report(&survey);
}

fn found_if_due(run: &mut Run, survey: &mut Survey, adopt: bool) -> Result<(), Failure> {
    let verdicts = apply::decide(&survey.cluster, adopt)?;
    let Some(index) = verdicts.iter().position(|verdict| *verdict == Verdict::Found) else { return Ok(()) };
    note_start(&mut run.records[index], Action::Found);
    if run.dry_run {
        return Ok(());
    }
    install(survey, index, Some(Entry::Founds))?;
    let lacks_a_ca = |survey: &Survey, index: usize| {
        survey.cluster.nodes[index].ca().is_none().then(|| "k3s has not made its CA".to_owned())
    };
    survey.wait(&[index], lacks_a_ca).pop().map_or(Ok(()), |(_, problem)| Err(survey.gave_up(index, &problem)))
}

fn note_start(record: &mut Record, action: Action) {
    let version = record.k3s.as_ref().map(|k3s| k3s.version.to_string()).unwrap_or_default();
    record.status.add_change(Change::new(action, "k3s").to(version));
}

pub fn apply(run: &mut Run, adopt: bool, kubeconfig_path: Option<&Path>) {
    if run.all().into_iter().all(|index| run.has_failed(index)) {
        return;
    }
    let mut survey = run.survey(is_a_node);
    let outcome = found_if_due(run, &mut survey, adopt).and_then(|()| join(run, &mut survey, adopt));
    match (outcome, kubeconfig_path) {
        (Err(failure), _) => run.fail_all(&run.all(), &failure),
        (Ok(()), Some(path)) if !run.dry_run => keep_kubeconfig(run, &survey, path),
        (Ok(()), _) => {}
    }
    status::note_differences(run, &survey);
    run.report(&survey);
}

/// It is no node's, so one record stands for it: the primary's, unless that has failed.
fn keep_kubeconfig(run: &mut Run, survey: &Survey, path: &Path) {
    let unfailed = run.all().into_iter().filter(|index| !run.has_failed(*index));
    let Some(index) = unfailed.min_by_key(|index| !run.records[*index].primary) else { return };
    if let Err(failure) = kubeconfig::keep(&mut run.records[index], survey, path) {
        run.fail(index, &failure.context("only the kubeconfig is missing"));
    }
}

/// Servers join one at a time, and then the agents together. It decides anew after each, since another run may be at work.
pub fn join(run: &mut Run, survey: &mut Survey, adopt: bool) -> Result<(), Failure> {
    let mut left = targets(survey);
    loop {
        let verdicts = apply::decide(&survey.cluster, adopt)?;
        repoint(run, survey)?;
        let next = next_to_act_on(survey, &verdicts, &left);
        if next.is_empty() {
            for index in left {
                if let Verdict::Refuse(failure) = &verdicts[index] {
                    run.fail(index, failure);
                }
            }
            note_missing_cni(run, survey);
            return Ok(());
        }
        left.retain(|index| !next.contains(index));
        for &index in next.iter().filter(|index| verdicts[**index] == Verdict::Join) {
            note_start(&mut run.records[index], Action::Join);
        }
        if run.dry_run {
            continue;
        }
        let failures = act(survey, &verdicts, &next);
        failures.iter().for_each(|(index, failure)| run.fail(*index, failure));
        if failures.iter().any(|(index, _)| survey.cluster.nodes[*index].is_server()) {
            // etcd would take no other server now. Without any, the agents have nothing to join.
            let is_held = |index: &usize| survey.cluster.nodes[*index].is_server() || survey.cluster.api.is_none();
            let held = Vec::from_iter(left.extract_if(.., |index| is_held(index) && verdicts[*index] == Verdict::Join));
            run.fail_all(&held, &Failure::new(Code::Blocked, "not joined, because a server has failed"));
            if survey.cluster.api.is_none() {
                return Ok(());
            }
        }
        // What the others were seen to be is old by now, and another run may have joined them.
        let stale = Vec::from_iter(left.iter().copied().filter(|index| survey.has_answered(*index)));
        if !stale.is_empty() {
            survey.refresh(&stale);
        }
    }
}

/// One server, or else all agents. A server that is on its way comes before a blank one.
fn next_to_act_on(survey: &Survey, verdicts: &[Verdict], left: &[usize]) -> Vec<usize> {
    let nodes = &survey.cluster.nodes;
    let is_due = |index: &usize| matches!(verdicts[*index], Verdict::Resume | Verdict::Await | Verdict::Join);
    let (servers, agents): (Vec<_>, Vec<_>) =
        left.iter().copied().filter(is_due).partition(|it| nodes[*it].is_server());
    let rank = |index: &usize| {
        let is_running = nodes[*index].host().is_some_and(|host| host.is_running());
        (verdicts[*index] == Verdict::Join, !is_running, &nodes[*index].name)
    };
    servers.into_iter().min_by_key(rank).map_or(agents, |server| vec![server])
}

fn act(survey: &mut Survey, verdicts: &[Verdict], nodes: &[usize]) -> Vec<(usize, Failure)> {
    let start = |index: usize| {
        let way_in = apply::way_in(&survey.cluster, &survey.cluster.nodes[index]);
        let started = match (&verdicts[index], way_in) {
            (Verdict::Resume, _) => install(survey, index, None),
            (Verdict::Join, Some(server)) => install(survey, index, Some(Entry::Joins(server))),
            (Verdict::Join, None) => Err(one_cluster::no_quorum(&survey.cluster)),
            _ => Ok(()),
        };
        started.err().map(|failure| (index, failure))
    };
    let mut failures = Vec::from_iter(parallel_map(nodes.iter().copied(), survey.jobs(), start).into_iter().flatten());
    let started =
        Vec::from_iter(nodes.iter().copied().filter(|index| failures.iter().all(|(failed, _)| failed != index)));
    started.iter().for_each(|index| say::info(&survey.cluster.nodes[*index].name, "waiting for k3s"));
    failures.extend(survey.await_health(&started, apply::gate(&survey.cluster)));
    failures
}

/// The founder is changed even where it is no target, since it is the target's join that makes it a danger.
pub fn repoint(run: &mut Run, survey: &mut Survey) -> Result<(), Failure> {
    for index in 0..survey.cluster.nodes.len() {
        let node = &survey.cluster.nodes[index];
        let Some(entry) = apply::better_entry(&survey.cluster, node) else { continue };
        if !run.dry_run {
            survey.guest(index)?.run(REPOINT, &[&entry.line()])?;
        }
        if let Some(record) = run.records.get_mut(index) {
            record.status.add_change(Change::set("k3s", None, entry.line()));
        }
        survey.cluster.nodes[index].set_entry(entry);
    }
    Ok(())
}

fn note_missing_cni(run: &mut Run, survey: &Survey) {
    let cluster = &survey.cluster;
    for index in targets(survey).into_iter().filter(|_| apply::gate(cluster) == Gate::Registered) {
        if cluster.kube_node(&cluster.nodes[index]).is_some_and(|kube_node| !kube_node.is_ready()) {
            let note = Note::new("k3s", "has registered, and with flannel-backend none is not Ready until a CNI runs");
            run.records[index].status.add_note(note.hint("install one, with the kubeconfig or through k3s_manifests"));
        }
    }
}
