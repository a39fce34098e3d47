//! Holds a saved plan's records to the cluster as the plan found it. Nothing is replayed: the stages plan again.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo};
use pvepipe_record::{Code, Failure, Status, short_hash};
use pvepipe_stages::settled;

use crate::findings::Findings;

/// What a plan rests on in a VM or a template. The digest covers all of its config.
pub fn state_of(vm: &Vm) -> String {
    format!("{} {} {:?} {:?}", vm.vmid, vm.node, vm.config.in_force("digest"), vm.power)
}

/// What the stages have predicted.
pub fn outcome_of(predicted: &Status) -> String {
    format!("{:?} {:?}", predicted.vmid, predicted.changes)
}

/// A record names a local image only by its path.
fn digests_of_uploads(needs: &[Need]) -> Result<BTreeSet<String>> {
    static DIGESTS: LazyLock<Memo<String, String>> = LazyLock::new(Memo::default);
    let mut digests = BTreeSet::new();
    for need in needs {
        if let Need::ImageSource(image) = need
            && image.url.is_none()
        {
            let digest = DIGESTS.get(image.source().into(), Age::Any, || Ok(pvepipe_fetch::local_digest(image)?))?;
            digests.insert(digest.to_string());
        }
    }
    Ok(digests)
}

pub fn bind_or_check(findings: &mut Findings, is_for_saving: bool) {
    let saved = findings.record.status.planned.take();
    if saved.is_none() && !is_for_saving {
        return;
    }
    let digests = digests_of_uploads(&findings.needs);
    let digests = findings.keep_problem(digests);
    findings.grounds.extend(digests.into_iter().flatten());
    let now = short_hash(format!("{} {}", settled::hash(findings.record), findings.grounds.join(" ")));
    if is_for_saving {
        findings.record.status.planned = Some(now);
    } else if saved != Some(now) && findings.problems.is_empty() {
        let message = format!("{} is no longer as the plan found it", findings.record.label());
        findings.problems.push(Failure::new(Code::StalePlan, message));
    }
}
