//! Spares the later stages their reads, for a VM in which preflight has found nothing to do.
//!
//! The verdict can only skip work. It is void in another run, for an edited record, and after any stage that it does not list.

use std::env;

use pvepipe_record::{Record, Settled, Status, short_hash};

/// A flow draws this afresh for each pass through the pipeline.
fn this_run() -> Option<String> {
    env::var("PVEPIPE_RUN").ok().filter(|run| !run.is_empty())
}

/// Whether this tool is part of a flow, whose preflight surveys the cluster before any stage has work.
pub fn is_in_a_flow() -> bool {
    this_run().is_some()
}

/// Of all that a record says, without its status.
pub fn hash(record: &Record) -> String {
    let fields = Record { status: Status::default(), ..record.clone() };
    short_hash(serde_json::json!(fields).to_string())
}

/// `None` outside a flow, where nobody knows how long the record will be under way.
pub fn verdict(record: &Record, commands: impl Iterator<Item = &'static str>) -> Option<Settled> {
    Some(Settled { run: this_run()?, record_hash: hash(record), stages: commands.map(String::from).collect() })
}

/// Whether the stage may pass the record on unread. Each stage crosses itself off, so the last one removes the verdict.
pub(crate) fn lets_pass(record: &mut Record, command: &str) -> bool {
    let Some(mut settled) = record.status.settled.take() else { return false };
    let is_listed = settled.stages.iter().any(|stage| stage == command);
    if !is_listed || this_run().as_ref() != Some(&settled.run) || hash(record) != settled.record_hash {
        return false;
    }
    settled.stages.retain(|stage| stage != command);
    record.status.settled = Some(settled).filter(|settled| !settled.stages.is_empty());
    true
}
