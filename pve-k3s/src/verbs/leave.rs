//! `leave`: what comes before a VM is stopped.

use pvepipe_filter::say;
use pvepipe_record::k3s::Membership;
use pvepipe_record::{Action, Change, Code, Failure, Note, Record, Stray};

use super::{Run, apply, targets};
use crate::cluster::{Cluster, Node, State};
use crate::decide::leave::{self, Cost, Occasion};
use crate::removal::{MEMBER_WITHOUT_A_NODE, has_remains, remove};
use crate::survey::Survey;
use crate::{files, install};

/// With `as_planned`, it takes only the records in which a roll's plan has put a turn.
pub fn leave(run: &mut Run, occasion: Occasion, as_planned: bool) {
    let is_target = |record: &Record| {
        let is_planned = [Action::Replace, Action::Restart, Action::Sync].into_iter().any(|it| record.status.has(it));
        (!as_planned || is_planned) && (occasion != Occasion::Prune || record.status.stray == Some(Stray::Vm))
    };
    let going = Vec::from_iter(run.all().into_iter().filter(|it| !run.has_failed(*it) && is_target(&run.records[*it])));
    if !run.has_k3s() {
        for index in going {
            if run.records[index].status.k3s_mark.is_some() {
                run.fail(index, &run.records[index].k3s_is_forgotten());
            }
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
    let is_mid_turn = |other: &Node| cluster.turn_of(other).is_some() || (other.is_target && !cluster.is_member(other));
    if is_alive && !(is_plan && cluster.nodes.iter().any(is_mid_turn)) {
        survey.require_whole_volumes(index)?;
    }
    if !occasion.removes() {
        return Ok(cost);
    }
    check_removal(record, survey, index, is_alive)?;
    if occasion == Occasion::Replace && !record.status.dry_run {
        fetch_files(cluster, node)?;
    }
    Ok(cost)
}

fn check_removal(record: &mut Record, survey: &Survey, index: usize, is_alive: bool) -> Result<(), Failure> {
    let (cluster, node) = (&survey.cluster, &survey.cluster.nodes[index]);
    if let (State::Unknown(reason), true) = (&node.state, is_alive) {
        let message = format!("k3s runs on {}, and would join again unless it is stopped first: {reason}", node.name);
        return Err(Failure::new(Code::Unreachable, message).hint("mend its SSH, or stop the VM, then run again"));
    }
    if cluster.is_voting(node) && cluster.kube_node(node).is_none() {
        let message = format!("{} votes in etcd and has no Node, so k3s cannot remove its member", node.name);
        return Err(Failure::new(Code::K3sRefused, message).hint(MEMBER_WITHOUT_A_NODE));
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
    record.status.put_at_stake(losses)
}

/// A download that fails must do so while the node is still a member. A dead node's processor is taken to be the others'.
fn fetch_files(cluster: &Cluster, node: &Node) -> Result<(), Failure> {
    let host = node.host().or_else(|| cluster.nodes.iter().find_map(Node::host));
    let (Some(k3s), Some(host)) = (&node.k3s, host) else { return Ok(()) };
    files::wanted(node, k3s)?.iter().try_for_each(|file| install::open(file, k3s, &host.machine).map(drop))
}

pub fn outage_note() -> Note {
    Note::new("k3s", "the API will be away meanwhile, as the cluster has fewer than three servers")
}

fn take_out(survey: &mut Survey, index: usize, occasion: Occasion) -> Result<(), Failure> {
    // Nothing can be evicted from a dead node, so a drain would only run out of time.
    let is_alive = occasion != Occasion::Sync && survey.is_alive(index);
    if is_alive {
        survey.take_turn(index, occasion, true)?;
    }
    if occasion.removes() { remove(survey, index, is_alive) } else { Ok(()) }
}
