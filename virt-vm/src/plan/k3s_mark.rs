//! Notes in the mark which k3s cluster a domain is for.

use pvepipe_record::{Code, Failure, Record};

use super::{Plan, write_mark};
use crate::host::Host;
use crate::mark::Mark;

/// A hash that is there stays, so that `pve-k3s` sees it if it is another. A domain that is only planned has no plan.
pub fn mark_k3s(host: &Host, record: &Record) -> Result<Option<Plan>, Failure> {
    let Some((domain, mark)) = host.domain(record.stack(), record.name()?)? else {
        let absent = Failure::new(Code::NoSuchVm, "libvirt has no such domain").hint("apply makes it");
        return if record.status.dry_run { Ok(None) } else { Err(absent) };
    };
    let mut plan = Plan { mark: Some(mark.clone()), running: domain.live.is_some(), ..Plan::default() };
    if let (None, Some((cluster, change))) = (&mark.k3s, record.status.k3s_to_mark()) {
        let marked = Mark { k3s: Some(cluster), ..mark.clone() };
        plan.add(change, [write_mark(&marked)]);
        plan.mark = Some(marked);
    }
    Ok(Some(plan))
}
