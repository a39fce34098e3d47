//! Pools.

use super::cluster::guest_row;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::split_list;
use serde_json::{Value, json};

pub fn list(call: &Call) -> Outcome {
    if call.get("poolid").is_some() {
        return Ok(json!([read(call)?]));
    }
    let pools = call.world.cluster.pools.iter().filter(|pool| call.may(&format!("/pool/{pool}"), "Pool.Audit"));
    Ok(pools.map(|pool| json!({"poolid": pool})).collect())
}

pub fn read(call: &Call) -> Outcome {
    let (state, pool) = (call.state(), call.get("poolid"));
    state.check_pool(pool)?;
    let members = state.guests().iter().filter(|(_, guest)| guest.pool.as_deref() == pool);
    let rows = members.map(|(&vmid, guest)| guest_row(call, &state, vmid, guest));
    let rows: Vec<Value> = rows.filter(|row| call.get("type").is_none_or(|kind| row["type"] == kind)).collect();
    Ok(json!({"poolid": pool, "members": rows}))
}

pub fn update(call: &Call) -> Outcome {
    change_members(call).map_err(|error| error.prefixed("update pools failed: "))?;
    Ok(Value::Null)
}

fn change_members(call: &Call) -> Outcome<()> {
    let pool = call.text("poolid");
    call.state().check_pool(Some(pool))?;
    call.state().check_quorum(&call.node)?;
    let mut vmids: Vec<u32> = split_list(call.text("vms")).filter_map(|vmid| vmid.parse().ok()).collect();
    for &vmid in &vmids {
        call.need(&format!("/vms/{vmid}"), "Permissions.Modify|VM.Allocate")?;
        let current = call.state().pool_of(vmid);
        match (call.flag("delete"), current.as_deref()) {
            (true, current) if current != Some(pool) => die!("VM {vmid} is not a pool member"),
            (true, _) | (false, None) => {}
            (false, Some(current)) if current == pool => die!("VM {vmid} is already a pool member"),
            (false, Some(other)) if !call.flag("allow-move") => {
                die!("VM {vmid} belongs already to pool '{other}' and 'allow-move' is not set")
            }
            (false, Some(other)) => call.need(&format!("/pool/{other}"), "Pool.Allocate")?,
        }
    }
    let membership = (!call.flag("delete")).then(|| pool.to_owned());
    let mut state = call.state();
    // Proxmox accepts a VMID that no guest has.
    vmids.retain(|vmid| state.guests().contains_key(vmid));
    vmids.iter().try_for_each(|&vmid| state.update(vmid, |guest| guest.pool = membership.clone()))
}
