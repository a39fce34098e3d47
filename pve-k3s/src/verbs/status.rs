//! `status`: each node's version and membership, and what differs, with the verb that settles it.

use pvepipe_record::{Code, Failure, Note, Verb};

use super::{Run, targets};
use crate::cluster::{Cluster, Node, State};
use crate::decide::apply::{self, Verdict};
use crate::decide::health;
use crate::decide::upgrade::{self, Due};
use crate::files;
use crate::survey::Survey;

pub fn status(run: &mut Run) {
    if !run.has_k3s() {
        let note = Note::new("k3s", "is in a k3s cluster, which was not looked at").hint("set k3s_version");
        let marked = run.records.iter_mut().filter(|record| record.status.k3s_mark.is_some());
        return marked.for_each(|record| record.status.add_note(note.clone()));
    }
    let survey = run.survey(|record| record.k3s.is_some());
    let cluster = &survey.cluster;
    let verdicts = apply::decide(cluster, false);
    for index in targets(&survey) {
        let node = &cluster.nodes[index];
        let verdict =
            verdicts.as_ref().map_or_else(|failure| Verdict::Refuse(failure.clone()), |all| all[index].clone());
        match (&node.state, verdict) {
            (State::Unknown(_), _) => run.fail(index, &apply::unprobed(node)),
            (State::Missing, _) if cluster.member_for(node).is_some() || cluster.has_password_of(node) => {
                let note = Note::new("k3s", "its VM is gone, and the cluster still knows it").verb(Verb::Edit);
                run.records[index].status.add_note(note.hint(format!("destroy -target {}, then apply", node.name)));
            }
            // The VM's own notes say what is due.
            (State::Missing | State::Off, _) => {}
            (State::Probed(_), verdict) => run.records[index].status.add_notes(note_on(cluster, node, verdict)),
        }
    }
    note_differences(run, &survey);
    run.report(&survey);
}

fn note_on(cluster: &Cluster, node: &Node, verdict: Verdict) -> Option<Note> {
    let for_apply = |message: &str| Note::new("k3s", message).verb(Verb::Apply);
    match verdict {
        Verdict::Found => Some(for_apply("the cluster has not been founded")),
        Verdict::Join | Verdict::Resume => Some(for_apply("has not joined the cluster")),
        Verdict::Await => {
            let problem = health::problem(cluster, node, apply::gate(cluster))?;
            Some(Note::new("k3s", format!("is not healthy: {problem}")).verb(Verb::Edit).hint(Code::K3sFailed.remedy()))
        }
        Verdict::Refuse(failure) => Some(refusal_note(&failure)),
        Verdict::Nothing if node.mark.is_none() => Some(for_apply("its mark does not name the cluster yet")),
        Verdict::Nothing => apply::better_entry(cluster, node).map(|_| for_apply("would not find the cluster again")),
    }
}

fn refusal_note(failure: &Failure) -> Note {
    let verb = if failure.remedy().starts_with("replace ") { Verb::Replace } else { Verb::Edit };
    Note::new("k3s", failure.message.replace('\n', "; ")).verb(verb).hint(failure.remedy())
}

/// What `apply` leaves alone on a member.
pub fn note_differences(run: &mut Run, survey: &Survey) {
    for index in targets(survey) {
        match differences(&survey.cluster, &survey.cluster.nodes[index]) {
            Ok(notes) => run.records[index].status.add_notes(notes),
            Err(failure) => run.fail(index, &failure),
        }
    }
}

fn differences(cluster: &Cluster, node: &Node) -> Result<Vec<Note>, Failure> {
    let (Some(k3s), Some(kube_node), true) = (&node.k3s, cluster.kube_node(node), cluster.is_member(node)) else {
        return Ok(Vec::new());
    };
    let mut notes = Vec::new();
    if let Some(due) = Due::of(cluster, node, k3s, files::wanted(node, k3s)?) {
        notes.push(Note::new("k3s", format!("needs an upgrade: {}", due.describe(k3s.version))).verb(Verb::Upgrade));
        notes.extend(upgrade::check(cluster, node, k3s, &due).err().as_ref().map(refusal_note));
    }
    if let Some(verb) = cluster.turn_of(node).filter(|verb| *verb != "upgrade") {
        let note = Note::new("k3s", format!("has its turn in a {verb}, which has not finished")).verb(Verb::Edit);
        notes.push(note.hint(format!("run that again, or end the turn with restart -target {}", node.name)));
    }
    for taint in k3s.taints.iter().filter(|taint| !kube_node.has_taint(taint)) {
        let note = Note::new("k3s", format!("lacks the taint {taint}, which k3s sets only at a join")).verb(Verb::Edit);
        notes.push(note.hint(format!("kubectl taint node {} {taint}", kube_node.name())));
    }
    if cluster.is_adopted(node) {
        let note = Note::new(
            "k3s",
            "was installed by others, so it keeps its own config, and upgrade changes only its program",
        );
        notes.push(note.hint(format!("replace -target {} makes it ours", node.name)));
    }
    Ok(notes)
}
