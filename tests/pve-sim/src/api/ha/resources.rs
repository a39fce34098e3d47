//! `/cluster/ha/resources`.

use super::sections::{self, Options};
use crate::api::merge;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::Config;
use crate::model::ha::{Ha, sid, vmid_of};
use serde_json::{Value, json};

const OPTIONS: Options = Options { required: "", optional: "state group comment failback max_restart max_relocate" };

fn row(ha: &Ha, sid: &str) -> Option<Value> {
    Some(merge(sections::row(&ha.resources, "sid", sid)?, json!({"type": "vm"})))
}

pub fn list(call: &Call) -> Outcome {
    let ha = &call.state().ha;
    let with_errors = |(sid, resource): (&String, &Config)| {
        let missing = resource.get("group").filter(|group| !ha.groups.contains_key(*group));
        let errors = missing.map(|group| json!({"group": format!("group '{group}' does not exist")}));
        Some(merge(row(ha, sid)?, json!({"errors": errors})))
    };
    Ok(ha.resources.iter().filter(|_| call.get("type") != Some("ct")).filter_map(with_errors).collect())
}

pub fn read(call: &Call) -> Outcome {
    let sid = sid(named_vm(call)?);
    row(&call.state().ha, &sid).ok_or_else(|| format!("no such resource '{sid}'").into())
}

/// Nothing checks that the VM could run elsewhere, nor that its group exists.
pub fn create(call: &Call) -> Outcome {
    call.state().check_quorum(&call.node)?;
    let vmid = named_vm(call)?;
    check_no_group_on_9(call)?;
    match call.state().guests().get(&vmid) {
        None => die!("resource 'vm:{vmid}' does not exist in cluster"),
        Some(guest) if guest.container => die!("resource 'vm:{vmid}' - guest with ID {vmid} is not a VM"),
        Some(_) => {}
    }
    sections::write(call, "create resource failed", |state| {
        if state.ha.resource(vmid).is_some() {
            die!("resource ID 'vm:{vmid}' already defined");
        }
        sections::amend(call, state.ha.resources.entry(sid(vmid)).or_default(), &OPTIONS)
    })
}

pub fn update(call: &Call) -> Outcome {
    let vmid = named_vm(call)?;
    check_no_group_on_9(call)?;
    if let Some(group) = call.get("group").filter(|group| !call.state().ha.groups.contains_key(*group)) {
        die!("HA group '{group}' does not exist");
    }
    if call.get("state") != Some("disabled") {
        check_not_failed(&call.state().ha, vmid)?;
    }
    sections::write(call, "update resources config failed", |state| {
        sections::check_digest(call, &state.ha.resources)?;
        let Some(mut resource) = state.ha.resource(vmid).cloned() else { die!("no such resource 'vm:{vmid}'") };
        sections::amend(call, &mut resource, &OPTIONS)?;
        state.ha.resources.insert(sid(vmid), resource);
        Ok(())
    })
}

/// The VM stays as it is, running or not.
pub fn delete(call: &Call) -> Outcome {
    let vmid = named_vm(call)?;
    if call.state().ha.resource(vmid).is_none() {
        die!("cannot delete service 'vm:{vmid}', not HA managed!");
    }
    sections::write(call, "delete resource failed", |state| {
        state.ha.remove(vmid, call.get("purge") != Some("0"));
        Ok(())
    })
}

pub fn check_not_failed(ha: &Ha, vmid: u32) -> Outcome<()> {
    if ha.has_failed(vmid) {
        die!("service 'vm:{vmid}' in error state, must be disabled and fixed first");
    }
    Ok(())
}

fn check_no_group_on_9(call: &Call) -> Outcome<()> {
    if call.is_v9() && call.get("group").is_some() {
        die!("invalid parameter 'group': ha groups have been migrated to rules");
    }
    Ok(())
}

/// `sid` is `vm:N`, or the bare id of a VM that exists.
fn named_vm(call: &Call) -> Outcome<u32> {
    let sid = call.text("sid");
    if sid.starts_with("ct:") {
        return Err(ApiError::new(501, "pve-sim has no HA for containers"));
    }
    let Some(vmid) = vmid_of(sid) else {
        return Err(ApiError::parameter("sid", "invalid format - value does not look like a valid ha resource id\n"));
    };
    if !sid.contains(':') && !call.state().guests().contains_key(&vmid) {
        die!("unable to detect SID from VMID - VM/CT {vmid} does not exist");
    }
    if call.get("type") == Some("ct") {
        die!("types does not match");
    }
    Ok(vmid)
}
