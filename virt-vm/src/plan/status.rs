//! Each way in which a domain differs from its record, with the verb that settles it.
//!
//! It asks the planners of those verbs, so it cannot miss what one of them would do.

use pvepipe_record::{Failure, Note, Phase, Verb};
use pvepipe_roll::RollKind;

use super::{Plan, ensure, roll, shared};
use crate::host::{Domain, Host};
use crate::mark::Mark;
use crate::placement::DEFAULT_FOLDER;
use crate::wanted::Wanted;

/// The plan has no jobs.
pub fn status(host: &Host, wanted: &Wanted) -> Result<Plan, Failure> {
    let Some((domain, mark)) = host.domain(&wanted.stack, &wanted.name)? else {
        return Ok(Plan { notes: vec![Note::new("vm", "does not exist").verb(Verb::Apply)], ..Plan::default() });
    };
    if let Some(plan) = roll::left_alone(host, &wanted.stack, &wanted.name) {
        return Ok(plan);
    }
    let (pool, opening) = shared::open_pool(host, &wanted.stack, DEFAULT_FOLDER)?;
    let Plan { jobs, mut notes, running, .. } = ensure(host, &pool, wanted, &mark.uuid, true)?;
    let changes = opening.into_iter().chain(jobs).filter_map(|job| job.change);
    notes.extend(changes.map(|change| Note::of_change(change, Verb::Apply)));
    notes.extend(power(domain, mark));
    notes.extend(unnamed_disks(wanted, domain, mark));
    let restart = roll::reason(RollKind::Restart, wanted, domain, mark);
    if let Some(reason) = restart.filter(|_| notes.iter().all(|note| note.verb != Some(Verb::Restart))) {
        notes.push(Note::new("vm", format!("needs a restart, {reason}")).verb(Verb::Restart));
    }
    Ok(Plan { jobs: Vec::new(), notes, mark: Some(mark.clone()), running })
}

fn power(domain: &Domain, mark: &Mark) -> Option<Note> {
    let by_hand = |state: &str, command: &str| {
        Note::new("power", format!("it is {state}")).verb(Verb::Edit).hint(format!("`virsh {command} {}`", domain.name))
    };
    match domain.live {
        _ if mark.phase != Phase::Done => {
            Some(Note::new("power", "its first start has not finished").verb(Verb::Apply))
        }
        None => Some(by_hand("stopped", "start")),
        Some(_) => domain.conditions.is_paused.then(|| by_hand("paused", "resume")),
    }
}

fn unnamed_disks(wanted: &Wanted, domain: &Domain, mark: &Mark) -> Vec<Note> {
    let unnamed = mark.disks.iter().filter(|slot| wanted.disks.iter().all(|(named, _)| named != *slot));
    let note = |slot| {
        let device = crate::names::device(slot);
        let hint = format!("name it again, or take it off: `virsh detach-disk {} {device} --config`", domain.name);
        let note = Note::new(slot, "the record no longer names this disk").verb(Verb::Edit).hint(hint);
        domain.config.drives.contains_key(&device).then_some(note)
    };
    unnamed.copied().filter_map(note).collect()
}
