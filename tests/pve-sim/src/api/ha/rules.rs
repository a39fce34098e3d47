//! `/cluster/ha/rules`, on 9.

use super::sections::{self, Options};
use super::validity;
use crate::api::merge;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::ha::{is, member_list, members, priorities, sid, vmid_of};
use crate::model::{Config, State, split_list};
use crate::schema;
use serde_json::{Value, json};

const NODE_AFFINITY: Options = Options { required: "resources nodes", optional: "strict comment disable" };
const RESOURCE_AFFINITY: Options = Options { required: "resources affinity", optional: "comment disable" };

fn options(kind: &str) -> &'static Options {
    if kind == "node-affinity" { &NODE_AFFINITY } else { &RESOURCE_AFFINITY }
}

fn row(state: &State, id: &str) -> Option<Value> {
    let rules = &state.ha.rules;
    let row = sections::row(rules, "rule", id)?;
    let complaints = validity::complaints(rules, id, state.ha.node_count);
    let errors = (!complaints.is_empty()).then(|| json!({"resources": complaints}));
    Some(merge(row, json!({"errors": errors})))
}

pub fn list(call: &Call) -> Outcome {
    let state = call.state();
    let wanted = |rule: &Config| {
        let has_member = |sid| vmid_of(sid).is_some_and(|vmid| members(rule).contains(&vmid));
        call.get("type").is_none_or(|kind| is(rule, "type", kind)) && call.get("resource").is_none_or(has_member)
    };
    let ids = state.ha.rules.iter().filter(|(_, rule)| wanted(rule)).map(|(id, _)| id);
    let mut rows: Vec<Value> = ids.filter_map(|id| row(&state, id)).collect();
    rows.sort_by_key(|row| row["order"].as_u64());
    Ok(rows.into())
}

pub fn read(call: &Call) -> Outcome {
    let id = call.text("rule");
    row(&call.state(), id).ok_or_else(|| format!("no such ha rule '{id}'").into())
}

pub fn create(call: &Call) -> Outcome {
    let (id, kind) = (call.text("rule"), call.text("type"));
    check_foreign_options(call)?;
    if let Some(name) = split_list(options(kind).required).find(|name| call.get(name).is_none()) {
        return Err(ApiError::parameter(name, schema::MISSING));
    }
    call.state().check_quorum(&call.node)?;
    sections::write(call, "create ha rule failed", |state| {
        if state.ha.rules.contains_key(id) {
            die!("HA rule '{id}' already defined");
        }
        let last = state.ha.rules.values().filter_map(|rule| rule["order"].parse::<u32>().ok()).max();
        let order = last.unwrap_or(0) + 1;
        store(call, state, [("type".into(), kind.into()), ("order".into(), order.to_string())].into())
    })
}

pub fn update(call: &Call) -> Outcome {
    let id = call.text("rule");
    check_foreign_options(call)?;
    sections::write(call, "update HA rules failed", |state| {
        sections::check_digest(call, &state.ha.rules)?;
        let Some(rule) = state.ha.rules.get(id).cloned() else { die!("HA rule '{id}' does not exist") };
        store(call, state, rule)
    })
}

/// A rule that is not there is no error.
pub fn delete(call: &Call) -> Outcome {
    sections::write(call, "delete ha rule failed", |state| {
        state.ha.rules.remove(call.text("rule"));
        Ok(())
    })
}

/// Refuses the options that only the other type of rule has.
fn check_foreign_options(call: &Call) -> Outcome<()> {
    let foreign = if call.text("type") == "node-affinity" { "affinity" } else { "nodes strict" };
    match split_list(foreign).find(|name| call.get(name).is_some()) {
        Some(name) => Err(ApiError::parameter(name, schema::UNKNOWN)),
        None => Ok(()),
    }
}

fn store(call: &Call, state: &mut State, mut rule: Config) -> Outcome<()> {
    let id = call.text("rule");
    // `disable=0` is ignored, so only `delete=disable` enables a rule again.
    let mut call = call.clone();
    call.params.retain(|name, value| name != "disable" || value == "1");
    check_names(&call, state)?;
    let options = options(&rule["type"]);
    sections::amend(&call, &mut rule, options)?;
    rule.insert("resources".into(), member_list(&members(&rule)));
    let mut rules = state.ha.rules.clone();
    rules.insert(id.into(), rule);
    let complaints = validity::complaints(&rules, id, state.ha.node_count);
    if !complaints.is_empty() {
        // The 400 is only text by the time that it is sent, and its causes come after the status line's end.
        die!("400 Rule '{id}' is invalid.\nresources: {}", complaints.join(", "));
    }
    state.ha.rules = rules;
    Ok(())
}

fn check_names(call: &Call, state: &State) -> Outcome<()> {
    let vmids = members(&call.params);
    if vmids.is_empty() && call.get("resources").is_some() {
        die!("no resources were specified");
    }
    let unmanaged: Vec<String> = vmids.into_iter().filter(|&vmid| state.ha.resource(vmid).is_none()).map(sid).collect();
    if !unmanaged.is_empty() {
        die!("cannot use unmanaged resource(s) {}.", unmanaged.join(", "));
    }
    let unknown: Vec<&str> =
        priorities(&call.params).into_keys().filter(|node| state.cluster.node(node).is_none()).collect();
    if !unknown.is_empty() {
        die!("cannot use non-existent node(s) {}.", unknown.join(", "));
    }
    Ok(())
}
