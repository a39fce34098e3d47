//! `leave` and `rejoin`: what comes before a VM is stopped, and what comes after it is up again.

use pvepipe_filter::say;
use pvepipe_record::k3s::Membership;
use pvepipe_record::{Action, Change, Code, Failure, Note, Record, Stray};

use super::{Run, apply, targets};
use crate::cluster::State;
use crate::decide::leave::{self, Cost, Occasion};
use crate::guest::STOP;
use crate::kubernetes::password_secret;
use crate::survey::Survey;
use crate::{files, install};

const MEMBER_WITHOUT_A_NODE: &str = "follow \"A member without a Node\" in the manual's k3s.md";

/// With `as_planned`, it takes only the records in which a roll's plan has put a turn.
pub fn leave(run: &mut Run, occasion: Occasion, as_planned: bool) {
    let is_target = |record: &Record| {
        let is_planned = [Action::Replace, Action::Restart, Action::Sync].into_iter().any(|it| record.status.has(it));
        (!as_planned || is_planned) && (occasion != Occasion::Prune || record.status.stray == Some(Stray::Vm))
    };
    let going = Vec::from_iter(run.all().into_iter().filter(|it| !run.has_failed(*it) && is_target(&run.records[*it])));
    if run.records.iter().chain(run.peers).all(|record| record.k3s.is_none()) {
        for index in going.into_iter().filter(|index| run.records[*index].status.k3s_mark.is_some()).collect::<Vec<_>>()
        {
            run.fail(index, &run.records[index].k3s_is_forgotten());
        }
        return;
    }
    if going.is_empty() {
        return;
    }
    let mut survey = run.survey(is_target);
    let mut order = targets(&survey);
    // The dead go first, since the cluster is no weaker without them. Servers go last.
    order.sort_by_key(|index| {
        let node = &survey.cluster.nodes[*index];
        (survey.cluster.is_member(node), node.is_server(), &node.name)
    });
    let checked = order.iter().map(|index| check(&mut run.records[*index], &survey, *index, occasion, as_planned));
    let checked = Vec::from_iter(checked);
    if let Some((position, Err(failure))) = checked.iter().enumerate().find(|(_, checked)| checked.is_err()) {
        run.fail(order[position], failure);
        return run.fail_all(&order, &Failure::new(Code::Blocked, "not done, because another node cannot leave"));
    }
    if run.dry_run || checked.contains(&Ok(Cost::NoCluster)) {
        return;
    }
    for (position, &index) in order.iter().enumerate() {
        if let Err(failure) = take_out(&mut survey, index, occasion) {
            return run.fail_all(&order[position..], &failure);
        }
    }
    if occasion.is_final()
        && let Err(failure) = apply::repoint(run, &mut survey)
    {
        say::warn("", format_args!("{failure}; run apply afterwards"));
    }
}

/// Refuses what would halt the node's turn half-way, and says in its record what that turn costs.
fn check(
    record: &mut Record,
    survey: &Survey,
    index: usize,
    occasion: Occasion,
    is_plan: bool,
) -> Result<Cost, Failure> {
    let (cluster, node) = (&survey.cluster, &survey.cluster.nodes[index]);
    let cost = leave::check(cluster, node, occasion, is_plan)?;
    if cost == Cost::Outage && occasion != Occasion::Sync {
        record.status.add_note(outage_note());
    }
    if cost == Cost::NoCluster || cluster.api.is_none() {
        return Ok(cost);
    }
    let is_alive = survey.is_alive(index);
    // In a plan, an earlier turn that is yet to be finished may be why a volume lacks a replica.
    let is_resumed = is_plan && cluster.nodes.iter().any(|other| other.is_target && !cluster.is_member(other));
    if is_alive && !is_resumed && cluster.nodes.iter().all(|other| !is_plan || cluster.turn_of(other).is_none()) {
        survey.require_whole_volumes(index)?;
    }
    if !occasion.removes() {
        return Ok(cost);
    }
    if let (State::Unknown(reason), true) = (&node.state, is_alive) {
        let message = format!("k3s runs on {}, and would join again unless it is stopped first: {reason}", node.name);
        return Err(Failure::new(Code::Unreachable, message).hint("mend its SSH, or stop the VM, then run again"));
    }
    if cluster.is_voting(node) && cluster.kube_node(node).is_none() {
        let message = format!("{} votes in etcd and has no Node, so k3s cannot remove its member", node.name);
        return Err(Failure::new(Code::K3sRefused, message).hint(MEMBER_WITHOUT_A_NODE));
    }
    if let (Occasion::Replace, Some(k3s), false) = (occasion, &node.k3s, record.status.dry_run) {
        // A download that fails must do so while the node is still a member.
        let machine = cluster.nodes.iter().find_map(|any| any.host()).map(|host| host.machine.as_str());
        let machine = node.host().map(|host| host.machine.as_str()).or(machine).unwrap_or_default();
        files::wanted(node, k3s)?.iter().try_for_each(|file| install::open(file, k3s, machine).map(drop))?;
    }
    let volumes = survey.speaker()?.persistent_volumes()?;
    let local = volumes.iter().filter(|volume| volume.is_local_to(cluster.registered_name(node)));
    let mut losses = Vec::from_iter(local.map(|volume| volume.describe()));
    let has_gone_its_own_way = node.members().is_some() && !cluster.is_member(node);
    if has_gone_its_own_way || cluster.membership(node) == Membership::Foreign {
        losses.push("a k3s that is not this cluster's".into());
    }
    record.status.add_changes(losses.iter().map(|loss| Change::new(Action::Remove, "k3s").from(loss)));
    if has_remains(survey, index) {
        record.status.add_change(Change::new(Action::Leave, "k3s"));
        losses.push("its place in the k3s cluster".into());
    }
    record.status.put_at_stake(losses).map(|()| cost)
}

pub fn outage_note() -> Note {
    Note::new("k3s", "the API will be away meanwhile, as the cluster has fewer than three servers")
}

fn has_remains(survey: &Survey, index: usize) -> bool {
    let (cluster, node) = (&survey.cluster, &survey.cluster.nodes[index]);
    cluster.kube_node(node).is_some() || cluster.member_for(node).is_some() || cluster.has_password_of(node)
}

fn take_out(survey: &mut Survey, index: usize, occasion: Occasion) -> Result<(), Failure> {
    // Nothing can be evicted from a dead node, so a drain would only run out of time.
    let is_alive = occasion != Occasion::Sync && survey.is_alive(index);
    if is_alive {
        survey.take_turn(index, occasion, true)?;
    }
    if occasion.removes() { remove(survey, index, is_alive) } else { Ok(()) }
}

/// k3s removes the etcd member and the node password when the Node is deleted, in its own time.
fn remove(survey: &mut Survey, index: usize, is_alive: bool) -> Result<(), Failure> {
    let node = survey.cluster.nodes[index].clone();
    let name = survey.cluster.registered_name(&node).to_owned();
    if is_alive || survey.has_answered(index) {
        say::info(&node.name, "stopping k3s");
        survey.guest(index)?.run(STOP, &[])?;
    }
    // A node that is dead is not probed again, but its kubelet is still asked.
    let watched = [survey.cluster.speaker().filter(|_| !survey.has_answered(index)).unwrap_or(index)];
    let still_runs = |survey: &Survey, _| match survey.cluster.api {
        Some(_) => survey.kubelet_answers(index).then(|| format!("the kubelet of {name} still answers")),
        None => Some("no server has quorum".into()),
    };
    if let Some((_, problem)) = survey.wait(&watched, still_runs).pop() {
        return Err(Failure::new(Code::K3sFailed, problem).hint("its Node was not deleted: mend that, then run again"));
    }
    if !has_remains(survey, index) {
        return Ok(());
    }
    say::info(&node.name, "leaving the cluster");
    let secret = password_secret(&name);
    let (server, options) = (survey.speaker()?, ["--ignore-not-found", "--wait=false"]);
    server.kubectl(&[&["delete", "node", &name], &options[..]].concat())?;
    if survey.cluster.kube_node(&node).is_none() {
        // After a restore, or a join that failed, there is no Node whose deletion would take it along.
        server.kubectl(&[&["delete", "secret", "-n", "kube-system", &secret], &options[..]].concat())?;
    }
    await_removal(survey, index, &secret)
}

fn await_removal(survey: &mut Survey, index: usize, secret: &str) -> Result<(), Failure> {
    let remains = |survey: &Survey, _| {
        let (cluster, node) = (&survey.cluster, &survey.cluster.nodes[index]);
        let Some(api) = &cluster.api else { return Some("no server has quorum".to_owned()) };
        let kube_node = cluster.kube_node(node).map(|_| "its Node is still there".to_owned());
        let member = || cluster.member_for(node).map(|member| format!("etcd still has its member {}", member.name));
        kube_node.or_else(member).or_else(|| api.secrets.contains(secret).then(|| format!("{secret} is still there")))
    };
    // The node itself has no more to say.
    let speaker = survey.cluster.speaker().unwrap_or(index);
    let Some((_, problem)) = survey.wait(&[speaker], remains).pop() else { return Ok(()) };
    let message = format!("{} has not left the cluster: {problem}", survey.cluster.nodes[index].name);
    let hint = format!("run again; if only its member stays, {MEMBER_WITHOUT_A_NODE}");
    Err(Failure::new(Code::K3sFailed, message).hint(hint))
}

pub fn rejoin(run: &mut Run, occasion: Occasion) {
    let is_marked = run.records.iter().chain(run.peers).any(|record| record.status.k3s_mark.is_some());
    if run.dry_run || !is_marked {
        return;
    }
    let mut survey = run.survey(|record| record.k3s.is_some());
    if occasion == Occasion::Replace
        && let Err(failure) = apply::join(run, &mut survey, false)
    {
        run.fail_all(&run.all(), &failure);
    }
    for index in targets(&survey) {
        // One that had not joined before its restart is left to `apply`.
        let is_blank = survey.cluster.membership(&survey.cluster.nodes[index]) == Membership::Blank;
        if !run.has_failed(index)
            && !is_blank
            && let Err(failure) = survey.pass_gate(index).and_then(|()| survey.end_turn(index))
        {
            run.fail(index, &failure);
        }
    }
    run.report(&survey);
}
