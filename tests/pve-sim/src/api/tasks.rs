//! Reading and stopping tasks.

use super::merge;
use crate::call::Call;
use crate::error::{ApiError, Outcome};
use crate::locks::hold;
use crate::model::split_list;
use crate::task::Task;
use serde_json::{Value, json};
use std::sync::Arc;

const DEFAULT_LIMIT: usize = 50;
/// How many finished tasks of a node `/cluster/tasks` shows.
const RECENT: usize = 25;

fn identity(task: &Task) -> Value {
    json!({"upid": task.upid, "node": task.node, "type": task.kind, "id": task.id, "user": task.user, "starttime": task.started, "pid": task.pid, "pstart": task.pid * 7})
}

/// The same, with a token split from its user.
fn identity_by_user(task: &Task) -> Value {
    match task.user.split_once('!') {
        Some((user, token)) => merge(identity(task), json!({"user": user, "tokenid": token})),
        None => identity(task),
    }
}

fn is_own(call: &Call, task: &Task) -> bool {
    task.user == call.who.id || task.user.split_once('!').is_some_and(|(user, _)| user == call.who.id)
}

fn find(call: &Call, privilege_over_others: &str) -> Outcome<Arc<Task>> {
    let upid = call.text("upid");
    let task = hold(&call.world.tasks).by_upid.get(upid).filter(|task| task.node == call.node).cloned();
    let task = task.ok_or_else(|| {
        ApiError::parameter(
            "upid",
            if upid.starts_with("UPID:") { "no such task" } else { "unable to parse worker upid" },
        )
    })?;
    if !is_own(call, &task) {
        call.need(&format!("/nodes/{}", call.node), privilege_over_others)?;
    }
    Ok(task)
}

pub fn status(call: &Call) -> Outcome {
    let task = find(call, "Sys.Audit")?;
    let exit = task.end().map(|(status, _)| status);
    Ok(merge(
        identity_by_user(&task),
        json!({"status": if exit.is_some() { "stopped" } else { "running" }, "exitstatus": exit}),
    ))
}

pub fn log(call: &Call) -> Outcome {
    let mut lines = hold(&find(call, "Sys.Audit")?.progress).log.clone();
    if lines.is_empty() {
        lines.push("no content".into());
    }
    let limit = Some(call.number("limit").unwrap_or(DEFAULT_LIMIT)).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let page = lines.iter().zip(1..).skip(call.number("start").unwrap_or(0)).take(limit);
    Ok(page.map(|(line, number)| json!({"n": number, "t": line})).collect())
}

pub fn stop(call: &Call) -> Outcome {
    find(call, "Sys.Modify")?.interrupt();
    Ok(Value::Null)
}

fn passes_filters(call: &Call, task: &Task, exit: Option<&str>) -> bool {
    let class = match exit {
        Some("OK") => "ok",
        Some(status) if status.starts_with("WARNINGS") => "warning",
        None | Some("unexpected status") => "unknown",
        Some(_) => "error",
    };
    let by_status = match call.get("statusfilter") {
        _ if call.flag("errors") => class != "ok",
        Some(wanted) => split_list(wanted).any(|wanted| wanted.eq_ignore_ascii_case(class)),
        None => true,
    };
    by_status
        && call.get("typefilter").is_none_or(|kind| kind == task.kind)
        && call.get("vmid").is_none_or(|vmid| vmid == task.id)
        && task.user.contains(call.text("userfilter"))
        && (call.number("since").unwrap_or(0)..=call.number("until").unwrap_or(u64::MAX)).contains(&task.started)
}

/// Running tasks first, then finished ones; the newest first in each.
pub fn list(call: &Call) -> Outcome {
    let source = call.get("source").unwrap_or("archive");
    let auditor = call.may(&format!("/nodes/{}", call.node), "Sys.Audit");
    let tasks = hold(&call.world.tasks);
    let active = tasks
        .running
        .values()
        .rev()
        .filter(|task| source != "archive" && task.node == call.node)
        .map(|task| (task, None));
    let history = tasks.by_node.get(&call.node).filter(|_| source != "active").into_iter().flatten().rev();
    let archived = history.filter(|task| !tasks.running.contains_key(&task.pid)).map(|task| (task, task.end()));
    let shown = active.chain(archived).filter(|(task, end)| {
        (auditor || is_own(call, task)) && passes_filters(call, task, end.as_ref().map(|(status, _)| &**status))
    });
    let page = shown.skip(call.number("start").unwrap_or(0)).take(call.number("limit").unwrap_or(DEFAULT_LIMIT));
    let row = |(task, end): (&Arc<Task>, _)| match end {
        Some((status, time)) => merge(identity_by_user(task), json!({"status": status, "endtime": time})),
        None => merge(identity(task), json!({"status": "RUNNING"})),
    };
    Ok(page.map(row).collect())
}

pub fn recent(call: &Call) -> Outcome {
    let auditor = call.may("/", "Sys.Audit");
    let tasks = hold(&call.world.tasks);
    let finished = tasks
        .by_node
        .values()
        .flat_map(|history| history.iter().rev().filter(|task| !tasks.running.contains_key(&task.pid)).take(RECENT));
    let shown = tasks.running.values().chain(finished).filter(|task| auditor || task.user == call.who.id);
    let row = |task: &Arc<Task>| {
        let (status, time) = task.end().unzip();
        merge(
            identity(task),
            json!({"saved": if time.is_some() { "1" } else { "0" }, "status": status, "endtime": time}),
        )
    };
    Ok(shown.map(row).collect())
}
