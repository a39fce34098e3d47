//! The API, from a method and a path to an answer.

mod cluster;
mod download;
pub(crate) mod ha;
mod mappings;
mod nodes;
mod pools;
mod qemu;
mod routes;
mod storage;
mod tasks;
mod upload;

use crate::LATENCY;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::locks::hold;
use crate::model::Config;
use crate::schema::{self, NODE, SNAPSHOT, STORAGE, VMID};
use routes::{ROUTES, Route, Server};
use std::sync::LazyLock;
use std::time::Duration;

/// Each route, with its method and its path in full.
static TEMPLATES: LazyLock<Vec<(&Route, String)>> = LazyLock::new(|| {
    let expand =
        |route: &Route| route.call.replace(" {vmid}", " {node}/qemu/{vmid}").replace(" {node}", " /nodes/{node}");
    ROUTES.iter().map(|route| (route, expand(route))).collect()
});

/// The placeholders' values, if the call fits the template. Only a volume may hold slashes.
fn fit(template: &str, call: &str) -> Option<Config> {
    let count = template.split('/').count() + usize::from(!template.ends_with("{volume}"));
    let mut segments = call.splitn(count, '/');
    let mut placeholders = Config::new();
    for expected in template.split('/') {
        let segment = segments.next()?;
        match expected.strip_prefix('{') {
            Some(name) => drop(placeholders.insert(name.trim_end_matches('}').into(), segment.into())),
            None if expected == segment => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(placeholders)
}

pub(crate) fn dispatch(call: &mut Call, method: &str, path: &str) -> Outcome {
    let line = format!("{method} {path}");
    let found = TEMPLATES.iter().find_map(|(route, template)| Some((*route, fit(template, &line)?)));
    let only_on_9 = path.starts_with("/cluster/ha/rules");
    let Some((route, placeholders)) = found.filter(|_| call.is_v9() || !only_on_9) else {
        return Err(ApiError::new(501, format!("Method '{line}' not implemented")));
    };
    for (name, value) in &placeholders {
        if call.params.remove(name).is_some_and(|other| other != *value) {
            return Err(ApiError::parameter(
                name,
                "duplicate parameter (already defined in URI) with conflicting values!",
            ));
        }
    }
    let path_rules: schema::Table = &[
        ("node", NODE),
        ("vmid", VMID),
        ("storage", STORAGE),
        ("snapname", SNAPSHOT),
        ("upid volume poolid sid group rule", schema::Rule::Any),
    ];
    schema::validate(&[path_rules], &placeholders, call.is_v9())?;
    call.placeholders = placeholders;
    call.vmid = call.number("vmid").unwrap_or(0);
    if let Some(node) = named_node(call) {
        call.node = node.into();
    } else if method == "GET" {
        call.stale_view = hold(&call.world.stale_views).get(&call.serving).cloned();
    }
    if let Some((acl_path, privileges)) = route.guard.split_once(' ') {
        let acl_path = acl_path
            .split_once('{')
            .map_or(acl_path.into(), |(start, name)| format!("{start}{}", call.text(name.trim_end_matches('}'))));
        call.need(&acl_path, privileges)?;
    }
    let serving = if route.server == Server::Upload { &call.serving } else { &call.node };
    reach(call, serving)?;
    // A handler blocks its worker, but passing a call on to another process does not.
    let pool = format!("{} on {serving}", if route.server == Server::Proxy { "pveproxy" } else { "pvedaemon" });
    let _worker =
        (!call.instant).then(|| call.world.locks.take(pool, 1, call.world.options.workers, Duration::from_secs(3600)));
    call.work(match route.server {
        Server::Fork | Server::Upload => LATENCY.fork,
        _ if method == "GET" => LATENCY.read,
        _ => LATENCY.write,
    })?;
    schema::validate(route.params, &call.params, call.is_v9())?;
    (route.handler)(call)
}

/// The node that the call is passed on to.
fn named_node(call: &Call) -> Option<&str> {
    let node = call.placeholders.get("node").or(call.params.get("check-node"))?;
    Some(node.as_str()).filter(|node| *node != "localhost")
}

fn reach(call: &Call, node: &str) -> Outcome<()> {
    if call.world.cluster.node(&call.node).is_none() {
        die!(
            "hostname lookup '{0}' failed - failed to get address info for: {0}: Name or service not known",
            call.node
        );
    }
    if named_node(call).is_some() && !call.state().reaches(&call.serving, node) {
        call.work(LATENCY.no_route)?;
        return Err(ApiError::new(595, "No route to host"));
    }
    Ok(())
}

/// A JSON object's members, added to another's.
fn merge(mut object: serde_json::Value, more: serde_json::Value) -> serde_json::Value {
    if let (Some(members), serde_json::Value::Object(more)) = (object.as_object_mut(), more) {
        members.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
    object
}
