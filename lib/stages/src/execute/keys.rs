//! Rotates the keys in a guest, over SSH. Each write is made only if the file is still as it was read.

use std::time::Duration;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::sync::keys::Rotation;
use pvepipe_filter::say;
use pvepipe_guest::{AuthorizedKeys, Destination};
use pvepipe_proxmox::Result;
use pvepipe_record::{Action, Record};

use super::executor::Operation;

/// For a guest that this run has started, and for an agent to give an address.
const BOOT: Duration = Duration::from_secs(300);

pub struct RotateKeys<'a> {
    pub vm: &'a Vm,
    pub rotation: &'a Rotation,
}

impl Operation for RotateKeys<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        Vec::new()
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        if !record.says_where_to_reach() {
            record.status.address = cluster.await_address(record, BOOT)?;
        }
        let guest = Destination::of(record)?.or_user(self.vm.config.get("ciuser"));
        say::info(&record.label(), format_args!("rotating the keys at {guest}"));
        let mut keys = AuthorizedKeys::of(&guest);
        let before = keys.read(if record.status.has(Action::Start) { BOOT } else { Duration::ZERO })?;
        let widened = self.rotation.widened(&before);
        keys.replace(&before, &widened)?;
        let narrowed = self.rotation.narrowed(&widened);
        if narrowed != widened {
            keys.log_in_with_one_of(&self.rotation.staying)?;
            keys.replace(&widened, &narrowed)?;
        }
        Ok(())
    }
}
