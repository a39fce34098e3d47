//! The stage of `pve-vm locate`. It finds out where a record's VM is, and how to reach its guest.

use std::time::Duration;

use pvepipe_decide::plan::own_mark;
use pvepipe_proxmox::Result;
use pvepipe_record::{Record, names};

use crate::execute::Executor;
use crate::stage::Stage;

/// Somebody is waiting, so an agent that is not up yet is not waited for long.
const AGENT: Duration = Duration::from_secs(10);

pub struct LocateStage;

impl Stage for LocateStage {
    fn command(&self) -> &'static str {
        "pve-vm locate"
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let vm = executor.cluster.locate(record)?;
        record.status.user = own_mark(record, &vm)?.user.filter(|user| names::user(user).is_ok());
        if !record.says_where_to_reach() {
            record.status.address = executor.cluster.await_address(record, AGENT)?;
        }
        Ok(())
    }
}
