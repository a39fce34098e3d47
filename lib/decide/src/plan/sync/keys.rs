//! Rotates a guest's SSH keys: the marks before and after, and what its `authorized_keys` holds at each step.

use std::collections::BTreeSet;

use pvepipe_record::{Change, Failure, Part, Record, ssh_keys};

use crate::model::{Mark, Vm};
use crate::plan::{Step, drift, native, native_keys, own_mark};

#[derive(Debug)]
pub struct Rotation {
    /// Whole lines.
    pub staying: Vec<String>,
    /// The ids of the keys that we put there, and that the record has dropped.
    going: BTreeSet<String>,
}

impl Rotation {
    pub fn of(record: &Record, mark: &Mark) -> Self {
        let staying_ids = drift::key_ids(record).collect();
        Self { staying: drift::wanted_keys(record), going: mark.keys.difference(&staying_ids).cloned().collect() }
    }

    pub fn change(&self) -> Change {
        let comment =
            |line: &String| ssh_keys::split(line).map(|parts| parts.comment.join(" ")).filter(|text| !text.is_empty());
        let names: Vec<_> =
            self.staying.iter().filter_map(|line| comment(line).or(ssh_keys::fingerprint(line))).collect();
        Change::set("sshkeys", None, format!("{}, over SSH; {} of ours to remove", names.join(", "), self.going.len()))
    }

    /// The file with the record's lines added.
    pub fn widened(&self, file: &str) -> String {
        let missing = self.staying.iter().filter(|wanted| file.lines().all(|line| line.trim() != *wanted));
        file.lines().chain(missing.map(String::as_str)).map(|line| format!("{line}\n")).collect()
    }

    /// The file without the keys that go, and without other spellings of those that stay. sshd obeys a key's first line,
    /// so one with older options would override the record's.
    pub fn narrowed(&self, file: &str) -> String {
        let is_superseded = |line: &str, id: &String| {
            self.staying.iter().any(|wanted| ssh_keys::id(wanted).as_ref() == Some(id))
                && !self.staying.iter().any(|wanted| wanted == line.trim())
        };
        let stays = |line: &&str| match ssh_keys::id(line).filter(|_| !line.trim_start().starts_with('#')) {
            Some(id) => !self.going.contains(&id) && !is_superseded(line, &id),
            None => true,
        };
        file.lines().filter(stays).map(|line| format!("{line}\n")).collect()
    }
}

/// Notes the new keys as ours before the guest gets them, so that they go again if the record drops them meanwhile.
pub fn announce(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = drift::with_parts(record, vm, own_mark(record, vm)?);
    mark.keys.extend(drift::key_ids(record));
    Ok(Step::marking(vm, &mark))
}

/// Whether the guest may have other keys of ours than the record's.
pub fn is_due(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    let was_cut_short = !drift::wanted_keys(record).is_empty() && !Rotation::of(record, mark).going.is_empty();
    drift::has_other_keys(record, vm, mark) || (was_cut_short && record.delivery().is_some())
}

pub fn settle(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    drift::settle(record, vm, &mut mark, Part::Keys);
    mark.keys = drift::key_ids(record).collect();
    let mut step = Step::marking(vm, &mark);
    let wanted = native_keys::encode(&drift::wanted_keys(record));
    // A key that is left in Proxmox's settings would come back with a later first boot.
    let is_shown = vm.config.get("sshkeys").is_some() || native::speaks_for(record, vm, &mark);
    if is_shown && !native::same("sshkeys", vm.config.get("sshkeys"), &wanted) {
        step.set("sshkeys", wanted);
    }
    Ok(step)
}
