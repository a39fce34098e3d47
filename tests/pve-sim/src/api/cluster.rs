//! `/access` and `/cluster`.

use super::{merge, nodes, qemu};
use crate::access::Identity;
use crate::call::Call;
use crate::error::{ApiError, Outcome};
use crate::locks::hold;
use crate::model::{Guest, State, split_list};
use crate::{Grant, TagAccess};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub fn ticket(call: &Call) -> Outcome {
    let user = match call.text("username") {
        user if user.contains('@') => user.to_owned(),
        user => format!("{user}@{}", call.text("realm")),
    };
    let login = hold(&call.world.accounts).log_in(&user, call.text("password"));
    let (who, ticket, csrf_token) = login.ok_or(ApiError::new(401, "authentication failure"))?;
    let login =
        json!({"username": user, "ticket": ticket, "CSRFPreventionToken": csrf_token, "cap": capabilities(&who)});
    Ok(merge(login, json!({"clustername": who.has("/", "Sys.Audit").then_some("sim")})))
}

/// The privileges that a user holds anywhere in each part of the web interface.
fn capabilities(who: &Identity) -> Value {
    let parts = [
        ("vms", "/vms /pool", "VM. Permissions."),
        ("storage", "/storage /pool", "Datastore. Permissions."),
        ("access", "/access", "User. Group. Permissions."),
        ("nodes", "/nodes", "Sys. Permissions."),
        ("sdn", "/sdn", "SDN. Permissions."),
        ("mapping", "/mapping", "Mapping. Permissions."),
        ("dc", "", "Sys.Audit Sys.Modify SDN."),
    ];
    let held = |roots: &str, prefixes: &str| -> Value {
        let within = |grant: &&Grant| grant.path == "/" || split_list(roots).any(|root| grant.path.starts_with(root));
        let privileges = who.acl.iter().filter(within).flat_map(|grant| &grant.privileges);
        let relevant = privileges.filter(|name| split_list(prefixes).any(|prefix| name.starts_with(prefix)));
        relevant.map(|name| (name.as_str(), 1)).collect()
    };
    parts.into_iter().map(|(part, roots, prefixes)| (part, held(roots, prefixes))).collect()
}

pub fn permissions(call: &Call) -> Outcome {
    if call.get("userid").is_some_and(|user| user != call.who.id) {
        call.need("/access", "Sys.Audit")?;
    }
    let state = call.state();
    let on = |path: &str| {
        let pool = path.strip_prefix("/vms/").and_then(|vmid| state.pool_of(vmid.parse().ok()?));
        let through_pool = pool.into_iter().flat_map(|pool| call.who.privileges(&format!("/pool/{pool}")));
        through_pool.map(|(name, _)| (name, 0)).chain(call.who.privileges(path)).collect::<BTreeMap<_, _>>()
    };
    if let Some(path) = call.get("path") {
        return Ok(json!({path: on(path)}));
    }
    let roots = ["/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"];
    let mut paths: BTreeSet<String> = roots.map(Into::into).into();
    paths.extend(call.who.acl.iter().map(|grant| grant.path.clone()));
    paths.extend(
        state.guests().iter().filter(|(_, guest)| guest.pool.is_some()).map(|(vmid, _)| format!("/vms/{vmid}")),
    );
    let held = paths.iter().map(|path| (path, on(path))).filter(|(_, privileges)| !privileges.is_empty());
    Ok(json!(held.collect::<BTreeMap<_, _>>()))
}

/// For listings, which hold the state and so cannot use [`Call::may`].
pub fn may_audit(call: &Call, vmid: u32, guest: &Guest) -> bool {
    call.who.has(&format!("/vms/{vmid}"), "VM.Audit")
        || guest.pool.as_ref().is_some_and(|pool| call.who.has(&format!("/pool/{pool}"), "VM.Audit"))
}

/// The part of a guest's row that comes from pvestatd, and so lags.
pub fn guest_row(call: &Call, state: &State, vmid: u32, guest: &Guest) -> Value {
    let kind = if guest.container { "lxc" } else { "qemu" };
    let row =
        json!({"id": format!("{kind}/{vmid}"), "type": kind, "vmid": vmid, "node": guest.node, "status": "unknown"});
    match state.listed_stats(vmid, &guest.node) {
        Some(stats) => merge(
            merge(row, qemu::listing::usage(call, stats)),
            json!({"template": u8::from(stats.template), "maxcpu": stats.cpus, "diskread": 0, "diskwrite": 0}),
        ),
        None => row,
    }
}

pub fn resources(call: &Call) -> Outcome {
    let wants = |kind| call.get("type").is_none_or(|wanted| wanted == kind);
    let sees_pool = |pool: &&String| call.who.has(&format!("/pool/{pool}"), "Pool.Audit");
    let (state, cluster) = (call.state(), &call.world.cluster);
    let pools = cluster.pools.iter().filter(sees_pool).filter(|_| wants("pool"));
    let mut rows: Vec<Value> =
        pools.map(|pool| json!({"id": format!("/pool/{pool}"), "type": "pool", "pool": pool})).collect();
    for (&vmid, guest) in state.guests().iter().filter(|(vmid, guest)| wants("vm") && may_audit(call, **vmid, guest)) {
        let ha = state.ha.shown_state(vmid);
        let tags = guest.get("tags").filter(|tags| *tags != " ");
        let fresh = json!({"tags": tags, "lock": guest.get("lock"), "pool": guest.pool.as_ref().filter(sees_pool), "hastate": ha});
        rows.push(merge(guest_row(call, &state, vmid, guest), fresh));
    }
    for node in cluster.nodes.iter().filter(|_| wants("node")) {
        rows.push(merge(nodes::row(call, &state, node), json!({"cgroup-mode": 2})));
    }
    for storage in cluster
        .storages
        .iter()
        .filter(|storage| wants("storage") && call.who.has(&format!("/storage/{}", storage.name), "Datastore.Audit"))
    {
        rows.extend(cluster.nodes.iter().filter(|node| storage.is_on(&node.name)).map(|node| json!({
            "id": format!("storage/{}/{}", node.name, storage.name), "type": "storage", "storage": storage.name, "node": node.name,
            "plugintype": storage.type_name(), "content": storage.content.join(","), "shared": u8::from(storage.shared()),
            "status": if state.offline.contains_key(&node.name) { "unknown" } else { "available" },
            "maxdisk": storage.capacity(), "disk": state.used(&node.name, storage),
        })));
    }
    Ok(rows.into())
}

pub fn status(call: &Call) -> Outcome {
    let (state, nodes) = (call.state(), &call.world.cluster.nodes);
    let cluster = json!({"id": "cluster", "type": "cluster", "name": "sim", "nodes": nodes.len(), "version": nodes.len(), "quorate": u8::from(state.is_quorate(&call.serving))});
    let members = nodes.iter().zip(1..).map(|(node, number)| json!({
        "id": format!("node/{}", node.name), "type": "node", "name": node.name, "nodeid": number, "level": "",
        "ip": call.world.cluster.address_of(&node.name), "local": u8::from(node.name == call.serving), "online": u8::from(!state.offline.contains_key(&node.name)),
    }));
    Ok(std::iter::once(cluster).chain(members).collect())
}

pub fn replication(call: &Call) -> Outcome {
    let state = call.state();
    let mut jobs = Vec::new();
    for (vmid, guest) in state.guests().iter().filter(|(vmid, guest)| may_audit(call, **vmid, guest)) {
        jobs.extend(guest.replication_targets.iter().enumerate().map(|(number, target)| {
            json!({
                "id": format!("{vmid}-{number}"),
                "type": "local",
                "guest": vmid,
                "jobnum": number,
                "source": guest.node,
                "target": target,
            })
        }));
    }
    Ok(jobs.into())
}

pub fn next_id(call: &Call) -> Outcome {
    let state = call.state();
    let free = |vmid: &u32| !state.guests().contains_key(vmid);
    match call.number("vmid") {
        Some(vmid) if !free(&vmid) => Err(ApiError::parameter("vmid", format!("VM {vmid} already exists"))),
        asked => Ok(json!(asked.or_else(|| (100..1_000_000).find(free)).map(|vmid| vmid.to_string()))),
    }
}

pub fn options(call: &Call) -> Outcome {
    let state = call.state();
    let policy = &state.tags;
    let style = json!({"case-sensitive": policy.case_sensitive.then_some(1), "ordering": policy.keep_order.then_some("config")});
    let style = (policy.case_sensitive || policy.keep_order).then(|| merge(json!({}), style));
    let public = merge(json!({"allowed-tags": qemu::tags::allowed(call, &state)}), json!({"tag-style": style}));
    if !call.who.has("/", "Sys.Audit") {
        return Ok(public);
    }
    let access = (policy.user_allow != TagAccess::Free)
        .then(|| json!({"user-allow": policy.user_allow, "user-allow-list": policy.allow_list}));
    let registered = Some(&policy.registered).filter(|tags| !tags.is_empty());
    Ok(merge(
        public,
        json!({"keyboard": "en-us", "mac_prefix": "BC:24:11", "user-tag-access": access, "registered-tags": registered}),
    ))
}
