//! Sends a call that takes no digest, and whose result can be read off the cluster.

use pvepipe_cluster::Cluster;
use pvepipe_proxmox::{Result, Retry};

/// Sends until it succeeds. After a failure it looks first, since the call may have arrived, or another run's.
pub(super) fn send_until(
    cluster: &Cluster,
    mut send: impl FnMut() -> Result<()>,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let mut tries = cluster.tries();
    while let Err(error) = send() {
        // A task that failed can leave half of its result.
        let may_have_worked = error.retry != Retry::Never || error.failure.code == pvepipe_record::Code::Refused;
        if may_have_worked && is_done()? {
            break;
        }
        tries.again(error)?;
    }
    Ok(())
}
