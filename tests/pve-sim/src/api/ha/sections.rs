//! What HA's three config files have in common.

use super::manager;
use crate::LATENCY;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::ha::Sections;
use crate::model::{Config, State, hash, split_list};
use serde_json::Value;

const NUMERIC: [&str; 8] =
    ["disable", "failback", "max_relocate", "max_restart", "nofailback", "order", "restricted", "strict"];

fn digest(sections: &Sections) -> String {
    hash("sha1", format!("{sections:?}").as_bytes())
}

pub fn check_digest(call: &Call, sections: &Sections) -> Outcome<()> {
    if call.get("digest").is_some_and(|given| given != digest(sections)) {
        die!("detected modified configuration - file changed by other user? Try again.");
    }
    Ok(())
}

/// A section as the API shows it, with its id under `id_key`. The digest is the whole file's.
pub fn row(sections: &Sections, id_key: &str, id: &str) -> Option<Value> {
    let typed = |key: &str, value: &str| match value.parse::<i64>() {
        Ok(number) if NUMERIC.contains(&key) => Value::from(number),
        _ => value.into(),
    };
    let members = sections.get(id)?.iter().map(|(key, value)| (key.as_str(), typed(key, value)));
    Some(members.chain([(id_key, id.into()), ("digest", digest(sections).into())]).collect())
}

/// The options that a section may have. Both are lists of names.
pub struct Options {
    pub required: &'static str,
    pub optional: &'static str,
}

/// Applies the call's parameters, and its `delete`, to a section.
pub fn amend(call: &Call, section: &mut Config, options: &Options) -> Outcome<()> {
    for name in split_list(options.required).chain(split_list(options.optional)) {
        section.extend(call.params.get(name).map(|value| (name.into(), value.clone())));
    }
    for name in split_list(call.text("delete")) {
        if split_list(options.required).any(|required| required == name) {
            die!("unable to delete required option '{name}'");
        }
        if !split_list(options.optional).any(|optional| optional == name) {
            die!("no such option '{name}'");
        }
        section.remove(name);
    }
    // The file has no way to hold an empty value.
    section.retain(|_, value| !value.is_empty());
    Ok(())
}

/// Changes HA's config under its cluster-wide lock. Any error becomes a 500 that begins with `failure`.
pub fn write(call: &Call, failure: &str, change: impl FnOnce(&mut State) -> Outcome<()>) -> Outcome {
    if !call.state().is_quorate(&call.node) {
        call.work(LATENCY.lock_wait)?;
        die!("{failure}: cfs-lock 'domain-ha' error: no quorum!");
    }
    change(&mut call.state()).map_err(|error| error.prefixed(&format!("{failure}: ")))?;
    manager::wake(call);
    Ok(Value::Null)
}
