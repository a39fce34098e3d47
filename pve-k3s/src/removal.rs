//! Takes a node out of its cluster for good: its k3s, then its Node, its etcd member and its password.

use pvepipe_filter::say;
use pvepipe_record::{Code, Failure};

use crate::guest::STOP;
use crate::kubernetes::password_secret;
use crate::survey::Survey;

pub const MEMBER_WITHOUT_A_NODE: &str = "follow \"A member without a Node\" in the manual's k3s.md";

pub fn has_remains(survey: &Survey, index: usize) -> bool {
    let (cluster, node) = (&survey.cluster, &survey.cluster.nodes[index]);
    cluster.kube_node(node).is_some() || cluster.member_for(node).is_some() || cluster.has_password_of(node)
}

/// k3s removes the etcd member and the node password when the Node is deleted, in its own time.
pub fn remove(survey: &mut Survey, index: usize, is_alive: bool) -> Result<(), Failure> {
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
