//! `/cluster/ha/groups`, which 9 has replaced with rules.

use super::sections::{self, Options};
use crate::api::merge;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::ha::{Ha, is};
use serde_json::{Value, json};

const OPTIONS: Options = Options { required: "nodes", optional: "comment nofailback restricted" };

fn check_version(call: &Call, action: &str) -> Outcome<()> {
    if call.is_v9() {
        die!("cannot {action}: ha groups have been migrated to rules");
    }
    Ok(())
}

fn row(ha: &Ha, group: &str) -> Option<Value> {
    Some(merge(sections::row(&ha.groups, "group", group)?, json!({"type": "group"})))
}

pub fn list(call: &Call) -> Outcome {
    check_version(call, "index groups")?;
    let ha = &call.state().ha;
    Ok(ha.groups.keys().filter_map(|group| row(ha, group)).collect())
}

pub fn read(call: &Call) -> Outcome {
    check_version(call, "read group")?;
    let group = call.text("group");
    row(&call.state().ha, group).ok_or_else(|| format!("no such ha group '{group}'").into())
}

/// Nothing checks that the nodes exist.
pub fn create(call: &Call) -> Outcome {
    check_version(call, "create group")?;
    call.state().check_quorum(&call.node)?;
    let group = call.text("group");
    sections::write(call, "create ha group failed", |state| {
        if state.ha.groups.contains_key(group) {
            die!("ha group ID '{group}' already defined");
        }
        sections::amend(call, state.ha.groups.entry(group.into()).or_default(), &OPTIONS)
    })
}

pub fn update(call: &Call) -> Outcome {
    check_version(call, "update group")?;
    let group = call.text("group");
    sections::write(call, "update ha group failed", |state| {
        sections::check_digest(call, &state.ha.groups)?;
        let Some(mut section) = state.ha.groups.get(group).cloned() else { die!("no such ha group '{group}'") };
        sections::amend(call, &mut section, &OPTIONS)?;
        state.ha.groups.insert(group.into(), section);
        Ok(())
    })
}

pub fn delete(call: &Call) -> Outcome {
    check_version(call, "delete group")?;
    let group = call.text("group");
    sections::write(call, "delete ha group failed", |state| {
        if let Some((sid, _)) = state.ha.resources.iter().find(|(_, resource)| is(resource, "group", group)) {
            die!("ha group is used by service '{sid}'");
        }
        state.ha.groups.remove(group);
        Ok(())
    })
}
