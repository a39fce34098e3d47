//! Who may set which tag, and how tags are stored.

use crate::api::cluster::may_audit;
use crate::call::Call;
use crate::error::{ApiError, Outcome};
use crate::model::{State, split_list};
use crate::{TagAccess, TagPolicy};
use std::collections::BTreeSet;

/// The tags that the caller is offered.
pub fn allowed(call: &Call, state: &State) -> BTreeSet<String> {
    let (policy, privileged) = (&state.tags, call.who.has("/", "Sys.Modify"));
    let mut tags = BTreeSet::new();
    if privileged || policy.user_allow != TagAccess::None {
        tags.extend(policy.allow_list.iter().cloned());
    }
    if privileged || matches!(policy.user_allow, TagAccess::Free | TagAccess::Existing) {
        let visible = state.guests().iter().filter(|(vmid, guest)| may_audit(call, **vmid, guest));
        tags.extend(visible.flat_map(|(_, guest)| split_list(guest.get("tags").unwrap_or_default())).map(Into::into));
    }
    tags.retain(|tag| !policy.registered.contains(tag));
    tags.extend(policy.registered.iter().filter(|_| privileged).cloned());
    tags
}

pub fn check_change(call: &Call, old: &str, new: &str) -> Outcome<()> {
    call.need(&format!("/vms/{}", call.vmid), "VM.Config.Options")?;
    if call.may("/", "Sys.Modify") {
        return Ok(());
    }
    let state = call.state();
    let offered = (state.tags.user_allow != TagAccess::Free).then(|| allowed(call, &state));
    let refused = |tag: &&&str| {
        state.tags.registered.iter().any(|known| known == **tag)
            || offered.as_ref().is_some_and(|tags| !tags.contains(**tag))
    };
    let (old, new): (BTreeSet<&str>, BTreeSet<&str>) = (split_list(old).collect(), split_list(new).collect());
    match old.symmetric_difference(&new).find(refused) {
        Some(tag) => Err(ApiError::forbidden(&format!("/, Sys.Modify for modifying tag '{tag}'"))),
        None => Ok(()),
    }
}

pub fn stored(policy: &TagPolicy, tags: &str) -> String {
    let tags = if policy.case_sensitive { tags.to_owned() } else { tags.to_lowercase() };
    let mut seen = BTreeSet::new();
    let mut tags: Vec<&str> = split_list(&tags).filter(|tag| seen.insert(*tag)).collect();
    if !policy.keep_order {
        tags.sort_unstable();
    }
    tags.join(";")
}
