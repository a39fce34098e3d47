//! The stage of `pve-vm locate`. It finds out where a record's VM is, and how to reach its guest.

use std::time::Duration;

use pvepipe_cluster::status;
use pvepipe_decide::plan::own_mark;
use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Failure, Record, names};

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

/// For a later stage that has to know of each VM whether it exists and runs.
pub struct LocateIfThereStage;

impl Stage for LocateIfThereStage {
    fn command(&self) -> &'static str {
        "pve-vm locate --if-there"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.name.is_some())
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        match executor.cluster.locate(record) {
            Ok(mut vm) => {
                executor.cluster.read_power(&mut vm)?;
                status::update(record, &vm);
            }
            Err(error) if error.failure.code == Code::NoSuchVm => record.status.missing = true,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
